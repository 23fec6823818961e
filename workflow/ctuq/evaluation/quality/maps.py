"""Statistics of each test slice's maps of uncertainty, on which some of the sources' claims are judged."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import ndimage

from ctuq.domains.domain import Domain
from ctuq.models.calibration.procedures import IntervalFit
from ctuq.models.prediction import Predictions, check_patients
from ctuq.uq.stretch import Limits, missed

# A spread from 8 draws is a quarter noise, which would make even equal maps look unlike. This σ averages
# about 28 pixels, as the eye does.
_SMOOTHING_PIXELS = 1.5


def map_statistics(
    test: Predictions, patients: Sequence[str], *, domain: Domain, eps: float, limits: Limits = (0.0, 1.0)
) -> pd.DataFrame:
    """Return the table `maps`, with a row for each test slice. A value that a slice does not define is NaN.

    resemblance       correlation in the body of a member's map with the aleatoric one, both smoothed;
                      the mean over members
    epistemic_share   of the predictive variance over the body
    least_share       the same, without the most that Monte Carlo noise adds to the epistemic variance
    raw_loss          the share of pixels outside the sample quantiles, cut to `limits`
    """
    check_patients(test, patients, "test")
    rows, raw = [], IntervalFit(limits=limits)
    for prediction, patient in zip(test, patients, strict=True):
        body, by_member = domain.foreground(prediction.truth), prediction.extras["member_variance"]
        variances = np.stack([prediction.variances["aleatoric"], *(by_member.astype(np.float64) + eps**2)])
        smoothed = ndimage.gaussian_filter(variances, _SMOOTHING_PIXELS, axes=(1, 2))
        aleatoric, *spreads = np.sqrt(smoothed[:, body])
        variance = np.square(prediction.std()[body]).sum()
        epistemic = prediction.variances["epistemic"][body].sum(dtype=np.float64)
        members, draws = prediction.extras["sample_mse"].shape
        noise = (members - 1) / members**2 * by_member[:, body].sum() / max(draws - 1, 1)
        shares = np.array([epistemic, max(epistemic - noise, 0)]) / (variance if variance > 0 else np.nan)
        resemblance = np.mean([_correlation(spread, aleatoric) for spread in spreads])
        raw_loss = missed(*raw.interval(prediction, domain), prediction.truth).mean()
        rows.append((patient, resemblance, *shares, raw_loss))
    columns = ["patient", "resemblance", "epistemic_share", "least_share", "raw_loss"]
    return pd.DataFrame(rows, columns=columns)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    if first.size < 2 or any(np.ptp(one) <= 1e-6 * one.max() for one in (first, second)):
        return np.nan
    return float(np.corrcoef(first, second)[0, 1])
