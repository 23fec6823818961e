"""A table that fits a page: readable headings, a few digits, intervals, and the best value in bold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from ctuq.io.tables import MISSING, escape_latex, escape_markdown, markdown_rows

# Further columns follow in panels under the first.
_COLUMNS_A_PANEL = 4
# The shares of the line's width for the rows' names, and for all the figures. The rest lies between them.
_NAMES_WIDTH, _FIGURES_WIDTH = 0.23, 0.70


class Column(NamedTuple):
    """Shows the values `name` times `factor`, with the intervals NAME_low and NAME_high if there are any.

    The `best` value is the greatest, the least, or that nearest to 1 before the factor.
    """

    name: str
    heading: str
    places: int
    best: Literal["max", "min", "one", ""] = ""
    factor: float = 1.0


class Cell(NamedTuple):
    """`above` and `below` are the distances to the ends of the interval, or ""."""

    value: str
    above: str = ""
    below: str = ""
    best: bool = False

    def markdown(self) -> str:
        value = f"**{self.value}**" if self.best else self.value
        return f"{value} (−{self.below}, +{self.above})" if self.above else value

    def latex(self) -> str:
        value = rf"\textbf{{{escape_latex(self.value)}}}" if self.best else escape_latex(self.value)
        return rf"{value}$^{{+{self.above}}}_{{-{self.below}}}$" if self.above else value


@dataclass(frozen=True)
class CompactTable:
    """`rows` is indexed by what the first column shows, and the index's name is that column's heading."""

    rows: pd.DataFrame
    columns: Sequence[Column]
    caption: str

    def panels(self, width: int = _COLUMNS_A_PANEL) -> list[pd.DataFrame]:
        """Return frames of `Cell`, by heading. A column or a row without any value is left out."""
        shown = [one for one in self.columns if one.name in self.rows and self.rows[one.name].notna().any()]
        panels = []
        for group in (shown[start : start + width] for start in range(0, len(shown), width)):
            filled = self.rows[[one.name for one in group]].notna().any(axis=1)
            panels.append(pd.DataFrame({one.heading: self._cells(one) for one in group})[filled])
        return panels

    def markdown(self) -> str:
        rows = []
        for panel in self.panels(len(self.columns) or 1):
            rows.append([escape_markdown(str(name)) for name in (panel.index.name, *panel)])
            rows.append(["---", *["---:"] * panel.shape[1]])
            for name, *cells in panel.itertuples():
                rows.append([escape_markdown(str(name)), *map(Cell.markdown, cells)])
        return f"{escape_markdown(self.caption)}\n\n{markdown_rows(rows)}"

    def latex(self) -> str:
        """Return a tabular as wide as the line, which needs booktabs. The caption is a comment."""
        panels = self.panels()
        count = max((panel.shape[1] for panel in panels), default=1)
        lines = [
            f"% {' '.join(self.caption.split())}",
            r"{\footnotesize\setlength{\tabcolsep}{0pt}\renewcommand{\arraystretch}{1.2}%",
            rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}l{'r' * count}}}",
            r"\toprule",
        ]
        for panel in panels:
            headings = [_box(heading, _FIGURES_WIDTH / count, "b", "left") for heading in panel]
            lines += [_line(_box(panel.index.name, _NAMES_WIDTH, "b"), *headings), r"\midrule"]
            for name, *cells in panel.itertuples():
                lines.append(_line(_box(name, _NAMES_WIDTH, "t"), *map(Cell.latex, cells)))
            lines.append(r"\bottomrule" if panel is panels[-1] else r"\midrule[\heavyrulewidth]")
        return "\n".join([*lines, r"\end{tabular*}}", ""])

    def _cells(self, column: Column) -> pd.Series:
        names = [column.name + end for end in ("", "_low", "_high")]
        values = self.rows.reindex(columns=names).astype(float) * column.factor
        shown, best = values[column.name].round(column.places), set()
        if column.best and shown.count() > 1:
            from_one = (shown - column.factor).abs().round(column.places)
            faults = {"max": -shown, "min": shown, "one": from_one}[column.best]
            best = set(shown[faults == faults.min()])
        rows = zip(shown, values[names[1]], values[names[2]], strict=True)
        cells = [_cell(value, low, high, column.places, value in best) for value, low, high in rows]
        return pd.Series(cells, self.rows.index, object)


def _cell(value: float, low: float, high: float, places: int, best: bool) -> Cell:
    def digits(number: float) -> str:
        return format(number, f"z.{places}f" if abs(number) < 1e5 else ".1e").replace("-", "−")

    if math.isnan(value):
        return Cell(MISSING)
    gaps, step = (high - value, value - low), 10.0**-places
    if not all(map(math.isfinite, gaps)):
        return Cell(digits(value), best=best)
    # Rounded outward, so that no interval looks narrower than it is.
    above, below = (digits(step * math.ceil(gap / step - 1e-9)) for gap in gaps)
    return Cell(digits(value), above, below, best)


def _line(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def _box(text: object, share: float, baseline: str, ragged: str = "right") -> str:
    """Return `text` in a box that wraps it within this `share` of the line, even if it is one long name."""
    words = [
        [word[start : start + 12] for start in range(0, len(word), 12)] if len(word) > 16 else [word]
        for word in str(text).split()
    ]
    breakable = " ".join(r"\allowbreak{}".join(map(escape_latex, parts)) for parts in words)
    return rf"\parbox[{baseline}]{{{share:.3f}\linewidth}}{{\ragged{ragged}\strut {breakable}\strut}}"
