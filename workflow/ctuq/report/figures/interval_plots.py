"""The intervals of one slice: maps of their width, and a line through them."""

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from ctuq.report.figures.mosaic import Mosaic, grey, scale_top
from ctuq.report.figures.names import PROCEDURES
from ctuq.report.figures.style import BLUE, INK, ORANGE, RED, Sheet
from ctuq.report.results import Results
from ctuq.uq.stretch import missed

_CALIBRATED, _RAW = "#bfe2f6", "#74b6dc"


def width_maps(results: Results) -> Figure:
    examples, domain, samplers = results.examples, results.domain, results.samplers
    columns = ["raw", *results.procedures]
    keys = {f"{method}/interval/{name}" for method in samplers for name in columns} & examples.keys()
    widths = {key: np.diff(examples[key], axis=0)[0] * domain.span for key in keys}
    norm = PowerNorm(0.5, 0, scale_top(widths.values(), 99, domain))
    mosaic = Mosaic([*map(results.title, samplers)], [results.prose(PROCEDURES[name]) for name in columns])
    for row, method in enumerate(samplers):
        for column, name in enumerate(columns):
            if (key := f"{method}/interval/{name}") in widths:
                image = mosaic.show((row, column), X=widths[key], cmap="viridis", norm=norm)
                mosaic.label((row, column), f"mean {results.amount(widths[key].mean())}")
            else:
                mosaic.note((row, column), "infeasible")
    mosaic.colour_bar(image, "Width", domain)
    return mosaic.figure


def line_profile(results: Results) -> Figure:
    """The middle row of the first example, with its raw and its calibrated interval."""
    examples, domain, samplers = results.examples, results.domain, results.samplers
    truth, procedure = examples["truth"][0], results.settings["rcps"]["procedure"]
    line, pixels = len(truth) // 2, np.arange(truth.shape[1])
    quantity = f"Attenuation ({domain.unit})" if domain.water is None else domain.unit
    sheet = Sheet(len(samplers), 1, panel=(4.95, 1.3), gap=(0, 0.46), margins=(0.7, 0.28, 1.55, 0.75))
    for row, method in enumerate(samplers):
        feasible = f"{method}/interval/{procedure}" in examples
        title = results.title(method) + " (calibration is infeasible: raw quantiles only)" * (not feasible)
        axes = sheet.axes(row, 0, title, sharey=sheet.figure.axes[0] if row else None, ylabel=quantity)
        low, high = domain.to_unit(examples[f"{method}/interval/{procedure if feasible else 'raw'}"][:, line])
        if feasible:
            label = f"Calibrated: {results.prose(PROCEDURES[procedure])}"
            axes.fill_between(pixels, low, high, color=_CALIBRATED, linewidth=0, label=label)
            # With a negative λ the raw band covers the calibrated one, so that one gets an outline.
            axes.plot(pixels, low, pixels, high, color=BLUE, linewidth=0.25)
        raw = domain.to_unit(examples[f"{method}/interval/raw"][:, line])
        axes.fill_between(pixels, *raw, color=_RAW, linewidth=0, label=PROCEDURES["raw"])
        mean, values = domain.to_unit(examples[f"{method}/mean"][0, line]), domain.to_unit(truth[line])
        axes.plot(mean, color=BLUE, linewidth=0.8, label="Mean")
        axes.plot(values, color=INK, linewidth=0.8, label="Truth")
        outside = missed(low, high, values)
        axes.plot(pixels[outside], values[outside], "x", color=RED, markersize=3, label="Missed")
        axes.set_xlim(0, pixels[-1])
    axes.set_xlabel(f"Pixel along row {line}")
    locator = sheet.figure.axes[0].inset_axes((1.025, 0, 0.263, 1))
    locator.imshow(**grey(truth, domain, "wide"))
    locator.set_axis_off()
    locator.axhline(line, color=ORANGE, linewidth=0.8)
    return sheet.with_legend()
