"""Tables 1 and 2 of the paper for one method, from its predictions of the test slices."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.io.tables import ENSEMBLE
from ctuq.models.prediction import Prediction, Predictions, check_patients
from ctuq.models.reduce import draw_counts
from ctuq.uq.calibration import LEVELS, METRICS, SUMS, calibration_curves, metrics_from_sums, pixel_sums
from ctuq.uq.similarity import Reference, psnr
from ctuq.uq.variance import PATCH, patch_means

# A sampler whose spread is below this share of its error ignores its latent. A calibrated one has 1.
COLLAPSED_BELOW = 0.1

_SSIMS = ["ssim_pred", "ssim_min", "ssim_max", "ssim_avg"]
_RESIDUALS = ["residual", "sample_residual"]
_CURVE = ["member", "region", "expected", "observed", "observed_interval"]
_VARIED = ["varied", "count"]
# Beyond this size, only ensembles of 2ᵏ members and the whole one are scored.
_EVERY_SIZE_UP_TO = 8


def score(
    test: Predictions,
    patients: Sequence[str],
    members: Sequence[str],
    *,
    domain: Domain,
    eps: float,
    exact_mean: bool = False,
) -> dict[str, pd.DataFrame]:
    """Return the tables `ssim`, `calibration`, `slices`, `curves` and `scaling`, in one pass over `test`.

    `members` names a sampler's members in order, and `eps` is the floor on its standard deviation.
    An `exact_mean` is known in closed form, and is not that of the draws.
    A method with one answer gets the one member "", and no rows in `calibration`, `curves` and `scaling`.
    """
    check_patients(test, patients, "test")
    rows: list[dict[str, Any]] = []
    slice_sums, scaling = [], []
    totals: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(len(SUMS)))
    for index, (prediction, patient) in enumerate(zip(test, patients, strict=True)):
        reference = Reference(prediction.truth)
        rows += [{"slice": index, "patient": patient, **row} for row in _rows(prediction, reference, members)]
        if prediction.kind == "samples":
            scaling += _scaling_ssims(prediction, reference)
            for member, region, sums in _region_sums(prediction, members, eps, domain):
                totals[member, region] += sums
                if region == "all":
                    slice_sums.append(sums)
    slices = pd.DataFrame(rows)
    if slice_sums:
        slices = slices.join(pd.DataFrame(np.stack(slice_sums), columns=SUMS))
    metrics = [(*key, *map(float, metrics_from_sums(sums).values())) for key, sums in totals.items()]
    curves = [
        (*key, *point)
        for key, sums in totals.items()
        for point in zip(LEVELS, *calibration_curves(sums), strict=True)
    ]
    return {
        "ssim": _ssim_table(slices, domain, exact_mean),
        "calibration": pd.DataFrame(metrics, columns=["member", "region", *METRICS]),
        "slices": slices,
        "curves": pd.DataFrame(curves, columns=_CURVE),
        "scaling": pd.DataFrame(scaling, columns=[*_VARIED, "ssim"]).groupby(_VARIED, as_index=False).mean(),
    }


def _rows(prediction: Prediction, reference: Reference, members: Sequence[str]) -> list[dict[str, Any]]:
    """Return a slice's row for each member, and last that for the method as a whole."""
    extras = prediction.extras
    residuals = {name: float(extras[name]) for name in _RESIDUALS if name in extras}
    if prediction.kind != "samples":
        ssim, mse = reference.compare(prediction.mean[None])
        return [_quality("", ssim[0], mse[0], ssim, mse) | residuals]
    ssims, mses = extras["sample_ssim"], extras["sample_mse"]
    if len(ssims) != len(members) or len({*members, ENSEMBLE}) != len(members) + 1:
        raise InputError(f"The predictions have {len(ssims)} members, which need a name each, not {members}.")
    ssim, mse = reference.compare(np.concatenate([extras["member_mean"], prediction.mean[None]]))
    rows = [_quality(name, ssim[k], mse[k], ssims[k], mses[k]) for k, name in enumerate(members)]
    return [*rows, _quality(ENSEMBLE, ssim[-1], mse[-1], ssims, mses) | residuals]


