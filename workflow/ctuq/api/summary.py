"""From a slice's record to what is delivered: its maps in the domain's unit, and its row of summary.csv."""

from typing import Any

import numpy as np

from ctuq.api.loaded_method import Method
from ctuq.data.inputs import Item
from ctuq.domains.domain import Domain
from ctuq.evaluation.coverage.intervals import apply_fit
from ctuq.io.records import Record
from ctuq.io.text import as_text
from ctuq.models.calibration.scope import Reason, measured_rays
from ctuq.models.prediction import UNCERTAINTIES, std_map
from ctuq.uq.similarity import Reference
from ctuq.uq.stretch import missed


def deliver(
    method: Method, item: Item, record: Record, domain: Domain, no_guarantee: Reason | None
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Values are in the unit of `domain`. In the row, what cannot be known is NaN or None."""
    truth = item.measured.get("truth")
    maps = {"mean": domain.to_unit(record["mean"])}
    ssim = mse = miss_rate = width = body_miss_rate = body_width = score = np.nan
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
        lower, upper = apply_fit(method.fit, record, method.domain)
        maps |= {"lower": domain.to_unit(lower), "upper": domain.to_unit(upper)}
        width = (upper - lower).mean() * domain.span
        # The same two masks as in the study's tables.
        body_width = _mean_within(upper - lower, domain.foreground(record["mean"])) * domain.span
        if truth is not None:
            misses = missed(lower, upper, truth)
            miss_rate, body_miss_rate = misses.mean(), _mean_within(misses, domain.foreground(truth))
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
        "other_measurement": _other_rays(method, item),
        "folder": "",
        **dict(zip(("peak_row", "peak_column", "peak_x_mm", "peak_y_mm"), peak, strict=True)),
        "guaranteed": no_guarantee is None,
        "no_guarantee_reason": str(no_guarantee or ""),
        "body_miss_rate": body_miss_rate,
        "body_width_hu": body_width,
    }


def _mean_within(values: np.ndarray, mask: np.ndarray) -> float:
    return float(values[mask].mean()) if mask.any() else np.nan


def _other_rays(method: Method, item: Item) -> str:
    geometry = item.scanner.geometry
    rays = measured_rays(geometry.beam if geometry.has_rays else None, item.measured["sinogram"])
    return rays.describe() if rays and method.scope and not method.scope.has_rays(rays) else ""
