"""From a slice's record to what is delivered: its maps in the domain's unit, and its row of summary.csv."""

from typing import Any

import numpy as np

from ctuq.apply.inputs import Item
from ctuq.apply.loaded_method import Method
from ctuq.apply.measurement_match import other_measurement
from ctuq.evaluation.intervals import apply_fit
from ctuq.evaluation.predictions import UNCERTAINTIES, std_map
from ctuq.io.records import Record
from ctuq.io.text import as_text
from ctuq.stats.similarity import Reference
from ctuq.stats.stretch import missed


def deliver(method: Method, item: Item, record: Record) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """In the row, what cannot be known is NaN or None."""
    truth, domain = item.measured.get("truth"), method.domain
    maps = {"mean": domain.to_unit(record["mean"])}
    ssim = mse = miss_rate = width = score = np.nan
    peak: list[Any] = [None, None, np.nan, np.nan]
    if truth is not None:
        (ssim,), (mse,) = Reference(truth).compare(record["mean"][None])
    if method.spec.samples:
        maps |= {name: std_map(record, name) * domain.span for name in UNCERTAINTIES}
    if method.spec.has_intervals:
        score, row, column = method.peak(record)
        place = item.place
        x, y, _ = place.origin + place.pixel_mm * np.array([column, row]) @ place.direction
        peak = [row, column, x, y]
    if method.fit is not None:
        lower, upper = apply_fit(method.fit, record, domain)
        maps |= {"lower": domain.to_unit(lower), "upper": domain.to_unit(upper)}
        width = (upper - lower).mean() * domain.span
        if truth is not None:
            miss_rate = missed(lower, upper, truth).mean()
    return {name: values.astype(np.float32) for name, values in maps.items()}, {
        "file": as_text(item.file),
        "method": method.name,
        "ssim": float(ssim),
        "miss_rate": float(miss_rate),
        "mean_width_hu": float(width),
        "shift_score": score,
        "flagged": None if method.threshold is None else score > method.threshold,
        "threshold": np.nan if method.threshold is None else method.threshold,
        "rmse_hu": float(np.sqrt(mse) * domain.span),
        "patient": as_text(item.place.patient),
        "series": as_text(item.place.series),
        "frame": int(item.frame),
        "z": item.z,
        "other_measurement": (
            method.spec.has_intervals
            and other_measurement(method.fitted, method.scanner, item.scanner, item.measured["sinogram"])
        )
        or "",
        "folder": "",
        **dict(zip(("peak_row", "peak_column", "peak_x_mm", "peak_y_mm"), peak, strict=True)),
    }
