"""The noise of a sinogram, estimated from that sinogram alone."""

import math
from statistics import NormalDist

import numpy as np

# Differences of this order along the detector remove nearly all of an object, and keep white noise.
_ORDER = 6
# A ray passes through the object if it reads this share of the densest ones.
_THROUGH = 0.1
_HIGHEST_DB = 120.0


def estimate_snr_db(sinogram: np.ndarray) -> float:
    """Return 20 log₁₀(rms(y) / σ) over the measured views of `sinogram`, which is (views, bins).

    σ is the median size of the high-order differences between neighbouring bins, scaled as for white Gaussian
    noise. Only rays through the object count, since air is often clipped. Where there is next to no noise,
    the object's finest detail sets σ.
    """
    views = sinogram[sinogram.any(1)].astype(np.float64)
    order = min(_ORDER, views.shape[1] - 1)
    middles = views[:, order // 2 :][:, : views.shape[1] - order]
    through = np.abs(middles) >= _THROUGH * np.percentile(np.abs(middles), 99)
    typical = np.median(np.abs(np.diff(views, order))[through])
    sigma = typical / NormalDist().inv_cdf(0.75) / math.sqrt(math.comb(2 * order, order))
    return min(20 * math.log10(np.sqrt(np.mean(views**2)) / sigma), _HIGHEST_DB) if sigma else _HIGHEST_DB
