"""Several passes over the same anatomy, such as contrast phases, that a scanner stored as one series."""

import numpy as np
import pandas as pd

SAME_POSITION_MM = 0.005


def separate_acquisitions(scans: pd.DataFrame) -> pd.Series:
    """The series of each row of `scans`, which are in order of position. Passes become SERIES#1, SERIES#2."""
    series = scans["series"].copy()
    grouped = scans.groupby(["patient", "series"])
    mixed = grouped["acquisition"].transform("nunique") > 1
    mixed |= (grouped["z"].diff() < SAME_POSITION_MM).groupby(grouped.ngroup()).transform("any")
    for _, rows in scans[mixed].groupby(["patient", "series"]):
        passes = _by_acquisition(rows)
        if not passes.any():
            passes = _by_moment(rows)
        if passes.any():
            series[rows.index] = rows["series"] + "#" + (passes + 1).astype("str")
    return series


def _by_acquisition(rows: pd.DataFrame) -> pd.Series:
    """Acquisitions that follow each other along the body, as in a step-and-shoot scan, share a pass."""
    spans = rows.groupby("acquisition")["z"].agg(["min", "max"])
    low, high = spans.to_numpy().T
    passes = np.zeros(len(spans), int)
    for new in range(1, len(spans)):
        shared_mm = np.minimum(high[:new], high[new]) - np.maximum(low[:new], low[new])
        shorter_mm = np.minimum((high - low)[:new], high[new] - low[new])
        taken = set(passes[:new][shared_mm > shorter_mm / 2 - SAME_POSITION_MM])
        passes[new] = min(set(range(len(taken) + 1)) - taken)
    return rows["acquisition"].map(pd.Series(passes, spans.index))


def _by_moment(rows: pd.DataFrame) -> pd.Series:
    """Without acquisition numbers: if many positions are imaged again, the second images are a pass."""
    position = (rows["z"].diff() >= SAME_POSITION_MM).cumsum()
    # Where an anonymiser left two images no different moments, the names of their files decide.
    first_file = rows["file"].groupby([position, rows["digest"]]).transform("min")
    passes = (rows["moment"] + " " + first_file).groupby(position).rank(method="dense").astype(int) - 1
    repeated = (rows["digest"].groupby(position).nunique() > 1).sum()
    return passes * int(repeated >= max(2, position.nunique() / 2))
