"""Calibration, training and quality against ensemble size and cost. Tables have a `method` column."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from ctuq.evaluation.predictions import ENSEMBLE
from ctuq.io.tables import select
from ctuq.report.figures.names import method_name
from ctuq.report.figures.style import GUIDE, Sheet, colours, styled

_REGIONS = {"all": "All pixels", "body": "Body", "patches": "Means of 8 × 8 patches"}
_HISTORY = {
    "validation_ssim": "Validation SSIM",
    "validation_rmse_hu": "Validation RMSE (HU)",
    "validation_spread_hu": "Spread of samples (HU)",
}
_VARIED = {"members": "Members of the ensemble", "draws": "Samples from each member"}
_AGAINST_COST = {
    "ssim_pred": "SSIM-Pred",
    "body_mace": "MACE over the body",
    "metal_ratio": "Epistemic ratio at metal",
    "metal_auroc": "AUROC for metal",
}
_MARKERS = "osD^vP"


def _sheet(
    panels: int, methods: int, panel: tuple[float, float] = (1.9, 1.6), gap: float = 0.7
) -> tuple[Sheet, int]:
    """A row of panels with room for the legend, and the legend's number of columns."""
    columns = min(methods, max(4, 2 * panels - 1))
    bottom = 0.6 + 0.18 * -(-methods // columns)
    return Sheet(1, panels, panel=panel, gap=(gap, 0), margins=(0.7, 0.3, 0.2, bottom)), columns


@styled
def calibration_curves(curves: pd.DataFrame) -> Figure:
    """Equation 10's observed share against the expected one: ensembles bold, their members faint."""
    palette = colours(curves["method"].unique())
    sheet, columns = _sheet(len(_REGIONS), len(palette), panel=(1.8, 1.8), gap=0.45)
    entries: dict[str, Artist] = {}
    for column, (region, title) in enumerate(_REGIONS.items()):
        axes = sheet.axes(0, column, title, xlim=(0, 1), ylim=(0, 1))
        axes.set(xlabel="Expected share below", ylabel="" if column else "Observed share below")
        axes.locator_params(nbins=2)
        axes.plot([0, 1], [0, 1], **GUIDE)
        for (method, member), curve in select(curves, region=region).groupby(
            ["method", "member"], sort=False
        ):
            (line,) = axes.plot(curve["expected"], curve["observed"], color=palette[method])
            if member == ENSEMBLE:
                entries[method_name(method)] = line
            else:
                line.set(linewidth=0.5, alpha=0.35)
    sheet.legend(entries, columns)
    return sheet.figure


@styled
def training_curves(histories: pd.DataFrame) -> Figure:
    """A line for each training, which `method` and `seed` name."""
    palette = colours(histories["method"].unique())
    sheet, columns = _sheet(len(_HISTORY), len(palette))
    entries: dict[str, Artist] = {}
    for column, (name, label) in enumerate(_HISTORY.items()):
        axes = sheet.axes(0, column, xlabel="Training step", ylabel=label)
        for (method, _), history in histories.groupby(["method", "seed"], sort=False):
            if method == "fbpconvnet" and name == "validation_spread_hu":
                continue
            (entries[method_name(method)],) = axes.plot(
                history["step"], history[name], ".-", color=palette[method], linewidth=0.7, markersize=2.5
            )
        axes.set_xlim(left=0)
        axes.locator_params(axis="x", nbins=4)
        axes.locator_params(axis="y", nbins=6)
    sheet.legend(entries, columns)
    return sheet.figure


@styled
def scaling_curves(scaling: pd.DataFrame) -> Figure:
    """The SSIM of the mean against the number of members, and against the number of samples."""
    palette = colours(scaling["method"].unique())
    sheet, columns = _sheet(len(_VARIED), len(palette), panel=(2.4, 1.7))
    entries: dict[str, Artist] = {}
    for column, (varied, label) in enumerate(_VARIED.items()):
        axes = sheet.axes(0, column, sharey=sheet.figure.axes[0] if column else None)
        rows = select(scaling, varied=varied)
        for method, curve in rows.groupby("method", sort=False):
            (line,) = axes.plot(curve["count"], curve["ssim"], "o-", color=palette[method])
            entries[method_name(method)] = line
        axes.set(xscale="log" if varied == "draws" else "linear", xlabel=label, ylabel="SSIM of the mean")
        counts = sorted(rows["count"].unique())
        axes.set_xticks(counts, [str(count) for count in counts])
        axes.minorticks_off()
    sheet.legend(entries, columns)
    return sheet.figure


@styled
def cost_against_quality(cost: pd.DataFrame) -> Figure:
    """tables/cost with a column `training_seconds`. A measure that no method has gets no panel."""
    measures = {name: label for name, label in _AGAINST_COST.items() if cost[name].notna().any()}
    palette = colours(cost["method"])
    sheet, columns = _sheet(len(measures), len(palette), panel=(1.4, 1.5))
    longest = max(cost["training_seconds"].max(), 1e-3)
    unit, seconds = ("h", 3600) if longest > 7200 else ("min", 60) if longest > 120 else ("s", 1)
    times = cost["training_seconds"] / seconds
    entries: dict[str, Artist] = {}
    for column, (name, label) in enumerate(measures.items()):
        axes = sheet.axes(0, column, xlabel=f"Training ({unit})", ylabel=label)
        for number, (method, time, value) in enumerate(zip(cost["method"], times, cost[name], strict=True)):
            marker = _MARKERS[number % len(_MARKERS)]
            (entries[method_name(method)],) = axes.plot(
                time, value, marker, color=palette[method], markersize=5, clip_on=False
            )
        axes.margins(y=0.15)
        axes.set_xlim(0, 1.1 * longest / seconds)
        if name != "ssim_pred":
            axes.set_ylim(0, 1.05 if name == "metal_auroc" else 1.15 * cost[name].max() or 1)
        axes.locator_params(nbins=4)
    sheet.legend(entries, columns)
    return sheet.figure
