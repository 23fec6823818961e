"""Close-ups of nodules: the truth, each single answer, and one sampler's mean, samples and interval."""

import numpy as np
from matplotlib.figure import Figure

from ctuq.report.figures.mosaic import Mosaic, grey
from ctuq.report.figures.names import NODULES
from ctuq.report.figures.style import ORANGE
from ctuq.report.results import Results
from ctuq.study.result_files import CLOSE_UPS
from ctuq.uq.stretch import missed


def close_ups(results: Results, sampler: str) -> Figure:
    with np.load(results.folder / CLOSE_UPS) as stored:
        arrays = dict(stored)
    nodules = zip(arrays["kinds"], arrays["diameters_mm"], strict=True)
    columns = [f"{NODULES[kind]}\n{diameter_mm:.3g} mm" for kind, diameter_mm in nodules]
    plain = [method for method in results.methods if method not in results.samplers]
    rows = ["Truth", *map(results.title, plain), "Mean", "A sample", "Another", "Lower end", "Upper end"]
    if not columns:
        mosaic = Mosaic([""], [""])
        mosaic.note((0, 0), "No test slice has\nroom for a nodule")
        return mosaic.figure
    mosaic = Mosaic(rows, columns)
    for column in range(len(columns)):
        truth, own = arrays[f"{column}/truth"], f"{column}/{sampler}"
        means = [arrays[f"{column}/{method}/mean"] for method in (*plain, sampler)]
        lower, upper = arrays[f"{own}/interval"]
        for row, image in enumerate([truth, *means, *arrays[f"{own}/samples"], lower, upper]):
            mosaic.show((row, column), **grey(image, results.domain, "overview"), interpolation="nearest")
        misses = missed(lower, upper, truth) & arrays[f"{column}/mask"]
        for row, where in enumerate(
            [misses & (truth < lower), misses & (truth > upper)], start=len(rows) - 2
        ):
            mosaic.mark((row, column), where, marker="x", markersize=2.5, markeredgewidth=0.7, color=ORANGE)
    return mosaic.figure
