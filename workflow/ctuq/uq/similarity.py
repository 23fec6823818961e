"""Wang's structural similarity: an 11 × 11 Gaussian window with σ = 1.5, and population covariance.

With d = image − truth, and local means μ and variances v under the window, the usual formula is

    SSIM = (1 − μ_d² / (μ_image² + μ_truth² + C1)) · (1 − v_d / (v_image + v_truth + C2)).

Written so, it filters three fields an image instead of five, and they are small enough for float32.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ctuq.errors import InputError
from ctuq.io.array_like import as_array

WINDOW = 11
_SIGMA = 1.5
_C1, _C2 = 0.01**2, 0.03**2
_BLOCK = 16
_PIXELS_PER_BATCH = 2**15
# Beyond this mean squared error, on a range of 1, float32 could be off by more than 1e-6.
_LARGEST_FLOAT32_MSE = 0.01


def ssim(images: ArrayLike, truth: ArrayLike, data_range: float = 1.0) -> np.ndarray:
    """Return the structural similarity of each image to its truth: the mean over the windows inside it.

    Args:
        images: (n, H, W), with sides of at least 11.
        truth: (n, H, W), or one (H, W) for all.
        data_range: The span of possible values. It is never inferred.

    Returns:
        (n,) values of at most 1.

    Example:
        >>> truth = np.full((16, 16), 0.02)
        >>> ctuq.ssim([truth, 0 * truth], truth).round(3)
        array([1. , 0.2])
    """
    stack, truths = as_array(images, "images"), as_array(truth, "truth")
    if stack.ndim != 3:
        raise InputError(
            f"images must have the shape (n, H, W), not {stack.shape}. For one, pass image[None]."
        )
    if truths.shape in (stack.shape[1:], (1, *stack.shape[1:])):
        return Reference(truths.reshape(stack.shape[1:]), data_range).compare(stack)[0]
    if truths.shape != stack.shape:
        raise InputError(f"truth must have the shape {stack.shape} or {stack.shape[1:]}, not {truths.shape}.")
    pairs = zip(stack, truths, strict=True)
    return np.concatenate(
        [Reference(one, data_range, once=True).compare(image[None])[0] for image, one in pairs]
    )


def psnr(mse: float) -> float:
    """Return the peak signal-to-noise ratio in dB, of a mean squared error on a range of 1."""
    return -10 * np.log10(mse) if mse > 0 else np.inf


class Reference:
    """One true image (H, W) with its local statistics, which every image compared with it shares.

    If it is used only `once`, they are most of the work, and are computed in float32 where that is enough.
    """

    def __init__(self, truth: np.ndarray, data_range: float = 1.0, once: bool = False) -> None:
        if not 0 < data_range < math.inf:
            raise InputError(f"data_range must be finite and above 0, not {data_range}.")
        if min(truth.shape) < WINDOW:
            raise InputError(f"SSIM needs images of at least {WINDOW} × {WINDOW} pixels, not {truth.shape}.")
        self._truth, self._range = truth, float(data_range)
        if once and 0 <= truth.min() <= truth.max() <= data_range:
            self._single_terms = self._terms(np.float32)
        else:
            self._single_terms = [term.astype(np.float32) for term in self._double_terms]

    @cached_property
    def _double_terms(self) -> list[np.ndarray]:
        return self._terms(np.float64)

    def _terms(self, dtype: type) -> list[np.ndarray]:
        """Return the truth's local statistics, in the form that `_similarity` uses."""
        fields: np.ndarray = np.empty((2, *self._truth.shape), dtype)
        centred = np.divide(self._truth, self._range, out=fields[0], dtype=dtype)
        centred -= (level := centred.mean())
        np.square(centred, out=fields[1])
        local, squares = _blur(fields)
        mean = local + level
        return [2 * centred, 2 * local, 2 * mean, 2 * mean**2 + _C1, 2 * (squares - local**2) + _C2]

    def compare(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the SSIM and the mean squared error (on a range of 1) of each of `images` (n, H, W)."""
        similarity, mse = np.empty((2, len(images)))
        step = max(1, _PIXELS_PER_BATCH // self._truth.size)
        for start in range(0, len(images), step):
            batch = slice(start, start + step)
            fields: np.ndarray = np.empty((3, *images[batch].shape), np.float32)
            mse[batch] = self._write_errors(images[batch], fields)
            if mse[batch].max() > _LARGEST_FLOAT32_MSE:
                fields = np.empty(fields.shape)
                mse[batch] = self._write_errors(images[batch], fields)
            similarity[batch] = self._similarity(fields)
        return similarity, mse

    def _write_errors(self, images: np.ndarray, fields: np.ndarray) -> np.ndarray:
        """Put d and d² in the first two `fields`, and return each image's mean of d²."""
        np.subtract(images, self._truth, out=fields[0])
        if self._range != 1:
            fields[0] /= self._range
        return np.square(fields[0], out=fields[1]).mean(axis=(1, 2))

    def _similarity(self, fields: np.ndarray) -> np.ndarray:
        terms = self._single_terms if fields.itemsize == 4 else self._double_terms
        twice_centred, twice_local, twice_mean, luminance_base, contrast_base = terms
        np.multiply(fields[0], twice_centred, out=fields[2])
        shift, spread, contrast = _blur(fields)
        # In place from here: these passes cost as much as the filter does.
        scratch = shift * twice_local
        contrast -= scratch
        contrast += contrast_base  # 2 cov(image, truth) + C2
        luminance = np.multiply(shift, twice_mean, out=scratch)
        luminance += luminance_base  # 2 μ_image μ_truth + C1
        shift *= shift
        spread -= shift  # v_d
        spread += contrast  # v_image + v_truth + C2
        shift += luminance  # μ_image² + μ_truth² + C1
        luminance *= contrast
        shift *= spread
        luminance /= shift
        return luminance.mean(axis=(1, 2))


def _band() -> np.ndarray:
    """Return the matrix that filters _BLOCK + 10 neighbours into _BLOCK values."""
    taps = np.exp(-0.5 * ((np.arange(WINDOW) - WINDOW // 2) / _SIGMA) ** 2)
    return np.stack([np.pad(taps / taps.sum(), (row, _BLOCK - 1 - row)) for row in range(_BLOCK)])


_BANDS = {4: _band().astype(np.float32), 8: _band()}


def _blur(fields: np.ndarray) -> np.ndarray:
    """Map (..., H, W) to its window means (..., H − 10, W − 10), by small matrix products for speed."""
    band, margin = _BANDS[fields.itemsize], WINDOW - 1
    *leading, height, width = fields.shape
    down = np.empty((*leading, height - margin, width), fields.dtype)
    for top in range(0, height - margin, _BLOCK):
        source = fields[..., top : top + _BLOCK + margin, :]
        span = source.shape[-2]
        np.matmul(band[: span - margin, :span], source, out=down[..., top : top + _BLOCK, :])
    rows, band = down.reshape(-1, width), np.ascontiguousarray(band.T)
    across = np.empty((len(rows), width - margin), fields.dtype)
    for left in range(0, width - margin, _BLOCK):
        source = rows[:, left : left + _BLOCK + margin]
        span = source.shape[-1]
        np.matmul(source, band[:span, : span - margin], out=across[:, left : left + _BLOCK])
    return across.reshape(*leading, height - margin, width - margin)
