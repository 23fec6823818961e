"""The review score of every slice, clean and shifted."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from ctuq.domains.chest.units import HU_PER_UNIT
from ctuq.io.tables import select
from ctuq.report.figures.names import SHIFTS, method_name
from ctuq.report.figures.style import BLUE, GREY, GUIDE, RED, Sheet, note, plain_log_ticks, styled

_CLEAN = {"calibration": "Calibration", "test": "Clean test"}


@styled
def shift_scores(scores: pd.DataFrame, thresholds: Mapping[str, float | None]) -> Figure:
    """A dot for each slice's epistemic score, and each sampler's threshold for review."""
    scores = select(scores, uncertainty="epistemic")
    methods, sets = scores["method"].unique(), scores["set"].unique()
    sheet = Sheet(1, len(methods), panel=(2.1, 1.8), gap=(0.25, 0), margins=(0.85, 0.3, 0.2, 0.75))
    entries: dict[str, Artist] = {}
    shared = None
    for column, method in enumerate(methods):
        if not select(scores, method=method)["score"].min() > 0:
            note(
                sheet.axes(0, column, method_name(method)), "no epistemic uncertainty:\nmembers do not differ"
            )
            continue
        axes = sheet.axes(0, column, method_name(method), sharex=shared, xscale="log")
        for place, name in enumerate(sets):
            values = select(scores, method=method, set=name)["score"] * HU_PER_UNIT
            # An even scatter, the same at every drawing.
            heights = place + (np.arange(len(values)) * 0.618 % 1 - 0.5) * 0.55
            colour = {"calibration": GREY, "test": BLUE}.get(name, RED)
            axes.plot(values, heights, "o", color=colour, markersize=2.5, alpha=0.6, markeredgewidth=0)
        if (threshold := thresholds[method]) is not None:
            entries["Threshold for review"] = axes.axvline(threshold * HU_PER_UNIT, **GUIDE)
        axes.set_yticks(range(len(sets)), ["" if shared else (_CLEAN | SHIFTS)[name] for name in sets])
        axes.set(ylim=(len(sets) - 0.5, -0.5), xlabel="Peak epistemic spread (HU)")
        shared = axes
    if shared is not None:
        low, high = shared.get_xlim()
        plain_log_ticks(
            shared.xaxis, (1, 2, 3, 4, 5, 7) if high < 6 * low else (1, 3) if high < 60 * low else (1,)
        )
    if entries:
        sheet.legend(entries)
    return sheet.figure
