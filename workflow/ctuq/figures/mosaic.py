"""A grid of images. All lie in one Axes, since making an Axes for each would take longer than the drawing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from ctuq.figures.style import ORANGE, PALE
from ctuq.units import to_hu

# In inches.
_SIDE, _GAP = 1.25, 0.04
_LEFT, _RIGHT, _BOTTOM = 0.26, 0.8, 0.06

# A row and a column.
Cell = tuple[int, int]
# The left, top and side of a square, as shares of a cell.
Part = tuple[float, float, float]
WHOLE = (0.0, 0.0, 1.0)


def grey(image: np.ndarray, window: tuple[int, int]) -> dict[str, Any]:
    """The arguments of imshow for a slice on the [0, 1] scale, in a window given in HU."""
    return {"X": to_hu(image), "cmap": "gray", "vmin": window[0], "vmax": window[1]}


def scale_top(maps: Sequence[np.ndarray], percentile: float) -> float:
    """The top of a shared colour scale, which a few pixels may pass."""
    return max(*(float(np.percentile(one, percentile)) for one in maps), 1e-3)


class Mosaic:
    """`rows` and `columns` are their headings."""

    def __init__(self, rows: Sequence[str], columns: Sequence[str]) -> None:
        self._top = 0.12 + 0.14 * max(heading.count("\n") + 1 for heading in columns)
        self._wide, self._tall = (len(headings) * (_SIDE + _GAP) - _GAP for headings in (columns, rows))
        self._size = (_LEFT + self._wide + _RIGHT, self._top + self._tall + _BOTTOM)
        self.figure = Figure(figsize=self._size)
        self._axes = self.figure.add_axes((0, 0, 1, 1), autoscale_on=False)
        self._axes.set(xlim=(-_LEFT, self._wide + _RIGHT), ylim=(self._tall + _BOTTOM, -self._top))
        self._axes.set_axis_off()
        for row, heading in enumerate(rows):
            self._axes.text(*self._at((row, 0), -0.1, 0.5), heading, rotation=90, ha="center", va="center")
        for column, heading in enumerate(columns):
            self._axes.text(*self._at((0, column), 0.5, -0.05), heading, ha="center", fontsize=8.5)

    def show(self, cell: Cell, part: Part = WHOLE, **options: Any) -> AxesImage:
        """`options` are imshow's."""
        (left, top), side = self._at(cell, *part[:2]), part[2] * _SIDE
        return self._axes.imshow(extent=(left, left + side, top + side, top), aspect="auto", **options)

    def frame(self, cell: Cell, part: Part) -> None:
        self._square(cell, part, fill=False, edgecolor=ORANGE, linewidth=0.6)

    def label(self, cell: Cell, text: str) -> None:
        backing = {"facecolor": "black", "alpha": 0.55, "linewidth": 0, "pad": 1.2}
        self._axes.text(*self._at(cell, 0.03, 0.96), text, color="white", fontsize=6.5, bbox=backing)

    def note(self, cell: Cell, text: str) -> None:
        """Fill a cell that has nothing to show with the reason."""
        self._square(cell, WHOLE, color=PALE, linewidth=0)
        self._axes.text(*self._at(cell, 0.5, 0.5), text, ha="center", va="center", fontsize=7)

    def mark(self, cell: Cell, where: np.ndarray, **options: Any) -> None:
        """Put a marker on each pixel at which the square image `where` is true."""
        down, across = (np.array(np.nonzero(where)) + 0.5) / len(where)
        self._axes.plot(*self._at(cell, across, down), linestyle="none", **options)

    def colour_bar(self, image: AxesImage, label: str) -> None:
        length, (width, height) = min(self._tall, 2.4), self._size
        bottom = _BOTTOM + (self._tall - length) / 2
        place = ((_LEFT + self._wide + 0.1) / width, bottom / height, 0.09 / width, length / height)
        bar = self.figure.colorbar(image, cax=self.figure.add_axes(place), label=label, extend="max")
        bar.ax.locator_params(nbins=5)
        bar.ax.spines["outline"].set_visible(False)

    def _square(self, cell: Cell, part: Part, **options: Any) -> None:
        side = part[2] * _SIDE
        self._axes.add_artist(Rectangle(self._at(cell, *part[:2]), side, side, **options))

    def _at(self, cell: Cell, across: Any, down: Any) -> tuple[Any, Any]:
        return cell[1] * (_SIDE + _GAP) + across * _SIDE, cell[0] * (_SIDE + _GAP) + down * _SIDE
