"""Plots of calibration, training and quality, in which each method has its own colour throughout."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ctuq.io.tables import ENSEMBLE, select
from ctuq.methods.registry import METHODS
from ctuq.report.figures.style import GUIDE, METHOD_COLOURS, Sheet, label_in_unit
from ctuq.report.results import Results

_HISTORY = {"validation_ssim": "Validation SSIM", "validation_rmse_hu": "Validation RMSE"}
_HISTORY |= {"validation_spread_hu": "Spread of samples"}
_VARIED = {"members": "Members of the ensemble", "draws": "Samples from each member"}
_IN_A_SWEEP = {"ssim_pred": "SSIM", "mean_width_hu": "Guaranteed width"}
_IN_A_SWEEP |= {"diameter_error_mm": "Diameter error (mm)"}
_MARKERS = "osD^vPX<>h"


def _sheet(panels: int, table: pd.DataFrame, panel: tuple[float, float], gap: float = 0.7) -> Sheet:
    """Return a row of panels, with room for a legend of the table's methods."""
    methods = table["method"].nunique()
    columns = min(methods, max(4, 2 * panels - 1))
    margins = (0.7, 0.3, 0.2, 0.6 + 0.18 * -(-methods // columns))
    return Sheet(1, panels, panel=panel, gap=(gap, 0), margins=margins, legend_columns=columns)


def _look(results: Results, method: Any) -> dict[str, Any]:
    """Return a method's label and colour. A built-in method has the same colour in every study."""
    specs = results.specs.items()
    plugins = [name for name, spec in specs if name not in METHODS or spec.model != METHODS[name].model]
    place = len(METHODS) + plugins.index(method) if method in plugins else list(METHODS).index(method)
    return {"label": results.title(method), "color": METHOD_COLOURS[place % len(METHOD_COLOURS)]}


def calibration_curves(results: Results) -> Figure:
    """Plot equation 10's observed share against the expected one: ensembles bold, their members faint."""
    curves = results.summary("curves")
    regions = {
        "all": "All pixels",
        "body": results.domain.body.capitalize(),
        "patches": "Means of 8 × 8 patches",
    }
    sheet = _sheet(len(regions), curves, (1.8, 1.8), gap=0.45)
    for column, (region, title) in enumerate(regions.items()):
        axes = sheet.axes(0, column, title, xlim=(0, 1), ylim=(0, 1))
        axes.set(xlabel="Expected share below", ylabel=sheet.at_left(column, "Observed share below"))
        axes.locator_params(nbins=2)
        axes.plot([0, 1], [0, 1], **GUIDE)
        rows = select(curves, region=region)
        for (method, member), curve in rows.groupby(["method", "member"], sort=False):
            (line,) = axes.plot(curve["expected"], curve["observed"], **_look(results, method))
            if member != ENSEMBLE:
                line.set(linewidth=0.5, alpha=0.35, label=None)
    return sheet.with_legend()


def training_curves(results: Results) -> Figure:
    """Plot a line for each training."""
    histories = results.summary("histories")
    sheet = _sheet(len(_HISTORY), histories, (1.9, 1.6))
    for column, (name, label) in enumerate(_HISTORY.items()):
        axes = sheet.axes(0, column, xlabel="Training step", ylabel=label)
        if name.endswith("_hu"):
            label_in_unit(axes.yaxis, label, results.domain)
        for (method, _), rows in histories.groupby(["method", "seed"], sort=False):
            spec = results.specs[str(method)]
            if not spec.tuned and (spec.samples or name != "validation_spread_hu"):
                axes.plot(rows["step"], rows[name], ".-", lw=0.7, markersize=2.5, **_look(results, method))
        axes.set_xlim(left=0)
        axes.locator_params(axis="x", nbins=4)
        axes.locator_params(axis="y", nbins=6)
    return sheet.with_legend()


def scaling_curves(results: Results) -> Figure:
    """Plot the SSIM of the mean against the number of members, and against the number of samples."""
    sheet = _sheet(len(_VARIED), results.summary("scaling"), (2.4, 1.7))
    for column, (varied, label) in enumerate(_VARIED.items()):
        axes = sheet.axes(0, column, sharey=sheet.first)
        rows = results.summary("scaling", varied=varied)
        for method, curve in rows.groupby("method", sort=False):
            axes.plot(curve["count"], curve["ssim"], "o-", **_look(results, method))
        axes.set(xscale="log" if varied == "draws" else "linear", xlabel=label, ylabel="SSIM of the mean")
        counts = sorted(rows["count"].unique())
        axes.set_xticks(counts, [str(count) for count in counts])
        axes.minorticks_off()
    return sheet.with_legend()


def cost_against_quality(results: Results) -> Figure:
    """Plot measures of quality against the training time. One that no method has gets no panel."""
    cost = results.summary("cost")
    labels = {"ssim_pred": "SSIM-Pred", "body_mace": f"MACE over the {results.domain.body}"}
    labels |= {"metal_ratio": "Epistemic ratio at metal", "metal_auroc": "AUROC for metal"}
    measures = {name: label for name, label in labels.items() if cost[name].notna().any()}
    sheet = _sheet(len(measures), cost, (1.4, 1.5))
    longest = max(cost["training_seconds"].max(), 1e-3)
    unit, seconds = ("h", 3600) if longest > 7200 else ("min", 60) if longest > 120 else ("s", 1)
    for column, (name, label) in enumerate(measures.items()):
        axes = sheet.axes(0, column, xlabel=f"Training ({unit})", ylabel=label)
        for row, marker in zip(cost.to_dict("records"), cycle(_MARKERS)):
            time, look = row["training_seconds"] / seconds, _look(results, row["method"])
            axes.plot(time, row[name], marker, markersize=5, clip_on=False, **look)
        axes.margins(y=0.15)
        axes.set_xlim(0, 1.1 * longest / seconds)
        if name != "ssim_pred":
            axes.set_ylim(0, 1.05 if name == "metal_auroc" else 1.15 * cost[name].max() or 1)
        axes.locator_params(nbins=4)
    return sheet.with_legend()


def sweep_curves(table: pd.DataFrame, keys: Sequence[str], owners: Mapping[str, Results]) -> Figure:
    """Plot quality and width against the first of a sweep's `keys`, in a row for each value of the others.

    `owners` has a study of each method.
    """
    along, *others = keys
    steps, numeric = list(dict.fromkeys(table[along])), table[along].dtype.kind in "if"
    places = table[along] if numeric else table[along].map(steps.index)
    ticks = list(dict.fromkeys(places)), [f"{step:g}" if numeric else str(step)[-20:] for step in steps]
    # Values that double are shown evenly.
    scale = "log" if numeric and min(steps) > 0 and max(steps) >= 4 * min(steps) else "linear"
    groups = [rows for _, rows in table.groupby(others, sort=False)] if others else [table]
    margins = (0.7, 0.3, 0.2, 0.6 + 0.18 * -(-len(owners) // 4))
    panels = {name: label for name, label in _IN_A_SWEEP.items() if name in table}
    if "guaranteed" in table and (table["guaranteed"] < 1).any():
        panels["mean_width_hu"] = "Interval width"
    sheet = Sheet(
        len(groups), len(panels), panel=(2.6, 1.7), gap=(0.8, 0.75), margins=margins, legend_columns=4
    )
    for row, rows in enumerate(groups):
        title = ", ".join(f"{key} = {rows[key].iloc[0]}" for key in others)
        for column, (name, label) in enumerate(panels.items()):
            shared = sheet.figure.axes[column] if row else None
            axes = sheet.axes(row, column, title, xlabel=along, ylabel=label, sharey=shared)
            for method, own in rows.loc[places[rows.index].sort_values().index].groupby("method", sort=False):
                look, at = _look(owners[str(method)], method), places[own.index]
                axes.plot(at, own[name], "o-", **look)
                if f"{name}_low" in own:
                    ends = own[f"{name}_low"], own[f"{name}_high"]
                    axes.fill_between(at, *ends, color=look["color"], alpha=0.15, lw=0)
            axes.set_xscale(scale)
            axes.set_xticks(*ticks)
            axes.minorticks_off()
            if name.endswith("_hu"):
                label_in_unit(axes.yaxis, label, next(iter(owners.values())).domain)
    return sheet.with_legend()
