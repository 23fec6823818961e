"""Whether a sampler still behaves as it did when its λ was set.

Each calibration stores a probe: a drawn image, and what measuring it, sampling it and applying λ gave at a
grid of pixels. The same is done again when the study is loaded. A change of code or of a plug-in's files
that alters the result voids the guarantee, and one that does not is harmless.
"""

from pathlib import Path

import numpy as np

from ctuq.domains.domain import Domain
from ctuq.evaluation.coverage.intervals import apply_fit
from ctuq.io.storage import atomic
from ctuq.models.calibration.procedures import IntervalFit
from ctuq.models.prediction import Record, std_map, uncertainties_of

_PIXELS_A_SIDE = 32
# Each map may move by this share of the raw intervals' width, or by what rounding on another machine does.
_TOLERANCE, _ROUNDING = 0.01, 2.5e-5


def probe_maps(record: Record, fit: IntervalFit | None, domain: Domain) -> np.ndarray:
    """(maps, rows, columns): the raw ends, the mean, the spreads and the calibrated ends of `record`."""
    maps = [record["lower"], record["upper"], record["mean"]]
    maps += [
        *(std_map(record, kind) for kind in uncertainties_of(record)),
        *(apply_fit(fit, record, domain) if fit else ()),
    ]
    step = -(-len(record["mean"]) // _PIXELS_A_SIDE)
    return np.stack(maps)[:, step // 2 :: step, step // 2 :: step].astype(np.float32)


def write_probe(path: Path, record: Record, fit: IntervalFit | None, domain: Domain) -> None:
    """`record` comes from `Predictor.probe`."""
    with atomic(path) as partial:
        np.savez_compressed(partial, probe_image=record["truth"], probe_maps=probe_maps(record, fit, domain))


def agrees(stored: np.ndarray, now: np.ndarray) -> bool:
    """Whether two results of `probe_maps` differ by less than could matter to λ."""
    if stored.shape != now.shape:
        return False
    allowed = max(_TOLERANCE * float(np.mean(stored[1] - stored[0])), _ROUNDING)
    return bool(np.sqrt(np.square(stored - now).mean(axis=(1, 2))).max() <= allowed)
