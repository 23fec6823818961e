"""The measured discs by arc: the truth, each method's image, and a sampler's spread beside its mistakes."""

import numpy as np
from matplotlib.figure import Figure

from ctuq.report.figures.mosaic import Mosaic, grey, scale_top
from ctuq.report.results import Results
from ctuq.study.result_files import ARCS

_OF_A_SAMPLER = {"predictive": "Predictive\nSD", "wrong": "Wrongly\nsegmented"}


def discs_by_arc(results: Results) -> Figure:
    with np.load(results.folder / ARCS) as stored:
        arrays, domain = dict(stored), results.domain
    rows = {("", "truth"): "Full scan"}
    for method in results.methods:
        rows[method, "mean"] = results.title(method)
        rows |= {(method, kind): title for kind, title in _OF_A_SAMPLER.items() if method in results.samplers}
    discs = arrays["disc"].tolist()
    headings = [f"{arc:g}°\ndisc {disc}" for arc, disc in zip(arrays["arc_degrees"], discs, strict=True)]
    mosaic, scores = Mosaic(list(rows.values()), headings), results.table("htc").set_index(["method", "disc"])
    spreads = {method: arrays[f"{method}/predictive"] * domain.span for method in results.samplers}
    top = scale_top(spreads.values(), 99.9, domain)
    for row, (method, kind) in enumerate(rows):
        for column, (disc, image) in enumerate(
            zip(discs, arrays[f"{method}/{kind}".lstrip("/")], strict=True)
        ):
            cell = row, column
            if kind == "predictive":
                shown = mosaic.show(cell, X=spreads[method][column], cmap="magma", vmin=0, vmax=top)
            elif kind == "wrong":
                mosaic.show(cell, X=image.astype(float), cmap="gray", vmin=0, vmax=1, interpolation="auto")
            else:
                mosaic.show(cell, **grey(image, domain, "overview"))
            if kind == "mean":
                mosaic.label(cell, f"MCC {scores['mcc'][method, disc]:.3f}")
    mosaic.colour_bar(shown, "Standard deviation", domain)
    return mosaic.figure
