"""From a slice's record to what is delivered: its maps in HU, and its row of the summary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctuq.apply.inputs import Item, as_text
from ctuq.apply.loaded_method import Method
from ctuq.domains.chest.units import HU_PER_UNIT, to_hu
from ctuq.domains.choice import domain_of
from ctuq.evaluation.intervals import apply_fit
from ctuq.evaluation.predictions import UNCERTAINTIES, std_map
from ctuq.evaluation.shifts import shift_score
from ctuq.io.records import Record
from ctuq.stats.similarity import Reference
from ctuq.stats.stretch import missed


class Row(NamedTuple):
    """The columns of summary.csv. What cannot be known is NaN or None."""

    file: str
    method: str
    ssim: float
    miss_rate: float
    mean_width_hu: float
    shift_score: float
    flagged: bool | None
    threshold: float
    rmse_hu: float
    patient: str
    series: str
    frame: int
    z: float
    folder: str


def deliver(method: Method, item: Item, record: Record, folder: str) -> tuple[dict[str, np.ndarray], Row]:
    """`folder` is where the maps of the slice's series go."""
    truth = item.measured.get("truth")
    maps = {"mean": to_hu(record["mean"])}
    ssim = rmse_hu = miss_rate = width_hu = score = np.nan
    if truth is not None:
        (ssim,), (mse,) = Reference(truth).compare(record["mean"][None])
        rmse_hu = np.sqrt(mse) * HU_PER_UNIT
    if method.samples:
        maps |= {name: std_map(record, name) * HU_PER_UNIT for name in UNCERTAINTIES}
        score = shift_score(record)
    if method.rule is not None:
        lower, upper = apply_fit(method.rule, record, domain_of())
        maps |= {"lower": to_hu(lower), "upper": to_hu(upper)}
        width_hu = (upper - lower).mean() * HU_PER_UNIT
        if truth is not None:
            miss_rate = missed(lower, upper, truth).mean()
    row = Row(
        file=as_text(item.file),
        method=method.name,
        ssim=float(ssim),
        miss_rate=float(miss_rate),
        mean_width_hu=float(width_hu),
        shift_score=score,
        flagged=None if method.threshold is None else score > method.threshold,
        threshold=np.nan if method.threshold is None else method.threshold,
        rmse_hu=float(rmse_hu),
        patient=as_text(item.place.patient),
        series=as_text(item.place.series),
        frame=int(item.frame),
        z=item.z,
        folder=folder,
    )
    return {name: hu.astype(np.float32) for name, hu in maps.items()}, row


def summary_table(rows: Sequence[Row]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=Row._fields).astype({"flagged": "boolean"})
