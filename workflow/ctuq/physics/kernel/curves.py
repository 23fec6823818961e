"""Curves that cross each row of an array once: rays through an image, and pixels' traces in a sinogram.

Each kind says twice where it crosses: in torch for any device, and as code for the compiled loop.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from ctuq.native.compiler import Array, Code, Value

# The compiled loop takes a strip of this many rows at a time, with MARGIN columns of zeros on either side.
ROWS = 8
MARGIN = 2 * ROWS
# A line that meets a strip stays within its margins up to this slope.
STEEPEST = 2
# Of this many curves, the tables and the running sums stay in the processor's cache.
CURVES_AT_ONCE = 2**16
# A line's place is a whole number of 2⁻³² columns, so that its steps add up without rounding.
_BITS = 32


class Strip(NamedTuple):
    """In compiled code: the rows from `top`, of `width` columns, which lie `pitch` cells apart in memory."""

    top: "Value"
    width: "Value"
    pitch: "Value"
    dtype: str


class Crossings(NamedTuple):
    """In compiled code: how a curve crosses each row of a strip.

    Attributes:
        cells: The nearest to its left.
        weights: A vector of what that cell and the next one weigh together.
        rights: A vector of what the next one weighs.
    """

    cells: list["Value"]
    weights: "Value"
    rights: "Value"


@dataclass(frozen=True, eq=False)
class Curves(ABC):
    """Each curve sums what it interpolates linearly in the rows. Outside the array, the values are 0.

    Attributes:
        table: Two numbers for each curve, which say where it runs.
        targets: The index of each curve's sum in the result, in int32.
        scales: A factor of each sum, in float32.
        transposed: Whether the array's columns take the place of its rows.
    """

    table: np.ndarray
    targets: np.ndarray
    scales: np.ndarray
    transposed: bool

    def __len__(self) -> int:
        return len(self.targets)

    def split(self, count: int) -> Iterator[Self]:
        """Yield `count` parts of about the same length."""
        for own in zip(
            *(np.array_split(one, count) for one in (self.table, self.targets, self.scales)), strict=True
        ):
            yield replace(self, table=own[0], targets=own[1], scales=own[2])

    @abstractmethod
    def places(self, rows: int, device: torch.device) -> tuple[Tensor, Tensor | float]:
        """Return the (curves, rows) columns at which they cross, and their weights there, in float64."""

    @abstractmethod
    def tables(self, dtype: np.dtype) -> list[np.ndarray]:
        """Return the arrays that `crossings` reads."""

    @staticmethod
    @abstractmethod
    def crossings(
        code: "Code", tables: Sequence["Array"], curve: "Value", strip: Strip
    ) -> AbstractContextManager[Crossings]:
        """Write the code for one curve, which stays within the margins. It may skip a block that adds 0."""


class Lines(Curves):
    @classmethod
    def of(
        cls, starts: np.ndarray, slopes: np.ndarray, targets: np.ndarray, scales: np.ndarray, transposed: bool
    ) -> "Lines":
        """Make lines that cross row r at the column `starts` + r × `slopes`, up to ±STEEPEST."""
        table = np.rint(np.stack([starts, slopes.clip(-STEEPEST, STEEPEST)], axis=1) * 2**_BITS).astype(
            np.int64
        )
        return cls(table, targets.astype(np.int32), scales.astype(np.float32), transposed)

    def places(self, rows: int, device: torch.device) -> tuple[Tensor, float]:
        starts, slopes = (torch.from_numpy(self.table).to(device).double() / 2**_BITS).split(1, dim=1)
        return starts + slopes * torch.arange(rows, device=device), 1.0

    def tables(self, dtype: np.dtype) -> list[np.ndarray]:
        return [self.table]

    @staticmethod
    @contextmanager
    def crossings(
        code: "Code", tables: Sequence["Array"], curve: "Value", strip: Strip
    ) -> Iterator[Crossings]:
        start, slope = tables[0][curve * 2], tables[0][curve * 2 + 1]
        first = start + slope * strip.top
        last = first + slope * (ROWS - 1)
        with code.when((first.maximum(last) > -(2**_BITS)) & (first.minimum(last) < strip.width * 2**_BITS)):
            # The processor's integer units find the cells, while its vector units find the weights.
            step, bits = slope + strip.pitch * 2**_BITS, 24 if strip.dtype == "float32" else 31
            fractions = first.to("int32") + slope.to("int32") * code.constant(range(ROWS), "int32")
            rights = ((fractions >> (_BITS - bits)) & (2**bits - 1)).to(strip.dtype) * 2.0**-bits
            cells = [(first + step * row) >> _BITS for row in range(ROWS)]
            yield Crossings(cells, code.constant([1] * ROWS, strip.dtype), rights)


@dataclass(frozen=True, eq=False)
class Traces(Curves):
    """The pixel with (x, y) in `table` meets a view at the bin (a x + b y + c) / d, with the weight 1 / d².

    Attributes:
        views: The rows a, b, c, p, q and r, where d = p x + q y + r. For parallel rays, d is 1.
    """

    views: np.ndarray

    def places(self, rows: int, device: torch.device) -> tuple[Tensor, Tensor]:
        x, y = torch.from_numpy(self.table).to(device).double().split(1, dim=1)
        a, b, c, p, q, r = torch.from_numpy(self.views).to(device)
        nearness = 1 / (p * x + q * y + r)
        return (a * x + b * y + c) * nearness, nearness.square()

    def tables(self, dtype: np.dtype) -> list[np.ndarray]:
        whole_strips = np.pad(self.views, ((0, 0), (0, -self.views.shape[1] % ROWS)), "edge")
        by_strip = whole_strips.reshape(6, -1, ROWS).swapaxes(0, 1)
        return [np.ascontiguousarray(table, dtype) for table in (self.table, by_strip)]

    @staticmethod
    @contextmanager
    def crossings(
        code: "Code", tables: Sequence["Array"], curve: "Value", strip: Strip
    ) -> Iterator[Crossings]:
        x, y = tables[0][curve * 2], tables[0][curve * 2 + 1]
        a, b, c, p, q, r = (tables[1].vector(strip.top * 6 + ROWS * row, ROWS) for row in range(6))
        ones = code.constant([1] * ROWS, strip.dtype)
        nearness = ones / p.times_plus(x, q.times_plus(y, r))
        # Counted from the last zero on the left, so that cutting off the fraction rounds down.
        places = a.times_plus(x, b.times_plus(y, c)).times_plus(nearness, ones)
        places = places.maximum(0).minimum((strip.width + 1).to(strip.dtype))
        columns, weights = places.to("int32"), nearness * nearness
        rights = (places - columns.to(strip.dtype)) * weights
        cells = [columns[row].to("int64") + (strip.pitch * row - 1) for row in range(ROWS)]
        yield Crossings(cells, weights, rights)


def by_tiles(rows: int, columns: int) -> np.ndarray:
    """Return a grid's flat indices, tile by tile. Curves in that order share what is in the nearest cache."""
    side = 16
    padded = np.full((-(-rows // side) * side, -(-columns // side) * side), -1, np.int32)
    padded[:rows, :columns] = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    order = padded.reshape(len(padded) // side, side, -1, side).swapaxes(1, 2).ravel()
    return order[order >= 0]
