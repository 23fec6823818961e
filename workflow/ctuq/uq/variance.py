"""The mean and variances of an ensemble's samples: equations 5 to 8 of Ekmekci and Cetin, diagonal only."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ctuq.errors import InputError
from ctuq.io.array_like import as_array

# Few enough that a float32 sum over them loses nothing that matters, and that they stay in the cache.
_DRAWS_PER_SUM = 8
# The spread of the means of squares of this side shows whether samples are coherent or only pixel noise.
PATCH = 8


@dataclass(frozen=True)
class Decomposition:
    """The mean and the variances (not standard deviations), each in float64 with the shape of a sample."""

    mean: np.ndarray
    aleatoric: np.ndarray
    epistemic: np.ndarray

    @property
    def predictive(self) -> np.ndarray:
        return self.aleatoric + self.epistemic


class RunningMoments:
    """The mean and population variance of draws that arrive in chunks.

    The sums are of differences from the first draw, so they do not cancel when the spread is far below
    the mean, and equal draws give exactly 0.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count = 0
        self._origin = np.zeros(shape)
        self._sum = np.zeros(shape)
        self._squares = np.zeros(shape)

    def add(self, draws: np.ndarray) -> None:
        """Take in `draws` of shape (k, *shape)."""
        if self.count == 0:
            self._origin = draws[0].copy()
        for start in range(0, len(draws), _DRAWS_PER_SUM):
            offsets = draws[start : start + _DRAWS_PER_SUM] - self._origin
            self._sum += offsets.sum(axis=0)
            self._squares += np.einsum("i...,i...->...", offsets, offsets)
        self.count += len(draws)

    @property
    def mean(self) -> np.ndarray:
        return self._origin + self._sum / self.count

    @property
    def variance(self) -> np.ndarray:
        return np.maximum(self._squares / self.count - (self._sum / self.count) ** 2, 0.0)


def decompose(samples: ArrayLike, eps: float = 0.0) -> Decomposition:
    """Split the variance of an ensemble's samples by its source. Variances divide by the count.

        aleatoric  = eps² + the mean over members of the variance over draws
        epistemic  = the variance over members of the mean over draws
        predictive = aleatoric + epistemic

    Args:
        samples: (members, draws, ...).
        eps: A floor on the standard deviation, in the unit of the samples.

    Returns:
        `.mean` and the three variances, each with the shape of a sample.

    Example:
        >>> parts = ctuq.decompose([[0, 2], [4, 6]])
        >>> print(parts.mean, parts.aleatoric, parts.epistemic, parts.predictive)
        3.0 1.0 4.0 5.0
    """
    array = as_array(samples, "samples")
    if array.ndim < 2:
        raise InputError(f"samples must have the shape (members, draws, ...), not {array.shape}.")
    members = [RunningMoments(array.shape[2:]) for _ in array]
    for moments, draws in zip(members, array, strict=True):
        moments.add(draws)
    return combine_members(
        np.stack([moments.mean for moments in members]),
        np.stack([moments.variance for moments in members]),
        eps,
    )


def combine_members(means: np.ndarray, variances: np.ndarray, eps: float) -> Decomposition:
    """Return the decomposition from each member's mean and variance, both of shape (members, ...)."""
    if not 0 <= eps < math.inf:
        raise InputError(f"eps is a standard deviation: it must be finite and at least 0, not {eps}.")
    return Decomposition(means.mean(axis=0), variances.mean(axis=0) + eps**2, means.var(axis=0))


def patch_means(images: np.ndarray) -> np.ndarray:
    """Map (..., H, W) to the means (..., H // 8, W // 8) of its whole 8 × 8 patches."""
    *leading, height, width = images.shape
    rows, columns = height // PATCH, width // PATCH
    whole = images[..., : rows * PATCH, : columns * PATCH]
    strips = whole.reshape(*leading, rows, PATCH, columns * PATCH).sum(axis=-2)
    return strips.reshape(*leading, rows, columns, PATCH) @ np.full(PATCH, 1 / PATCH**2)