def _quality(member: str, ssim: float, mse: float, ssims: np.ndarray, mses: np.ndarray) -> dict[str, Any]:
    """Make one row from the `ssim` and `mse` of a mean, and those of its samples."""
    return {
        "member": member,
        "samples": ssims.size,
        "ssim_pred": ssim,
        "ssim_min": float(ssims.min()),
        "ssim_max": float(ssims.max()),
        "ssim_avg": float(ssims.mean(dtype=np.float64)),
        "psnr": psnr(mse),
        "mse": mse,
        "sample_mse": float(mses.mean(dtype=np.float64)),
        **dict.fromkeys(_RESIDUALS, np.nan),
    }


def _region_sums(
    prediction: Prediction, members: Sequence[str], eps: float, domain: Domain
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield each member and region of one slice, with the sums behind Table 2."""
    truth, extras, body = prediction.truth, prediction.extras, domain.foreground(prediction.truth)
    means = [*extras["member_mean"], prediction.mean]
    stds = [*np.sqrt(extras["member_variance"].astype(np.float64) + eps**2), prediction.std()]
    for member, mean, std in zip([*members, ENSEMBLE], means, stds, strict=True):
        inside, outside = (pixel_sums(mean[at], std[at], truth[at]) for at in (body, ~body))
        yield member, "all", inside + outside
        yield member, "body", inside
    # The floor is noise of each pixel alone, so a mean of 64 pixels has an eighth of it.
    std = np.sqrt(extras["patch_variance"].astype(np.float64) + (eps / PATCH) ** 2)
    at = patch_means(body) == 1
    yield ENSEMBLE, "patches", pixel_sums(extras["patch_mean"][at], std[at], patch_means(truth)[at])


def _scaling_ssims(prediction: Prediction, reference: Reference) -> list[tuple[str, int, float]]:
    """Return the SSIM of one slice's mean for several counts of "draws" and of "members"."""
    means = prediction.extras["member_mean"]
    members, draws = prediction.extras["sample_ssim"].shape
    by_draws = zip(draw_counts(draws), prediction.extras["ssim_by_draws"].tolist(), strict=True)
    rows = [("draws", count, ssim) for count, ssim in by_draws]
    # Runs of neighbours on a ring use every member equally often, without all 2^members subsets.
    runs = np.zeros(means.shape)
    for size in range(1, members + 1):
        runs += np.roll(means, 1 - size, axis=0)
        if size <= _EVERY_SIZE_UP_TO or size in draw_counts(members):
            distinct = runs[:1] if size == members else runs
            rows.append(("members", size, reference.compare(distinct / size)[0].mean()))
    return rows


def _ssim_table(slices: pd.DataFrame, domain: Domain, exact_mean: bool) -> pd.DataFrame:
    columns = [*_SSIMS, "psnr", "mse", "sample_mse", "samples", *_RESIDUALS]
    means = slices.groupby("member", sort=False)[columns].mean()
    table = means[[*_SSIMS, "psnr"]].assign(rmse_hu=np.sqrt(means["mse"]) * domain.span)
    return table.join(_collapse(means, exact_mean)).join(means[_RESIDUALS]).reset_index()


def _collapse(means: pd.DataFrame, exact_mean: bool) -> pd.DataFrame:
    """Return the columns that tell whether a sampler has collapsed.

    For a posterior sampler, a sample's squared error is 2P/(P+1) times that of the mean of P samples, and
    twice that of the exact mean. The ratio's excess over 1 is the samples' variance over the mean's squared
    error. Its root, as a share of a posterior sampler's, is `spread_skill`.
    """
    samples = means["samples"].where(means["samples"] > 1)
    ratio = (means["sample_mse"] / means["mse"]).where(samples.notna())
    ideal = 2 * samples / (samples if exact_mean else samples + 1)
    spread = np.sqrt((ratio - 1).clip(lower=0) / (ideal - 1))
    collapsed = spread < COLLAPSED_BELOW
    if ENSEMBLE in collapsed:
        # Members that differ give the ensemble a spread even if none of them uses its latent.
        collapsed[ENSEMBLE] = collapsed.drop(ENSEMBLE).all()
    ratios = {"collapse_ratio": ratio, "collapse_ratio_ideal": ideal}
    return pd.DataFrame({**ratios, "spread_skill": spread, "collapsed": collapsed})
