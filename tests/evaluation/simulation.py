"""Small slices whose truth is drawn from a known Gaussian posterior, and samplers' predictions of them."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ctuq.domains.chest.chest import CHEST
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.fitting import RiskControl
from ctuq.models.prediction import Prediction
from ctuq.models.reduce import SliceReducer

EPS = 1e-4
AIR, LUNG, SOFT_TISSUE, BONE = 0.05, 0.08, 0.26, 0.45


def anatomy(size=32):
    """A square body that holds a lung and a bone, in air that is above 0 so that nothing is clipped."""
    image, unit = np.full((size, size), AIR), size // 8
    image[unit:-unit, unit:-unit] = SOFT_TISSUE
    image[2 * unit : 4 * unit, 2 * unit : 6 * unit] = LUNG
    image[5 * unit : 6 * unit, 3 * unit : 5 * unit] = BONE
    return image


def reduced(samples, truth=None, alpha=0.2):
    """The prediction of `samples` (members, draws, H, W)."""
    reducer = SliceReducer(*samples.shape[:2], eps=EPS, alpha=alpha, truth=truth)
    for member, draws in enumerate(samples):
        reducer.add(member, draws)
    return reducer.result().with_extras({} if truth is None else {"truth": truth})


def draw_slice(random, *, members=2, draws=8, spread=0.01, error=0.01, size=32):
    """Samples and a truth. They come from one distribution if `spread` equals `error`."""
    centre = anatomy(size)
    samples = centre + spread * random.standard_normal((members, draws, size, size))
    truth = centre + error * random.standard_normal((size, size))
    return samples.astype(np.float32), truth.astype(np.float32)


def gaussian_record(mean, spread, truth):
    """The prediction of a sampler of N(mean, spread²) with endless draws, and quantiles at 5% and 95%."""
    variance = np.broadcast_to(np.square(spread), mean.shape)
    half_width = ndtri(0.95) * np.sqrt(variance)
    record = {
        "mean": mean,
        "aleatoric": 0.75 * variance,
        "epistemic": 0.25 * variance,
        "lower": mean - half_width,
        "upper": mean + half_width,
        "truth": truth,
    }
    return Prediction.from_record(record)


def calibrate(predictions, patients, domain=CHEST, *, seed=0, limits=(0.0, 1.0), with_nodules=None, **risk):
    """Fit a `Calibration` under the `RiskControl` with the settings `risk`."""
    options = {"seed": seed, "limits": limits, "with_nodules": with_nodules}
    return Calibration.fit(predictions, patients, RiskControl(**risk), domain, **options)


def chosen_fit(calibration, procedure):
    """Return the fit of `procedure` under the chosen bound, or None if it is infeasible."""
    return replace(calibration, procedure=procedure).usable_fit
