"""Whether a method still behaves as it did when its λ was set.

Each calibration stores a probe: a drawn image, and what measuring it, sampling it and applying λ gave at a
grid of pixels. The same is done again when the study is loaded. A change of code or of a plug-in's files
that alters the result voids the guarantee, and one that does not is harmless.
"""

from pathlib import Path

import numpy as np

from ctuq.domains.domain import Domain
from ctuq.io.storage import atomic
from ctuq.models.calibration.procedures import IntervalFit
from ctuq.models.prediction import Prediction

_PIXELS_A_SIDE = 32
# Each map may move by this share of the raw intervals' width, or by what rounding on another machine does.
_TOLERANCE, _ROUNDING = 0.01, 2.5e-5


def probe_maps(probe: Prediction, fit: IntervalFit | None, domain: Domain) -> np.ndarray:
    """Return (maps, rows, columns): the raw ends, the mean, the spreads and the calibrated ends."""
    maps = [probe.lower, probe.upper, probe.mean, *map(probe.std, probe.uncertainties)]
    maps += fit.interval(probe, domain) if fit else ()
    step = -(-len(probe.mean) // _PIXELS_A_SIDE)
    return np.stack(maps)[:, step // 2 :: step, step // 2 :: step].astype(np.float32)


def write_probe(
    path: Path, probe: Prediction, fit: IntervalFit | None, domain: Domain, with_image: bool = True
) -> None:
    """Store the result of `Predictor.probe`. An image that is left out is drawn again."""
    image = {"probe_image": probe.truth} if with_image else {}
    with atomic(path) as partial:
        np.savez_compressed(partial, allow_pickle=False, **image, probe_maps=probe_maps(probe, fit, domain))


def agrees(stored: np.ndarray, now: np.ndarray) -> bool:
    """Say whether two results of `probe_maps` differ by less than could matter to λ."""
    if stored.shape != now.shape:
        return False
    # One image has no raw width, and its last two maps are the calibrated ends.
    width = np.mean(stored[1] - stored[0]) or np.mean(stored[-1] - stored[-2])
    allowed = max(_TOLERANCE * float(width), _ROUNDING)
    return bool(np.sqrt(np.square(stored - now).mean(axis=(1, 2))).max() <= allowed)
