"""The intervals of one slice: maps of their width, and a line through them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from ctuq.domains.chest.units import HU_PER_UNIT, to_hu
from ctuq.report.figures.catalogue import WIDE_WINDOW
from ctuq.report.figures.images import Examples
from ctuq.report.figures.mosaic import Mosaic, grey, scale_top
from ctuq.report.figures.names import PROCEDURES, method_name
from ctuq.report.figures.style import BLUE, INK, ORANGE, RED, Sheet, styled

_CALIBRATED, _RAW = "#bfe2f6", "#74b6dc"


@styled
def width_maps(examples: Examples, samplers: Sequence[str], procedures: Sequence[str]) -> Figure:
    columns = ["raw", *procedures]
    widths = {
        (method, name): np.diff(examples[key], axis=0)[0] * HU_PER_UNIT
        for method in samplers
        for name in columns
        if (key := f"{method}/interval/{name}") in examples
    }
    top = scale_top(list(widths.values()), 99)
    norm = PowerNorm(0.5, 0, top)
    mosaic = Mosaic([method_name(method) for method in samplers], [PROCEDURES[name] for name in columns])
    for row, method in enumerate(samplers):
        for column, name in enumerate(columns):
            if (method, name) in widths:
                image = mosaic.show((row, column), X=widths[method, name], cmap="viridis", norm=norm)
                mosaic.label((row, column), f"mean {widths[method, name].mean():.0f} HU")
            else:
                mosaic.note((row, column), "infeasible")
    mosaic.colour_bar(image, "Width (HU)")
    return mosaic.figure


@styled
def line_profile(examples: Examples, samplers: Sequence[str], procedure: str) -> Figure:
    """The middle row of the first example, with its raw and its calibrated interval."""
    truth = examples["truth"][0]
    line, pixels = len(truth) // 2, np.arange(truth.shape[1])
    sheet = Sheet(len(samplers), 1, panel=(4.95, 1.3), gap=(0, 0.46), margins=(0.7, 0.28, 1.55, 0.75))
    entries: dict[str, Artist] = {}
    for row, method in enumerate(samplers):
        feasible = f"{method}/interval/{procedure}" in examples
        title = method_name(method) + ("" if feasible else " (calibration is infeasible: raw quantiles only)")
        axes = sheet.axes(row, 0, title, sharey=sheet.figure.axes[0] if row else None, ylabel="HU")
        low, high = to_hu(examples[f"{method}/interval/{procedure if feasible else 'raw'}"][:, line])
        if feasible:
            band = axes.fill_between(pixels, low, high, color=_CALIBRATED, linewidth=0)
            entries[f"Calibrated: {PROCEDURES[procedure]}"] = band
        raw = to_hu(examples[f"{method}/interval/raw"][:, line])
        entries["Raw quantiles"] = axes.fill_between(pixels, *raw, color=_RAW, linewidth=0)
        if feasible:
            # With a negative λ the raw band covers the calibrated one, so that one gets an outline.
            axes.plot(pixels, low, pixels, high, color=BLUE, linewidth=0.25)
        (entries["Mean"],) = axes.plot(to_hu(examples[f"{method}/mean"][0, line]), color=BLUE, linewidth=0.8)
        values = to_hu(truth[line])
        (entries["Truth"],) = axes.plot(values, color=INK, linewidth=0.8)
        outside = (values < low) | (values > high)
        (entries["Missed"],) = axes.plot(pixels[outside], values[outside], "x", color=RED, markersize=3)
        axes.set_xlim(0, pixels[-1])
    axes.set_xlabel(f"Pixel along row {line}")
    locator = sheet.figure.axes[0].inset_axes((1.025, 0, 0.263, 1))
    locator.imshow(**grey(truth, WIDE_WINDOW))
    locator.set_axis_off()
    locator.axhline(line, color=ORANGE, linewidth=0.8)
    sheet.legend(entries)
    return sheet.figure
