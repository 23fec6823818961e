"""Risk control over the test patients. Tables are those of `evaluation.intervals`, with a `method` column."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from ctuq.io.tables import select
from ctuq.report.figures.mosaic import Mosaic
from ctuq.report.figures.names import BOUNDS, PROCEDURES, TISSUES, method_name
from ctuq.report.figures.style import BLUE, GREEN, GREY, GUIDE, INK, ORANGE, PINK, RED, SKY, Sheet, styled

_BOUND_COLOURS = {"hoeffding": PINK, "hb": ORANGE, "wsr": BLUE}
_TISSUE_COLOURS = {"lung": SKY, "soft_tissue": GREEN, "bone": RED}


@styled
def risk_curves(curves: pd.DataFrame, rcps: pd.DataFrame) -> Figure:
    """The risk and each bound against λ, for the procedures that have one λ."""
    methods, procedures = curves["method"].unique(), curves["procedure"].unique()
    epsilon = rcps["epsilon"].iloc[0]
    sheet = Sheet(len(procedures), len(methods), gap=(0.55, 0.75), least_width=6.6)
    entries: dict[str, Artist] = {}
    for row, procedure in enumerate(procedures):
        along, unit = ("lambda_hu", "HU") if procedure == "additive" else ("lambda", "σ")
        for column, method in enumerate(methods):
            curve = select(curves, method=method, procedure=procedure)
            label = f"{PROCEDURES[procedure]} λ ({unit})"
            axes = sheet.axes(row, column, method_name(method), xlabel=label)
            (entries["Calibration risk"],) = axes.plot(curve[along], curve["calibration_risk"], color=INK)
            (entries["Test risk"],) = axes.plot(curve[along], curve["test_risk"], ":", color=RED)
            for bound, colour in _BOUND_COLOURS.items():
                (entries[BOUNDS[bound]],) = axes.plot(curve[along], curve[bound], color=colour)
                for lam in select(rcps, method=method, procedure=procedure, bound=bound, status="ok")[along]:
                    axes.plot(
                        lam, epsilon, "o", color=colour, markeredgecolor="white", markersize=5, zorder=3
                    )
            entries[f"ε = {epsilon:g}"] = axes.axhline(epsilon, **GUIDE)
            top = max(4 * epsilon, 1.25 * curve["hoeffding"].min())
            axes.set(ylim=(0, min(top, 1.02)), ylabel="" if column else "Share of pixels missed")
            axes.locator_params(nbins=5)
    sheet.legend(entries)
    return sheet.figure


@styled
def loss_distributions(
    maps: pd.DataFrame, losses: pd.DataFrame, rcps: pd.DataFrame, procedure: str
) -> Figure:
    """The test patients' losses with the raw quantiles, from the table `maps`, and after calibration."""
    rules = select(rcps, procedure=procedure, chosen=True)
    epsilon = rules["epsilon"].iloc[0]
    before = maps.groupby(["method", "patient"])["raw_loss"].mean()
    after = select(losses, procedure=procedure, bound=rules["bound"].iloc[0])
    edges = np.linspace(0, 1.03 * max(before.max(), 2 * epsilon, *after["loss"]), 41)
    sheet = Sheet(1, len(rules))
    entries: dict[str, Artist] = {}
    for column, (method, status) in enumerate(zip(rules["method"], rules["status"], strict=True)):
        title = method_name(method) + ("" if status == "ok" else " (infeasible)")
        axes = sheet.axes(0, column, title, xlabel="Share of pixels missed")
        if column:
            axes.sharey(sheet.figure.axes[0])
        calibrated = (f"Calibrated: {PROCEDURES[procedure]}", select(after, method=method)["loss"], BLUE)
        for label, values, colour in (("Raw quantiles", before[method], ORANGE), calibrated):
            if len(values):
                counts, _ = np.histogram(values.to_numpy(float), edges)
                entries[label] = axes.stairs(counts, edges, fill=True, color=colour, alpha=0.65)
                axes.plot(values.mean(), 0.96, "v", color=colour, transform=axes.get_xaxis_transform())
        entries[f"ε = {epsilon:g}"] = axes.axvline(epsilon, **GUIDE)
        axes.set(xlim=(0, edges[-1]), ylabel="" if column else "Test patients")
        axes.locator_params(axis="y", integer=True, nbins=5)
        axes.margins(y=0.14)
    sheet.legend(entries)
    return sheet.figure


@styled
def tissue_misses(rcps: pd.DataFrame) -> Figure:
    """The miss rate in each tissue, for each procedure under the chosen bound."""
    rules = select(rcps, chosen=True)
    methods, epsilon = rules["method"].unique(), rules["epsilon"].iloc[0]
    rates = rules[[f"miss_{tissue}" for tissue in TISSUES]].to_numpy(float)
    top = 1.1 * max(np.nan_to_num(rates).max(), epsilon)
    sheet = Sheet(1, len(methods), panel=(1.9, 1.7), gap=(0.25, 0), margins=(0.8, 0.3, 0.2, 0.75))
    entries: dict[str, Artist] = {}
    for column, method in enumerate(methods):
        rows = select(rules, method=method)
        axes = sheet.axes(0, column, method_name(method), xlabel="Share of pixels missed", xlim=(0, top))
        places = np.arange(len(rows))
        for offset, (tissue, colour) in enumerate(_TISSUE_COLOURS.items(), -1):
            lengths = rows[f"miss_{tissue}"].astype(float).fillna(0)
            entries[TISSUES[tissue]] = axes.barh(places + 0.25 * offset, lengths, 0.25, color=colour)[0]
        for place in places[rows["status"] != "ok"]:
            axes.text(0.02 * top, place, "infeasible", va="center", fontsize=7, color=GREY)
        entries[f"ε = {epsilon:g}"] = axes.axvline(epsilon, **GUIDE)
        axes.set_yticks(places, ["" if column else PROCEDURES[name] for name in rows["procedure"]])
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.locator_params(axis="x", nbins=4)
    sheet.legend(entries)
    return sheet.figure


@styled
def block_misses(blocks: pd.DataFrame, rcps: pd.DataFrame) -> Figure:
    """Maps of the miss rate in each block of the image. A cross marks a block above ε."""
    rules = select(rcps, chosen=True)
    methods, epsilon = rules["method"].unique(), rules["epsilon"].iloc[0]
    columns = ["raw", *rules["procedure"].unique()]
    mosaic = Mosaic([method_name(method) for method in methods], [PROCEDURES[name] for name in columns])
    image, bound = None, rules["bound"].iloc[0]
    for row, method in enumerate(methods):
        own = select(blocks, method=method)
        for column, name in enumerate(columns):
            cells = own if name == "raw" else select(own, procedure=name, bound=bound)
            if cells.empty:
                mosaic.note(
                    (row, column), "not tallied:\nno feasible rule" if name == "raw" else "infeasible"
                )
                continue
            rates = np.empty((cells["row"].max() + 1,) * 2)
            rates[cells["row"], cells["column"]] = cells["miss_rate_before" if name == "raw" else "miss_rate"]
            image = mosaic.show((row, column), X=rates, cmap="viridis", vmin=0, vmax=min(2 * epsilon, 1))
            mosaic.mark(
                (row, column), rates > epsilon, marker="x", color=INK, ms=min(4, 50 / len(rates)), mew=0.7
            )
    if image is not None:
        mosaic.colour_bar(image, "Share missed")
    return mosaic.figure
