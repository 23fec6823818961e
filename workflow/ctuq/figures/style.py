"""The look that all figures share, and their files.

Panels are placed in inches. A layout engine would draw each figure several times over.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ctuq.figures.names import method_ranks
from ctuq.storage import atomic

P = ParamSpec("P")
R = TypeVar("R")

# Okabe and Ito's colours stay apart for colour-blind readers.
BLUE, RED, GREEN, PINK, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
INK, GREY, PALE = "#222222", "#8a8a8a", "#eeeeee"
GUIDE: dict[str, Any] = {"color": INK, "linewidth": 0.6, "linestyle": (0, (4, 3))}
DPI = 170

_METHOD_COLOURS = (GREY, INK, RED, BLUE, GREEN, PINK, ORANGE, SKY)
_STYLE: Any = {
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "axes.titlesize": 8.5,
    # With a fixed place for titles, matplotlib does not measure every axis to find one.
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "image.interpolation": "none",
    "savefig.bbox": "standard",
    # A name with two dollar signs is a name, not a formula.
    "text.parse_math": False,
    "text.usetex": False,
    **{f"{axis}tick.labelsize": 7 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
}


def styled(function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> R:
        with mpl.rc_context(_STYLE):
            return function(*args, **kwargs)

    return in_style


@styled
def save(figure: Figure, stem: Path) -> None:
    """Write `stem` with the suffixes .png and .pdf."""
    for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
        with atomic(stem.with_name(f"{stem.name}.{suffix}")) as partial:
            figure.savefig(partial, format=suffix, dpi=DPI, metadata=metadata)


def colours(methods: Iterable[str]) -> dict[str, str]:
    ranks = method_ranks(list(methods))
    return {method: _METHOD_COLOURS[rank % len(_METHOD_COLOURS)] for method, rank in ranks.items()}


class Sheet:
    """A figure with a grid of equal panels, in inches. `margins` go left, top, right, bottom."""

    def __init__(
        self,
        rows: int,
        columns: int,
        *,
        panel: tuple[float, float] = (1.9, 1.45),
        gap: tuple[float, float] = (0.55, 0.7),
        margins: tuple[float, float, float, float] = (0.65, 0.3, 0.2, 0.75),
        least_width: float = 5.2,
    ) -> None:
        self._panel, self._gap, self._top = panel, gap, margins[1]
        width = margins[0] + columns * (panel[0] + gap[0]) - gap[0] + margins[2]
        self._left = margins[0] + max(least_width - width, 0) / 2
        self._width = max(width, least_width)
        self._height = margins[1] + rows * (panel[1] + gap[1]) - gap[1] + margins[3]
        self._rows, self._columns = rows, columns
        self.figure = Figure(figsize=(self._width, self._height))

    def axes(self, row: int, column: int, title: str = "", **options: Any) -> Axes:
        axes = self._add(*self._corner(row, column), *self._panel, **options)
        if title:
            axes.set_title(title)
        return axes

    def name_row(self, row: int, text: str, distance: float = 0.12) -> None:
        left, top = self._corner(row, 0)
        place = ((left - distance) / self._width, 1 - (top + self._panel[1] / 2) / self._height)
        self.figure.text(*place, text, rotation=90, ha="center", va="center")

    def colour_bar(self, image: Any, label: str, **options: Any) -> None:
        """A bar to the right of the grid, which needs a margin of 0.75."""
        left, _ = self._corner(0, self._columns)
        tall = self._rows * (self._panel[1] + self._gap[1]) - self._gap[1]
        length = min(tall, 2.4)
        place = self._add(left - self._gap[0] + 0.1, self._top + (tall - length) / 2, 0.09, length)
        self.figure.colorbar(image, cax=place, label=label, **options).outline.set_visible(False)

    def legend(self, entries: dict[str, Artist], columns: int = 0) -> None:
        """One legend under all the panels."""
        handles, labels = list(entries.values()), list(entries)
        self.figure.legend(
            handles, labels, loc="lower center", ncols=columns or len(labels), columnspacing=1.4
        )

    def _corner(self, row: int, column: int) -> tuple[float, float]:
        return (
            self._left + column * (self._panel[0] + self._gap[0]),
            self._top + row * (self._panel[1] + self._gap[1]),
        )

    def _add(self, left: float, top: float, width: float, height: float, **options: Any) -> Axes:
        bottom = self._height - top - height
        place = (left / self._width, bottom / self._height, width / self._width, height / self._height)
        return self.figure.add_axes(place, **options)


def note(axes: Axes, text: str) -> None:
    """Fill a panel that has nothing to show with the reason."""
    axes.set_axis_off()
    axes.add_patch(mpl.patches.Rectangle((0, 0), 1, 1, transform=axes.transAxes, color=PALE, linewidth=0))
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", fontsize=7)


def plain_log_ticks(axis: Axis, steps: Sequence[float] = (1, 3)) -> None:
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
    axis.set_tick_params(which="minor", length=0)
