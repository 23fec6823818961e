"""Calibration, training, and quality against ensemble size and cost. A method has one colour throughout."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ctuq.io.tables import ENSEMBLE, select
from ctuq.methods.registry import METHODS
from ctuq.report.figures.style import GUIDE, METHOD_COLOURS, Sheet, label_in_unit
from ctuq.report.results import Results

_REGIONS = {"all": "All pixels", "body": "Body", "patches": "Means of 8 × 8 patches"}
_HISTORY = {
    "validation_ssim": "Validation SSIM",
    "validation_rmse_hu": "Validation RMSE",
    "validation_spread_hu": "Spread of samples",
}
_VARIED = {"members": "Members of the ensemble", "draws": "Samples from each member"}
_AGAINST_COST = {
    "ssim_pred": "SSIM-Pred",
    "body_mace": "MACE over the body",
    "metal_ratio": "Epistemic ratio at metal",
    "metal_auroc": "AUROC for metal",
}
_MARKERS = "osD^vPX<>h"


def _sheet(panels: int, table: pd.DataFrame, panel: tuple[float, float], gap: float = 0.7) -> Sheet:
    """A row of panels, with room for a legend of the table's methods."""
    methods = table["method"].nunique()
    columns = min(methods, max(4, 2 * panels - 1))
    margins = (0.7, 0.3, 0.2, 0.6 + 0.18 * -(-methods // columns))
    return Sheet(1, panels, panel=panel, gap=(gap, 0), margins=margins, legend_columns=columns)


def method_look(results: Results, method: Any) -> dict[str, Any]:
    """A method's label and colour. A built-in method has the same colour in every study."""
    plugins = [
        name
        for name, spec in results.specs.items()
        if name not in METHODS or spec.model != METHODS[name].model
    ]
    place = len(METHODS) + plugins.index(method) if method in plugins else list(METHODS).index(method)
    colour = METHOD_COLOURS[place % len(METHOD_COLOURS)]
    return {"label": results.title(method), "color": colour}


def calibration_curves(results: Results) -> Figure:
    """Equation 10's observed share against the expected one: ensembles bold, their members faint."""
    curves = results.summary("curves")
    sheet = _sheet(len(_REGIONS), curves, (1.8, 1.8), gap=0.45)
    for column, (region, title) in enumerate(_REGIONS.items()):
        axes = sheet.axes(0, column, results.prose(title), xlim=(0, 1), ylim=(0, 1))
        axes.set(xlabel="Expected share below", ylabel="" if column else "Observed share below")
        axes.locator_params(nbins=2)
        axes.plot([0, 1], [0, 1], **GUIDE)
        rows = select(curves, region=region)
        for (method, member), curve in rows.groupby(["method", "member"], sort=False):
            (line,) = axes.plot(curve["expected"], curve["observed"], **method_look(results, method))
            if member != ENSEMBLE:
                line.set(linewidth=0.5, alpha=0.35, label=None)
    return sheet.with_legend()


def training_curves(results: Results) -> Figure:
    """A line for each training."""
    histories = results.summary("histories")
    sheet = _sheet(len(_HISTORY), histories, (1.9, 1.6))
    for column, (name, label) in enumerate(_HISTORY.items()):
        axes = sheet.axes(0, column, xlabel="Training step", ylabel=label)
        if name.endswith("_hu"):
            label_in_unit(axes.yaxis, label, results.domain)
        for (method, _), rows in histories.groupby(["method", "seed"], sort=False):
            if not results.specs[str(method)].tuned and (
                name != "validation_spread_hu" or method in results.samplers
            ):
                axes.plot(
                    rows["step"], rows[name], ".-", lw=0.7, markersize=2.5, **method_look(results, method)
                )
        axes.set_xlim(left=0)
        axes.locator_params(axis="x", nbins=4)
        axes.locator_params(axis="y", nbins=6)
    return sheet.with_legend()


def scaling_curves(results: Results) -> Figure:
    """The SSIM of the mean against the number of members, and against the number of samples."""
    sheet = _sheet(len(_VARIED), results.summary("scaling"), (2.4, 1.7))
    for column, (varied, label) in enumerate(_VARIED.items()):
        axes = sheet.axes(0, column, sharey=sheet.figure.axes[0] if column else None)
        rows = results.summary("scaling", varied=varied)
        for method, curve in rows.groupby("method", sort=False):
            axes.plot(curve["count"], curve["ssim"], "o-", **method_look(results, method))
        axes.set(xscale="log" if varied == "draws" else "linear", xlabel=label, ylabel="SSIM of the mean")
        counts = sorted(rows["count"].unique())
        axes.set_xticks(counts, [str(count) for count in counts])
        axes.minorticks_off()
    return sheet.with_legend()


def cost_against_quality(results: Results) -> Figure:
    """A measure that no method has gets no panel."""
    cost = results.summary("cost")
    measures = {name: label for name, label in _AGAINST_COST.items() if cost[name].notna().any()}
    sheet = _sheet(len(measures), cost, (1.4, 1.5))
    longest = max(cost["training_seconds"].max(), 1e-3)
    unit, seconds = ("h", 3600) if longest > 7200 else ("min", 60) if longest > 120 else ("s", 1)
    for column, (name, label) in enumerate(measures.items()):
        axes = sheet.axes(0, column, xlabel=f"Training ({unit})", ylabel=results.prose(label))
        for row, marker in zip(cost.to_dict("records"), cycle(_MARKERS)):
            time, look = row["training_seconds"] / seconds, method_look(results, row["method"])
            axes.plot(time, row[name], marker, markersize=5, clip_on=False, **look)
        axes.margins(y=0.15)
        axes.set_xlim(0, 1.1 * longest / seconds)
        if name != "ssim_pred":
            axes.set_ylim(0, 1.05 if name == "metal_auroc" else 1.15 * cost[name].max() or 1)
        axes.locator_params(nbins=4)
    return sheet.with_legend()
