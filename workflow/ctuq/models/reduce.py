"""The samples of one slice, reduced to a `Prediction` as they are drawn."""

from statistics import NormalDist

import numpy as np

from ctuq.errors import InputError
from ctuq.io.array_like import as_array
from ctuq.models.prediction import Prediction
from ctuq.uq.quantiles import order_statistics
from ctuq.uq.similarity import Reference
from ctuq.uq.tails import RunningTails
from ctuq.uq.variance import PATCH, RunningMoments, combine_members, patch_means


def draw_counts(draws: int) -> list[int]:
    """Return 1, 2, 4, … and `draws` itself: the numbers of draws at which the mean is scored."""
    return sorted({draws, *(2**power for power in range(draws.bit_length()))})


class SliceReducer:
    """Takes members × draws samples in any chunks, and keeps only their moments and their tails.

    `eps` is the floor on the standard deviation, and 1 − `alpha` the level of the quantiles. With `truth`
    (H, W), what the tables need is kept as well. Values are on the [0, 1] scale.
    """

    def __init__(
        self, members: int, draws: int, *, eps: float, alpha: float, truth: np.ndarray | None = None
    ) -> None:
        self._members, self._draws, self._eps, self._alpha = members, draws, eps, alpha
        self._rank, _ = order_statistics(members * draws, alpha)
        self._scores = None if truth is None else _SampleScores(as_array(truth, "truth"), members, draws)
        self._shape: tuple[int, ...] | None = None if truth is None else tuple(truth.shape)
        self._moments: list[RunningMoments] = []

    def add(self, member: int, samples: np.ndarray) -> None:
        """Take the next draws (k, H, W) of the member with the index `member`."""
        samples = as_array(samples, "samples").astype(np.float32, copy=False)
        self._check(member, samples)
        if not self._moments:
            self._shape = samples.shape[1:]
            self._moments = [RunningMoments(self._shape) for _ in range(self._members)]
            self._tails = RunningTails(samples[0].size, self._rank)
        self._tails.add(samples.reshape(len(samples), -1))
        if self._scores is None:
            self._moments[member].add(samples)
        else:
            self._scores.add(member, samples, self._moments[member])

    def result(self, exact: tuple[np.ndarray, np.ndarray] | None = None) -> Prediction:
        """Return it in float32. `exact` means and variances of Gaussian members replace the draws' own.

        mean, aleatoric, epistemic   (H, W)            variances, with eps² inside the aleatoric one
        lower, upper                 (H, W)            calibrated quantiles of all the samples

        and with the truth, as its extras:

        member_mean, member_variance (members, H, W)   without eps²
        sample_ssim, sample_mse      (members, draws)
        patch_mean, patch_variance   (H // 8, W // 8)  of all the samples' 8 × 8 means, without eps²
        ssim_by_draws                (len(draw_counts(draws)),)  of the mean of every member's first draws
        """
        counts = [moments.count for moments in self._moments]
        if counts != [self._draws] * self._members:
            raise InputError(f"Each of {self._members} members must give {self._draws} draws, not {counts}.")
        means = np.stack([moments.mean for moments in self._moments])
        variances = np.stack([moments.variance for moments in self._moments])
        means, variances = exact or (means, variances)
        parts = combine_members(means, variances, self._eps)
        lower, upper = (end.reshape(parts.mean.shape) for end in self._tails.ends())
        if exact:
            half_width = NormalDist().inv_cdf(1 - self._alpha / 2) * np.sqrt(parts.predictive)
            lower, upper = np.clip([parts.mean - half_width, parts.mean + half_width], 0, 1)
        record = {"mean": parts.mean, "aleatoric": parts.aleatoric, "epistemic": parts.epistemic}
        record |= {"lower": lower, "upper": upper}
        if self._scores is not None:
            record |= {"member_mean": means, "member_variance": variances, **self._scores.result()}
        return Prediction.from_record({key: values.astype(np.float32) for key, values in record.items()})

    def _check(self, member: int, samples: np.ndarray) -> None:
        if samples.ndim != 3 or self._shape not in (None, samples.shape[1:]):
            size = "H, W" if self._shape is None else ", ".join(map(str, self._shape))
            raise InputError(f"samples must have the shape (draws, {size}), not {samples.shape}.")
        if not 0 <= member < self._members:
            raise InputError(f"member must be an index from 0 to {self._members - 1}, not {member}.")
        if len(samples) + (self._moments[member].count if self._moments else 0) > self._draws:
            raise InputError(f"Member {member} gave more than its {self._draws} draws.")


class _SampleScores:
    """The part of a prediction that is only wanted beside the truth."""

    def __init__(self, truth: np.ndarray, members: int, draws: int) -> None:
        if truth.ndim != 2:
            raise InputError(f"truth must be one image of the shape (H, W), not {truth.shape}.")
        self._reference = Reference(truth)
        self._ssim, self._mse = np.empty((2, members, draws))
        self._patches = RunningMoments(tuple(side // PATCH for side in truth.shape))
        self._early_sums = {count: np.zeros(truth.shape) for count in draw_counts(draws)}

    def add(self, member: int, samples: np.ndarray, moments: RunningMoments) -> None:
        """Score `samples`, and feed them to the member's `moments`, pausing at each of the draw counts."""
        first = moments.count
        drawn = slice(first, first + len(samples))
        self._ssim[member, drawn], self._mse[member, drawn] = self._reference.compare(samples)
        self._patches.add(patch_means(samples))
        for count, total in self._early_sums.items():
            if moments.count < min(count, drawn.stop):
                moments.add(samples[moments.count - first : count - first])
                if moments.count == count:
                    total += moments.mean

    def result(self) -> dict[str, np.ndarray]:
        early_means = np.stack(list(self._early_sums.values())) / len(self._ssim)
        return {
            "sample_ssim": self._ssim,
            "sample_mse": self._mse,
            "patch_mean": self._patches.mean,
            "patch_variance": self._patches.variance,
            "ssim_by_draws": self._reference.compare(early_means)[0],
        }
