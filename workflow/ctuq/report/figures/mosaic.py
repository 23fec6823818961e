"""A grid of images. All lie in one Axes, since making an Axes for each would take longer than the drawing."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from ctuq.domains.domain import Domain
from ctuq.report.figures.style import ORANGE, PAGE_WIDTH, PALE, label_in_unit

# In inches.
_LEAST_SIDE, _MOST_SIDE, _GAP = 0.8, 1.28, 0.03
_LEFT, _RIGHT, _BOTTOM = 0.34, 0.7, 0.08
# A cell of the PNG has as many pixels as the paper's slices, so that none of theirs is dropped.
_CELL_PIXELS = 256

# A row and a column.
Cell = tuple[int, int]
# The left, top and side of a square, as shares of a cell.
Part = tuple[float, float, float]
WHOLE = (0.0, 0.0, 1.0)


def grey(image: np.ndarray, domain: Domain, role: str) -> dict[str, Any]:
    """Return imshow's arguments for a slice on the [0, 1] scale, in the domain's window for this `role`."""
    window = domain.windows[role]
    return {"X": domain.to_unit(image), "cmap": "gray", "vmin": window.low, "vmax": window.high}


def scale_top(maps: Iterable[np.ndarray], percentile: float, domain: Domain) -> float:
    """Return the top of a shared colour scale, which a few pixels may pass. Flat maps get the resolution."""
    return max(*(float(np.percentile(one, percentile)) for one in maps), domain.resolution)


class Mosaic:
    """A figure with a square cell for each of the headings of its `rows` and `columns`."""

    def __init__(self, rows: Sequence[str], columns: Sequence[str]) -> None:
        fitting = (PAGE_WIDTH - _LEFT - _RIGHT + _GAP) / len(columns) - _GAP
        self._side = min(max(fitting, _LEAST_SIDE), _MOST_SIDE)
        rows, columns = ([self._wrapped(heading) for heading in headings] for headings in (rows, columns))
        self._top = 0.1 + 0.13 * max(heading.count("\n") + 1 for heading in columns)
        self._wide, self._tall = (len(headings) * (self._side + _GAP) - _GAP for headings in (columns, rows))
        self._size = (_LEFT + self._wide + _RIGHT, self._top + self._tall + _BOTTOM)
        self.figure = Figure(figsize=self._size, dpi=_CELL_PIXELS / self._side)
        self._axes = self.figure.add_axes((0, 0, 1, 1), autoscale_on=False)
        self._axes.set(xlim=(-_LEFT, self._wide + _RIGHT), ylim=(self._tall + _BOTTOM, -self._top))
        self._axes.set_axis_off()
        for row, heading in enumerate(rows):
            place = self._at((row, 0), -0.04, 0.5)
            self._axes.text(*place, heading, rotation=90, ha="right", va="center", ma="center", fontsize=7.5)
        for column, heading in enumerate(columns):
            self._axes.text(*self._at((0, column), 0.5, -0.05), heading, ha="center", fontsize=7.5)

    def show(self, cell: Cell, part: Part = WHOLE, **options: Any) -> AxesImage:
        """Show an image in a `part` of a cell. `options` are imshow's."""
        (left, top), side = self._at(cell, *part[:2]), part[2] * self._side
        return self._axes.imshow(extent=(left, left + side, top + side, top), aspect="auto", **options)

    def frame(self, cell: Cell, part: Part) -> None:
        self._square(cell, part, fill=False, edgecolor=ORANGE, linewidth=0.6)

    def label(self, cell: Cell, text: str) -> None:
        backing = {"facecolor": "black", "alpha": 0.55, "linewidth": 0, "pad": 1.2}
        self._axes.text(*self._at(cell, 0.03, 0.96), text, color="white", fontsize=6, bbox=backing)

    def note(self, cell: Cell, text: str) -> None:
        """Fill a cell that has nothing to show with the reason."""
        self._square(cell, WHOLE, color=PALE, linewidth=0)
        self._axes.text(*self._at(cell, 0.5, 0.5), text, ha="center", va="center", fontsize=7)

    def mark(self, cell: Cell, where: np.ndarray, **options: Any) -> None:
        """Put a marker on each pixel at which the square image `where` is true."""
        down, across = (np.array(np.nonzero(where)) + 0.5) / len(where)
        self._axes.plot(*self._at(cell, across, down), linestyle="none", **options)

    def colour_bar(self, image: AxesImage, label: str, domain: Domain | None = None) -> None:
        """Add a colour bar. With a `domain`, the values are in its unit, which is added to the `label`."""
        length, (width, height) = min(self._tall, 2.4), self._size
        bottom = _BOTTOM + (self._tall - length) / 2
        place = ((_LEFT + self._wide + 0.06) / width, bottom / height, 0.09 / width, length / height)
        bar = self.figure.colorbar(image, cax=self.figure.add_axes(place), label=label, extend="max")
        bar.ax.locator_params(nbins=5)
        if isinstance(image.norm, PowerNorm):
            bar.set_ticks(_root_ticks(image.get_clim()[1]))
            bar.ax.yaxis.set_major_formatter("{x:g}")
        if domain:
            label_in_unit(bar.ax.yaxis, label, domain)
        bar.ax.spines["outline"].set_visible(False)

    def _square(self, cell: Cell, part: Part, **options: Any) -> None:
        side = part[2] * self._side
        self._axes.add_artist(Rectangle(self._at(cell, *part[:2]), side, side, **options))

    def _at(self, cell: Cell, across: Any, down: Any) -> tuple[Any, Any]:
        step = self._side + _GAP
        return cell[1] * step + across * self._side, cell[0] * step + down * self._side

    def _wrapped(self, heading: str) -> str:
        """Wrap a heading into at most two lines that fit a cell, unless it has its own."""
        letters = int(self._side / 0.06)
        return heading if "\n" in heading else textwrap.fill(heading, letters, max_lines=2, placeholder="…")


def _root_ticks(top: float) -> list[float]:
    """Choose round values from the top down that lie well apart on a square-root scale, and 0."""
    ticks: list[float] = []
    for power in range(math.floor(math.log10(top)), math.floor(math.log10(top)) - 3, -1):
        for value in (step * 10.0**power for step in (5, 2, 1)):
            if 0.015 * top <= value <= top and (not ticks or ticks[-1] ** 0.5 - value**0.5 > 0.11 * top**0.5):
                ticks.append(value)
    return [0.0, *reversed(ticks)]
