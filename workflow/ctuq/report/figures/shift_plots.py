"""The review score of every slice, clean and shifted."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from ctuq.io.tables import select
from ctuq.report.figures.names import SHIFTS
from ctuq.report.figures.style import BLUE, GREY, GUIDE, PALE, RED, Sheet
from ctuq.report.results import Results

_CLEAN = {"calibration": "Calibration", "test": "Clean test"}


def shift_scores(results: Results) -> Figure:
    """A dot for each slice's epistemic score, and each sampler's threshold for review."""
    scores, domain = results.summary("shift_scores", uncertainty="epistemic"), results.domain
    sets, shared = scores["set"].unique(), None
    sheet = Sheet(
        1, len(results.samplers), panel=(2.1, 1.8), gap=(0.25, 0.75), margins=(0.85, 0.3, 0.2, 0.75), fold=3
    )
    for column, method in enumerate(results.samplers):
        if not select(scores, method=method)["score"].min() > 0:
            axes = sheet.axes(0, column, results.title(method), facecolor=PALE, xticks=[], yticks=[])
            axes.spines[:].set_visible(False)
            reason = "no epistemic uncertainty:\nmembers do not differ"
            axes.text(0.5, 0.5, reason, ha="center", va="center", fontsize=7)
            continue
        axes = sheet.axes(0, column, results.title(method), sharex=shared, xscale="log")
        for place, name in enumerate(sets):
            values = select(scores, method=method, set=name)["score"] * domain.span
            # An even scatter, the same at every drawing.
            heights = place + (np.arange(len(values)) * 0.618 % 1 - 0.5) * 0.55
            colour = {"calibration": GREY, "test": BLUE}.get(name, RED)
            axes.plot(values, heights, "o", color=colour, markersize=2.5, alpha=0.6, markeredgewidth=0)
        if (threshold := results.facts["reviews"][method]["threshold"]) is not None:
            axes.axvline(threshold * domain.span, label="Threshold for review", **GUIDE)
        named = not shared or sheet.starts_line(column)
        axes.set_yticks(range(len(sets)), [(_CLEAN | SHIFTS)[name] * named for name in sets])
        axes.set(ylim=(len(sets) - 0.5, -0.5), xlabel=f"Peak epistemic spread ({domain.unit})")
        shared = axes
    if shared is not None:
        low, high = shared.get_xlim()
        steps = (1, 2, 3, 4, 5, 7) if high < 6 * low else (1, 3) if high < 60 * low else (1,)
        shared.xaxis.set(major_locator=LogLocator(subs=steps), minor_locator=NullLocator())
        shared.xaxis.set_major_formatter("{x:g}")
    return sheet.with_legend()
