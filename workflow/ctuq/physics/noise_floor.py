"""The noise of a sinogram, estimated from that sinogram alone."""

import math

import numpy as np
from scipy.special import gammaincinv

# Differences of this order along the detector remove most of an object, and keep white noise.
_ORDER = 4
# The views and bins of a patch, and the share of the patches that count as the smoothest.
_PATCH, _SMOOTHEST = 8, 0.05
_HIGHEST_DB = 120.0


def estimate_noise(sinogram: np.ndarray) -> tuple[float, float]:
    """Return the noise's standard deviation σ and the SNR, 20 log₁₀(rms(y) / σ), of a (views, bins) sinogram.

    σ comes from the differences between neighbouring bins in the smoothest patches, which are mostly of air.
    Views of zeros and patches of one value, as in clipped air, do not count.
    """
    views = sinogram[sinogram.any(1)].astype(np.float64)
    order = min(_ORDER, views.shape[1] - 1)
    squares = np.diff(views, order) ** 2 / math.comb(2 * order, order)
    high, wide = np.minimum(squares.shape, _PATCH)
    rows, columns = squares.shape[0] // high, squares.shape[1] // wide
    patches = squares[: rows * high, : columns * wide].reshape(rows, high, columns, wide)
    variances = patches.mean((1, 3))[(patches > 0).mean((1, 3)) > 0.75]
    # Under white noise a patch's variance follows a gamma law. About 4 in 10 differences are independent.
    shape = max(0.4 * high * wide, 1) / 2
    variance = (
        np.quantile(variances, _SMOOTHEST) * shape / gammaincinv(shape, _SMOOTHEST) if variances.size else 0
    )
    rms = np.sqrt(np.mean(views**2))
    sigma = max(np.sqrt(variance), rms * 10 ** (-_HIGHEST_DB / 20))
    return float(sigma), 20 * math.log10(rms / sigma)
