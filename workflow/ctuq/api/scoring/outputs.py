"""What is written as images: each one's maps in the user's unit, and the study's figures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ctuq.api.scoring.options import Options
from ctuq.api.scoring.scale import Scale
from ctuq.domains.domain import Domain
from ctuq.models.calibration.procedures import PROCEDURES, IntervalFit
from ctuq.models.prediction import UNCERTAINTIES, Predictions
from ctuq.report.figures.catalogue import figure_names, split_name
from ctuq.report.results import Results

_WITHOUT_INTERVALS = ("reconstructions", "uncertainty", "scaling", "calibration")


def write_maps(
    folder: Path, names: Sequence[str], records: Predictions, scale: Scale, fit: IntervalFit | None
) -> None:
    """`records` are on the study scale. Without a `fit` there are no calibrated ends."""
    folder.mkdir(exist_ok=True)
    for file_name, record in zip(names, records, strict=True):
        maps: dict[str, Any] = {"mean": scale.from_study(record.mean)}
        maps["raw_lower"], maps["raw_upper"] = scale.interval_from_study(record.lower, record.upper)
        if fit is not None:
            ends = scale.interval_from_study(*fit.interval(record, scale.domain))
            maps["lower"], maps["upper"] = ends.clip(scale.low, scale.high) if fit.limits else ends
        maps |= {kind: (record.std(kind) * scale.width / scale.stretch) ** 2 for kind in UNCERTAINTIES}
        maps = {name: one.astype(np.float32) for name, one in maps.items()}
        with (folder / file_name).open("wb") as file:
            np.savez(file, **maps)


def draw_figures(folder: Path, options: Options, domain: Domain, calibrated: bool) -> None:
    # matplotlib takes a second to import, which --no-figures should save.
    from ctuq.report.figures.drawing import draw
    from ctuq.report.figures.style import save

    results = Results.of_samples(folder, options.method, options.procedure, domain)
    for name in figure_names(samplers=[options.method], trained=False, shifts=[], procedures=PROCEDURES):
        kind, _ = split_name(name)
        if kind in _WITHOUT_INTERVALS or (calibrated and kind != "workflow"):
            save(draw(name, results), folder / "figures" / kind)
