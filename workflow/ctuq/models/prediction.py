"""A record holds what is kept of one slice's samples. `reduce.SliceReducer.result` lists its keys."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ctuq.errors import InputError
from ctuq.io.records import Record

Records = Sequence[Record]

UNCERTAINTIES = ("epistemic", "aleatoric", "predictive")
ENSEMBLE = "ensemble"
# Intervals that are given directly stand for the spread of a Gaussian whose central 90% they are.
_DEVIATIONS_IN_90 = 3.29


def uncertainties_of(record: Record) -> tuple[str, ...]:
    """Those that `std_map` gives for it. The first is the one that flags a slice for review."""
    return ("predictive",) if "aleatoric" not in record and "lower" in record else UNCERTAINTIES


def std_map(record: Record, uncertainty: str) -> np.ndarray:
    """The (H, W) standard deviation of one of the UNCERTAINTIES, in float64."""
    if uncertainty not in UNCERTAINTIES:
        raise InputError(
            f"There is no uncertainty {uncertainty!r}: choose one of {', '.join(UNCERTAINTIES)}."
        )
    if uncertainty == "predictive" and "aleatoric" not in record:
        return np.subtract(record["upper"], record["lower"], dtype=np.float64) / _DEVIATIONS_IN_90
    if uncertainty == "predictive":
        return np.sqrt(np.add(record["aleatoric"], record["epistemic"], dtype=np.float64))
    return np.sqrt(record[uncertainty], dtype=np.float64)


def whole_methods(table: pd.DataFrame) -> pd.DataFrame:
    """The rows for each method as a whole: its one answer or its ensemble, and not a single member."""
    return table[table["member"].isin(["", ENSEMBLE])]


def check_patients(records: Sequence[Record], patients: Sequence[str], split: str) -> None:
    if len(records) != len(patients):
        raise InputError(f"There are {len(records)} {split} slices but {len(patients)} patient names.")
    if len(records) == 0:
        raise InputError(f"There are no {split} slices.")


def mean_share(counts: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The mean of counts / pixels over the patients (axis 0) that have such pixels; NaN if none has."""
    present = (pixels > 0).sum(axis=0)
    return (counts / np.maximum(pixels, 1)).sum(axis=0) / np.where(present > 0, present, np.nan)
