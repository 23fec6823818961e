"""A table that fits a page: readable headings, a few digits, intervals, and the best value in bold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from ctuq.io.tables import MISSING, escape_latex, escape_markdown

# With more columns than this, the others follow in further panels under the first.
_COLUMNS_A_PANEL = 4
# The shares of the line's width for the rows' names, and for all the figures. The rest lies between them.
_NAMES_WIDTH, _FIGURES_WIDTH = 0.23, 0.70


class Column(NamedTuple):
    """Of the values `name` times `factor`. NAME_low and NAME_high are their intervals, if there are any.

    The `best` is the greatest, the least, or that nearest to 1 before the factor.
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

    def text(self) -> str:
        return f"{self.value} (−{self.below}, +{self.above})" if self.above else self.value


@dataclass(frozen=True)
class CompactTable:
    """`rows` is indexed by what the first column shows, and the index's name is that column's heading."""

    rows: pd.DataFrame
    columns: Sequence[Column]
    caption: str

    def panels(self, width: int = _COLUMNS_A_PANEL) -> list[pd.DataFrame]:
        """Frames of `Cell`, by heading. A column or a row without any value is left out."""
        shown = [one for one in self.columns if one.name in self.rows and self.rows[one.name].notna().any()]
        groups = [shown[start : start + width] for start in range(0, len(shown), width)]
        return [
            pd.DataFrame({one.heading: self._cells(one) for one in group})[
                self.rows[[one.name for one in group]].notna().any(axis=1)
            ]
            for group in groups
        ]

    def markdown(self) -> str:
        def text(cell: Cell) -> str:
            return cell._replace(value=f"**{cell.value}**" if cell.best else cell.value).text()

        lines = [escape_markdown(self.caption), ""]
        for panel in self.panels(len(self.columns) or 1):
            rows = [
                [*map(escape_markdown, [str(panel.index.name), *panel])],
                ["---", *["---:"] * panel.shape[1]],
            ]
            rows += [[escape_markdown(str(name)), *map(text, cells)] for name, *cells in panel.itertuples()]
            lines += [f"| {' | '.join(row)} |" for row in rows]
        return "\n".join([*lines, ""])

    def latex(self) -> str:
        """A tabular as wide as the line, which needs the package booktabs. The caption is a comment."""
        panels = self.panels()
        count = max((panel.shape[1] for panel in panels), default=1)
        lines = [
            f"% {' '.join(self.caption.split())}",
            r"{\footnotesize\setlength{\tabcolsep}{0pt}\renewcommand{\arraystretch}{1.2}%",
        ]
        lines += [
            rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}l{'r' * count}}}",
            r"\toprule",
        ]
        for panel in panels:
            headings = [_box(heading, _FIGURES_WIDTH / count, "b", "left") for heading in panel]
            lines += [
                " & ".join([_box(str(panel.index.name), _NAMES_WIDTH, "b"), *headings]) + r" \\",
                r"\midrule",
            ]
            for name, *cells in panel.itertuples():
                lines.append(
                    " & ".join([_box(str(name), _NAMES_WIDTH, "t"), *map(_latex_cell, cells)]) + r" \\"
                )
            lines.append(r"\bottomrule" if panel is panels[-1] else r"\midrule[\heavyrulewidth]")
        return "\n".join([*lines, r"\end{tabular*}}", ""])

    def _cells(self, column: Column) -> pd.Series:
        names = [column.name + end for end in ("", "_low", "_high")]
        values = self.rows.reindex(columns=names).astype(float) * column.factor
        rounded = values[column.name].round(column.places)
        faults = {
            "max": -rounded,
            "min": rounded,
            "one": (rounded - column.factor).abs().round(column.places),
        }
        rivals = faults[column.best] if column.best and rounded.count() > 1 else rounded * math.nan
        best = set(rounded[rivals == rivals.min()])

        def digits(number: float) -> str:
            form = f"z.{column.places}f" if abs(number) < 1e5 else ".1e"
            return format(number, form).replace("-", "−")

        def cell(value: float, low: float, high: float, shown: float) -> Cell:
            if math.isnan(value):
                return Cell(MISSING)
            # Rounded outward, so that no interval looks narrower than it is.
            step = 10.0**-column.places
            ends = [
                step * math.ceil(gap / step - 1e-9)
                for gap in (high - shown, shown - low)
                if math.isfinite(gap)
            ]
            above, below = map(digits, ends) if len(ends) == 2 else ("", "")
            return Cell(digits(shown), above, below, shown in best)

        cells = [cell(*row) for row in values.assign(shown=rounded).to_numpy()]
        return pd.Series(cells, self.rows.index, object)


def _box(text: str, share: float, baseline: str, ragged: str = "right") -> str:
    """Text that wraps within this share of the line, even where it is one long name."""
    words = [
        [word[start : start + 12] for start in range(0, len(word), 12)] if len(word) > 16 else [word]
        for word in text.split()
    ]
    breakable = " ".join(r"\allowbreak{}".join(map(escape_latex, parts)) for parts in words)
    return rf"\parbox[{baseline}]{{{share:.3f}\linewidth}}{{\ragged{ragged}\strut {breakable}\strut}}"


def _latex_cell(cell: Cell) -> str:
    value = escape_latex(cell.value)
    ends = rf"$^{{+{cell.above}}}_{{-{cell.below}}}$" if cell.above else ""
    return (rf"\textbf{{{value}}}" if cell.best else value) + ends
