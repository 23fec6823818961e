"""Quality and guaranteed width against the first setting that a sweep varies."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from ctuq.report.figures.quality import method_look
from ctuq.report.figures.style import Sheet, label_in_unit
from ctuq.report.results import Results

_PANELS = {"ssim_pred": "SSIM", "mean_width_hu": "Guaranteed width"}


def sweep_curves(table: pd.DataFrame, keys: Sequence[str], owners: Mapping[str, Results]) -> Figure:
    """A row of panels for each value of the other `keys`. `owners` has a study of each method."""
    along, *others = keys
    steps = list(dict.fromkeys(table[along]))
    numeric = table[along].dtype.kind in "if"
    places = table[along] if numeric else table[along].map(steps.index)
    # Values that double are shown evenly.
    logarithmic = numeric and min(steps) > 0 and max(steps) >= 4 * min(steps)
    groups = [rows for _, rows in table.groupby(others, sort=False)] if others else [table]
    legend = -(-len(owners) // 4)
    margins = (0.7, 0.3, 0.2, 0.6 + 0.18 * legend)
    sheet = Sheet(
        len(groups), len(_PANELS), panel=(2.6, 1.7), gap=(0.8, 0.75), margins=margins, legend_columns=4
    )
    for row, rows in enumerate(groups):
        title = ", ".join(f"{key} = {rows[key].iloc[0]}" for key in others)
        for column, (name, label) in enumerate(_PANELS.items()):
            shared = sheet.figure.axes[column] if row else None
            axes = sheet.axes(row, column, title, xlabel=along, ylabel=label, sharey=shared)
            for method, own in rows.loc[places[rows.index].sort_values().index].groupby("method", sort=False):
                look, at = method_look(owners[str(method)], method), places[own.index]
                axes.plot(at, own[name], "o-", **look)
                if f"{name}_low" in own:
                    axes.fill_between(
                        at, own[f"{name}_low"], own[f"{name}_high"], color=look["color"], alpha=0.15, lw=0
                    )
            axes.set_xscale("log" if logarithmic else "linear")
            axes.set_xticks(
                list(dict.fromkeys(places)), [f"{step:g}" if numeric else str(step)[-20:] for step in steps]
            )
            axes.minorticks_off()
            if name.endswith("_hu"):
                label_in_unit(axes.yaxis, label, next(iter(owners.values())).domain)
    return sheet.with_legend()
