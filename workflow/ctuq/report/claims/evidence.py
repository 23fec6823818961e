"""What the claims about one sampler are judged on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from ctuq.domains.chest.regions import body_mask
from ctuq.evaluation.predictions import ENSEMBLE, Records, check_patients, std_map
from ctuq.evaluation.procedures import RAW_QUANTILES, Prediction
from ctuq.io.tables import select
from ctuq.stats.jackknife import effective_patients, replicate_means
from ctuq.stats.stretch import missed

# A spread from 8 draws is a quarter noise, which would make even equal maps look unlike. This σ averages
# about 28 pixels, as the eye does.
_SMOOTHING_PIXELS = 1.5


@dataclass(frozen=True)
class Evidence:
    """`tables` holds all methods' `slices`, `differences`, `maps`, `rcps`, `losses`, `shift`, `shift_scores`.

    `procedure` is the one that is judged if the slides' own, `additive`, was not run.
    """

    method: str
    tables: Mapping[str, pd.DataFrame]
    epsilon: float
    procedure: str

    def rows(self, table: str, **values: object) -> pd.DataFrame:
        return select(self.tables.get(table, pd.DataFrame()), method=self.method, **values)

    @property
    def members(self) -> list[str]:
        return [member for member in self.rows("slices")["member"].unique() if member != ENSEMBLE]

    @property
    def patients(self) -> list[str]:
        """The owner of each test slice."""
        return self.rows("slices", member=ENSEMBLE)["patient"].tolist()

    @property
    def effective(self) -> float:
        return effective_patients(self.patients)

    def by_member(self, column: str, members: Sequence[str]) -> np.ndarray:
        """The replicates of each member's mean of a column of `slices`: (1 + patients, members)."""
        return np.stack([replicates(self.rows("slices", member=name), column) for name in members], 1)


def replicates(rows: pd.DataFrame, column: str) -> np.ndarray:
    """The column's mean on all patients, and then without each in turn."""
    return replicate_means(rows[column].to_numpy(float), rows["patient"])


def map_statistics(records: Records, patients: Sequence[str], *, eps: float) -> pd.DataFrame:
    """The table `maps`, a row a test slice. A figure that a slice does not define is NaN.

    resemblance       correlation in the body of a member's map with the aleatoric one, both smoothed;
                      the mean over members
    epistemic_share   of the predictive variance over the body
    least_share       the same, without the most that Monte Carlo noise adds to the epistemic variance
    raw_loss          the share of pixels outside the sample quantiles
    """
    check_patients(records, patients, "test")
    rows = []
    for record, patient in zip(records, patients, strict=True):
        body = body_mask(record["truth"])
        variances = np.stack([record["aleatoric"], *(record["member_variance"].astype(np.float64) + eps**2)])
        smoothed = ndimage.gaussian_filter(variances, _SMOOTHING_PIXELS, axes=(1, 2))
        aleatoric, *spreads = np.sqrt(smoothed[:, body])
        variance = np.square(std_map(record, "predictive")[body]).sum()
        epistemic = record["epistemic"][body].sum(dtype=np.float64)
        members, draws = record["sample_mse"].shape
        noise = (members - 1) / members**2 * record["member_variance"][:, body].sum() / max(draws - 1, 1)
        shares = np.array([epistemic, max(epistemic - noise, 0)]) / (variance if variance > 0 else np.nan)
        rows.append(
            (
                patient,
                np.mean([_correlation(spread, aleatoric) for spread in spreads]),
                *shares,
                missed(*Prediction(record).interval(RAW_QUANTILES), record["truth"]).mean(),
            )
        )
    return pd.DataFrame(
        rows, columns=["patient", "resemblance", "epistemic_share", "least_share", "raw_loss"]
    )


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    if first.size < 2 or any(np.ptp(one) <= 1e-6 * one.max() for one in (first, second)):
        return np.nan
    return float(np.corrcoef(first, second)[0, 1])
