"""The look that all figures share, and the sheet that holds their plots.

Panels are placed in inches. A layout engine would draw each figure several times over.
"""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from ctuq.domains.domain import Domain

# Okabe and Ito's colours stay apart for colour-blind readers.
BLUE, RED, GREEN, PINK, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
INK, GREY, PALE = "#222222", "#8a8a8a", "#eeeeee"
GUIDE: dict[str, Any] = {"color": INK, "linewidth": 0.6, "linestyle": (0, (4, 3))}
# In inches: the width of the text in a two-column journal.
PAGE_WIDTH = 7.2

# In the registry's order, and then for plug-ins. Those beyond Okabe and Ito's are Paul Tol's.
METHOD_COLOURS: tuple[str, ...] = (GREY, INK, RED, BLUE, GREEN, PINK, ORANGE, SKY)
METHOD_COLOURS += ("#332288", "#999933", "#882255", "#44aa99", "#aa4499", "#663300", "#ee3377", "#117733")
STYLE: Any = {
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
    "image.composite_image": False,
    # Many journals refuse the Type 3 fonts that matplotlib would embed.
    "pdf.fonttype": 42,
    "savefig.bbox": "standard",
    # A name with two dollar signs is a name, not a formula.
    "text.parse_math": False,
    "text.usetex": False,
    **{f"{axis}tick.labelsize": 7 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
}


def label_in_unit(axis: Axis, quantity: str, domain: Domain) -> None:
    """Label an axis with the domain's unit, in thousandths where values such as 0.00125 would not fit."""
    unit = domain.unit
    if domain.span < 1:
        unit = f"10⁻³ {unit}"
        axis.set_major_formatter(lambda value, _: f"{round(1000 * value, 9):zg}".replace("-", "−"))
    axis.set_label_text(f"{quantity} ({unit})")


class Sheet:
    """A figure with a grid of equal panels, in inches. `margins` go left, top, right, bottom.

    Panels give up as much as a quarter of their width to fit the page. With `fold`, a row of more panels than
    that goes on in further lines.
    """

    def __init__(
        self,
        rows: int,
        columns: int,
        *,
        panel: tuple[float, float] = (1.9, 1.45),
        gap: tuple[float, float] = (0.55, 0.7),
        margins: tuple[float, float, float, float] = (0.65, 0.3, 0.2, 0.75),
        least_width: float = 5.2,
        legend_columns: int = 0,
        fold: int = 0,
    ) -> None:
        self._lines = -(-columns // fold) if fold else 1
        rows, columns = rows * self._lines, -(-columns // self._lines)
        self._columns = columns
        blank = margins[0] + (columns - 1) * gap[0] + margins[2]
        across = min(panel[0], max((PAGE_WIDTH - blank) / columns, 0.75 * panel[0]))
        self._panel, self._gap, self._top = (across, panel[1]), gap, margins[1]
        width = blank + columns * across
        self._left = margins[0] + max(least_width - width, 0) / 2
        self._width = max(width, least_width)
        self._height = margins[1] + rows * (panel[1] + gap[1]) - gap[1] + margins[3]
        self._legend_columns = legend_columns
        self.figure = Figure(figsize=(self._width, self._height), dpi=200)

    def at_left(self, column: int, label: str) -> str:
        """Return `label` for a panel that starts a line, and "" for the others."""
        return "" if column % self._columns else label

    @property
    def first(self) -> Axes | None:
        """The first panel, with which later ones may share an axis."""
        return next(iter(self.figure.axes), None)

    def axes(self, row: int, column: int, title: str = "", **options: Any) -> Axes:
        row, column = row * self._lines + column // self._columns, column % self._columns
        (width, height), gap = self._panel, self._gap
        left, top = self._left + column * (width + gap[0]), self._top + row * (height + gap[1])
        bottom = self._height - top - height
        place = (left / self._width, bottom / self._height, width / self._width, height / self._height)
        axes = self.figure.add_axes(place, title=title, **options)
        # Labels at fixed places line up across panels, and save measuring every tick.
        axes.xaxis.set_label_coords(0.5, -0.24 / height)
        axes.yaxis.set_label_coords(-0.42 / width, 0.5)
        return axes

    def with_legend(self) -> Figure:
        """Return the figure, with one legend under all the panels for whatever has a label."""
        entries: dict[str, Any] = {}
        for axes in self.figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
        if entries:
            columns = self._legend_columns or len(entries)
            layout: dict[str, Any] = {"loc": "lower center", "ncols": columns, "columnspacing": 1.4}
            legend = self.figure.legend(entries.values(), entries, **layout)
            if (fits := 0.98 * self.figure.bbox.width / legend.get_window_extent().width) < 1:
                smaller = fits * legend.prop.get_size_in_points()
                legend.remove()
                self.figure.legend(entries.values(), entries, **layout, fontsize=smaller)
        return self.figure
