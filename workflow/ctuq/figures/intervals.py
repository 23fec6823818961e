"""The intervals of one slice: maps of their width, and a line through them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from ctuq.figures.catalogue import WIDE_WINDOW
from ctuq.figures.images import Examples, image_sheet, scale_top, show, show_scan
from ctuq.figures.names import PROCEDURES, method_name
from ctuq.figures.style import BLUE, INK, ORANGE, RED, SKY, Sheet, note, styled
from ctuq.units import HU_PER_UNIT, to_hu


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
    sheet = image_sheet(len(samplers), len(columns))
    for row, method in enumerate(samplers):
        sheet.name_row(row, method_name(method))
        for column, name in enumerate(columns):
            axes = sheet.axes(row, column, "" if row else PROCEDURES[name])
            if (method, name) not in widths:
                note(axes, "infeasible")
                continue
            image = show(axes, widths[method, name], cmap="viridis", vmin=0, vmax=top)
            mean = f"mean {widths[method, name].mean():.0f} HU"
            axes.text(0.03, 0.03, mean, transform=axes.transAxes, color="white", fontsize=6.5)
    sheet.colour_bar(image, "Interval width (HU)", extend="max")
    return sheet.figure


@styled
def line_profile(examples: Examples, samplers: Sequence[str], procedure: str) -> Figure:
    """The middle row of the first example, with its raw and its calibrated interval."""
    truth = examples["truth"][0]
    line, pixels = len(truth) // 2, np.arange(truth.shape[1])
    sheet = Sheet(len(samplers), 1, panel=(5.2, 1.3), gap=(0, 0.4), margins=(0.7, 0.28, 1.55, 0.75))
    entries: dict[str, Artist] = {}
    for row, method in enumerate(samplers):
        feasible = f"{method}/interval/{procedure}" in examples
        title = method_name(method) + ("" if feasible else " (calibration is infeasible: raw quantiles only)")
        axes = sheet.axes(row, 0, title, sharey=sheet.figure.axes[0] if row else None, ylabel="HU")
        low, high = to_hu(examples[f"{method}/interval/{procedure if feasible else 'raw'}"][:, line])
        if feasible:
            band = axes.fill_between(pixels, low, high, color=SKY, alpha=0.4, linewidth=0)
            entries[f"Calibrated: {PROCEDURES[procedure]}"] = band
        raw = to_hu(examples[f"{method}/interval/raw"][:, line])
        entries["Raw quantiles"] = axes.fill_between(pixels, *raw, color=BLUE, alpha=0.35, linewidth=0)
        (entries["Mean"],) = axes.plot(to_hu(examples[f"{method}/mean"][0, line]), color=BLUE, linewidth=0.8)
        values = to_hu(truth[line])
        (entries["Truth"],) = axes.plot(values, color=INK, linewidth=0.8)
        outside = (values < low) | (values > high)
        (entries["Missed"],) = axes.plot(pixels[outside], values[outside], "x", color=RED, markersize=3)
        axes.set_xlim(0, pixels[-1])
    axes.set_xlabel(f"Pixel along row {line}")
    locator = sheet.figure.axes[0].inset_axes((1.025, 0, 0.25, 1))
    show_scan(locator, truth, WIDE_WINDOW)
    locator.axhline(line, color=ORANGE, linewidth=0.8)
    sheet.legend(entries)
    return sheet.figure
