"""Risk control over the test patients, from the tables of `evaluation.intervals.assess`."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from ctuq.io.tables import select
from ctuq.report.figures.mosaic import Mosaic
from ctuq.report.figures.names import BOUNDS, PROCEDURES
from ctuq.report.figures.style import BLUE, GREEN, GREY, GUIDE, INK, ORANGE, PINK, RED, SKY, Sheet
from ctuq.report.results import Results

_BOUND_COLOURS = {"hoeffding": PINK, "hb": ORANGE, "wsr": BLUE, "crc": GREEN}
_REGION_COLOURS = (SKY, GREEN, RED, PINK, ORANGE, BLUE)
_MISSED = "Share of pixels missed"


def risk_curves(results: Results) -> Figure:
    """The risk and each bound against λ, for the procedures that have one λ.

    An older study has no curve of `crc`, and one that leaves out a unit in turn has none of the test risk.
    """
    curves, epsilon = results.summary("risk_curves"), results.delivered["epsilon"].iloc[0]
    procedures = curves["procedure"].unique()
    sheet = Sheet(len(procedures), len(results.samplers), gap=(0.55, 0.75), least_width=6.6, fold=3)
    for row, procedure in enumerate(procedures):
        along, unit = ("lambda_hu", results.domain.unit) if procedure == "additive" else ("lambda", "σ")
        for column, method in enumerate(results.samplers):
            curve = select(curves, method=method, procedure=procedure)
            feasible = results.table("rcps", method=method, procedure=procedure, status="ok")
            label = f"{PROCEDURES[procedure]} λ ({unit})"
            axes = sheet.axes(row, column, results.title(method), xlabel=label)
            axes.plot(curve[along], curve["calibration_risk"], color=INK, label="Calibration risk")
            if curve["test_risk"].notna().any():
                axes.plot(curve[along], curve["test_risk"], ":", color=RED, label="Test risk")
            for bound in curve.columns.intersection(list(BOUNDS)):
                colour = _BOUND_COLOURS[bound]
                axes.plot(curve[along], curve[bound], color=colour, label=BOUNDS[bound])
                for lam in select(feasible, bound=bound)[along]:
                    axes.plot(lam, epsilon, "o", color=colour, mec="white", markersize=5, zorder=3)
            axes.axhline(epsilon, label=f"ε = {epsilon:g}", **GUIDE)
            top = max(4 * epsilon, 1.25 * curve["hoeffding"].min())
            axes.set(ylim=(0, min(top, 1.02)), ylabel=_MISSED * sheet.starts_line(column))
            axes.locator_params(nbins=5)
    return sheet.with_legend()


def loss_distributions(results: Results) -> Figure:
    """The test patients' losses with the raw quantiles, and with the delivered intervals."""
    fits = results.delivered
    epsilon, procedure, bound = fits[["epsilon", "procedure", "bound"]].iloc[0]
    before = results.summary("maps").groupby(["method", "patient"])["raw_loss"].mean()
    after = results.summary("losses", procedure=procedure, bound=bound)
    after = after[after["method"].isin(results.samplers)]
    edges = np.linspace(0, 1.03 * max(before.max(), 2 * epsilon, *after["loss"]), 41)
    sheet = Sheet(1, len(fits), fold=3)
    for column, (method, status) in enumerate(zip(fits["method"], fits["status"], strict=True)):
        title = results.title(method) + ("" if status == "ok" else " (infeasible)")
        axes = sheet.axes(0, column, title, xlabel=_MISSED, sharey=sheet.figure.axes[0] if column else None)
        calibrated = (
            f"Calibrated: {results.prose(PROCEDURES[procedure])}",
            select(after, method=method)["loss"],
            BLUE,
        )
        for label, values, colour in ((PROCEDURES["raw"], before[method], ORANGE), calibrated):
            if len(values):
                counts, _ = np.histogram(values.to_numpy(float), edges)
                axes.stairs(counts, edges, fill=True, color=colour, alpha=0.65, label=label)
                axes.plot(values.mean(), 0.96, "v", color=colour, transform=axes.get_xaxis_transform())
        axes.axvline(epsilon, label=f"ε = {epsilon:g}", **GUIDE)
        axes.set(xlim=(0, edges[-1]), ylabel=results.prose("Test patients") * sheet.starts_line(column))
        axes.locator_params(axis="y", integer=True, nbins=5)
        axes.margins(y=0.14)
    return sheet.with_legend()


def region_misses(results: Results) -> Figure:
    """The miss rate in each of the domain's regions, for each procedure under the chosen bound."""
    fits, regions = results.table("rcps", chosen=True), results.domain.regions
    fits = fits[fits["method"].isin(results.samplers)]
    rates = fits[[f"miss_{region}" for region in regions]].astype(float).fillna(0)
    epsilon, height = fits["epsilon"].iloc[0], 0.75 / len(regions)
    top = 1.1 * max(rates.to_numpy().max(), epsilon)
    sheet = Sheet(
        1, len(results.samplers), panel=(1.9, 1.7), gap=(0.25, 0.75), margins=(0.9, 0.3, 0.2, 0.75), fold=3
    )
    for column, method in enumerate(results.samplers):
        rows = select(fits, method=method)
        axes = sheet.axes(0, column, results.title(method), xlabel=_MISSED, xlim=(0, top))
        places = np.arange(len(rows))
        for number, (region, colour) in enumerate(zip(regions, cycle(_REGION_COLOURS))):
            centres = places + height * (number - (len(regions) - 1) / 2)
            bars = axes.barh(centres, rates.loc[rows.index, f"miss_{region}"], height, color=colour)
            bars[0].set_label(regions[region])
        for place in places[rows["status"] != "ok"]:
            axes.text(0.02 * top, place, "infeasible", va="center", fontsize=7, color=GREY)
        axes.axvline(epsilon, label=f"ε = {epsilon:g}", **GUIDE)
        axes.set_yticks(
            places,
            [results.prose(PROCEDURES[name]) * sheet.starts_line(column) for name in rows["procedure"]],
        )
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.locator_params(axis="x", nbins=4)
    return sheet.with_legend()


def block_misses(results: Results) -> Figure:
    """Maps of the miss rate in each block of the image. A cross marks a block above ε."""
    epsilon, bound = results.delivered[["epsilon", "bound"]].iloc[0]
    columns, image = ["raw", *results.procedures], None
    mosaic = Mosaic(
        [*map(results.title, results.samplers)], [results.prose(PROCEDURES[name]) for name in columns]
    )
    for row, method in enumerate(results.samplers):
        own = results.summary("blocks", method=method)
        for column, name in enumerate(columns):
            cell, raw = (row, column), name == "raw"
            blocks = own if raw else select(own, procedure=name, bound=bound)
            if blocks.empty:
                mosaic.note(cell, "not tallied:\nno feasible rule" if raw else "infeasible")
                continue
            rates = np.empty((blocks["row"].max() + 1,) * 2)
            rates[blocks["row"], blocks["column"]] = blocks["miss_rate_before" if raw else "miss_rate"]
            image = mosaic.show(cell, X=rates, cmap="viridis", vmin=0, vmax=min(2 * epsilon, 1))
            mosaic.mark(cell, rates > epsilon, marker="x", color=INK, ms=min(4, 50 / len(rates)), mew=0.7)
    if image is not None:
        mosaic.colour_bar(image, "Share missed")
    return mosaic.figure
