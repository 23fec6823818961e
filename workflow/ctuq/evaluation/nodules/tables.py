"""How a method fares inside nodules, and how often it draws one where there is none.

The slices are those of `data.nodule_slices`, and `draws.py` keeps what the tables need of them.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctuq.domains.domain import Domain
from ctuq.layout import ANNOTATED
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.procedures import RAW_QUANTILES, RawInterval
from ctuq.models.calibration.quantities import holds, interval
from ctuq.models.prediction import Prediction, Predictions
from ctuq.models.region_measures import DARK_SHARE, DIAMETER, MEAN, Region
from ctuq.uq.stretch import missed

# Real nodules are grouped by size between these diameters.
_SIZE_CLASSES_MM = (6, 10)
_AVERAGED = {"bias_hu": "mean", "miss_rate": "mean", "mean_hu_coverage": "mean", "mean_hu_width": "median"}
_AVERAGED |= {"diameter_coverage": "mean", "diameter_width_mm": "median"}
_AVERAGED |= {"raw_miss_rate": "mean", "raw_mean_hu_coverage": "mean", "raw_mean_hu_width": "median"}


def nodule_table(
    records: Iterable[Prediction], calibration: Calibration | None, domain: Domain
) -> pd.DataFrame:
    """Return a row for each kind and size of nodule."""
    columns = ["kind", "diameter_mm", "contrast", *_AVERAGED]
    each = pd.DataFrame(
        [row for one in records for row in nodule_rows(one, calibration, domain)], columns=columns
    )
    each = each.astype(dict.fromkeys(columns[1:], float))
    size = each["diameter_mm"].where(
        each["kind"] != ANNOTATED, np.digitize(each["diameter_mm"], _SIZE_CLASSES_MM)
    )
    order = each["kind"].map([*(domain.lesions.kinds if domain.lesions else ()), ANNOTATED].index)
    groups = each.groupby([order.rename("order"), size.rename("size")])
    table = groups.agg({"kind": "first", "diameter_mm": "median", **_AVERAGED})
    table.insert(2, "n", groups.size())
    table.insert(3, "contrast_kept", 1 + table["bias_hu"] / groups["contrast"].mean())
    return table.reset_index(drop=True)


def invention_table(records: Predictions) -> pd.DataFrame:
    """One row: the invented nodules a slice, over the slices that show the organ."""
    counts = pd.DataFrame([record.extras["invented"] for record in records], columns=["in_mean", "in_sample"])
    return pd.DataFrame([{"slices": counts["in_mean"].count(), **counts.mean()}])


def quantity_table(
    clean: Predictions,
    with_nodules: Predictions,
    patients: Sequence[str],
    calibration: Calibration,
    domain: Domain,
) -> pd.DataFrame:
    """Return a row for each quantity. Coverage is averaged within a patient first, as in the guarantee."""
    dark, rows = domain.lesions.dark_name if domain.lesions else "", []
    for name, title in {MEAN: "mean_hu", DIAMETER: "diameter_mm", DARK_SHARE: dark}.items():
        measures, units = [], []
        for record in clean if name == DARK_SHARE else with_nodules:
            measures.append(record.extras[f"measured_{name}"])
            units.append(
                record.extras["pixel_mm"] if name == DIAMETER else domain.span if name == MEAN else 1
            )
        stacked, figures = np.stack(measures), {}
        for prefix, lam in {"": calibration.quantity_lambda(name), "raw_": None}.items():
            lower, upper = interval(name, stacked, lam)
            owners = np.repeat(patients, stacked.shape[1])
            figures[f"{prefix}coverage"] = (
                pd.Series(holds(name, stacked, lam).ravel()).groupby(owners).mean().mean()
            )
            figures[f"{prefix}width"] = pd.Series(
                ((upper - lower) * np.array(units)[:, None]).ravel()
            ).median()
        count = int(np.isfinite(stacked[..., 0]).sum())
        rows.append({"quantity": title, **calibration.quantities[name].to_json(), "n": count} | figures)
    return pd.DataFrame(rows).astype({"lambda": float})


def nodule_rows(
    record: Prediction, calibration: Calibration | None, domain: Domain
) -> Iterator[dict[str, Any]]:
    truth, raw, fit = (
        record.truth,
        RawInterval(record, domain),
        calibration.usable_fit if calibration else None,
    )
    fits = {"raw_miss_rate": RAW_QUANTILES if record.kind != "image" else None, "miss_rate": fit}
    misses = {name: missed(*raw.stretched(one), truth) for name, one in fits.items() if one}
    for index, (kind, diameter_mm) in enumerate(
        zip(record.extras["kinds"], record.extras["diameters_mm"], strict=True)
    ):
        if not (mask := record.extras["labels"] == index + 1).any():
            continue
        mean, diameter = (record.extras[f"measured_{name}"][index] for name in (MEAN, DIAMETER))
        row = {"kind": str(kind), "diameter_mm": diameter_mm, "bias_hu": (mean[0] - mean[-1]) * domain.span}
        row["contrast"] = (mean[-1] - Region(mask).surroundings(truth[None])[0]) * domain.span
        for prefix, lam in {
            "": calibration.quantity_lambda(MEAN) if calibration else None,
            "raw_": None,
        }.items():
            row[f"{prefix}mean_hu_coverage"] = holds(MEAN, mean, lam)
            row[f"{prefix}mean_hu_width"] = np.ptp(interval(MEAN, mean, lam)) * domain.span
        lam = calibration.quantity_lambda(DIAMETER) if calibration else None
        row["diameter_coverage"] = holds(DIAMETER, diameter, lam)
        row["diameter_width_mm"] = np.ptp(interval(DIAMETER, diameter, lam)) * record.extras["pixel_mm"]
        yield row | {name: where[mask].mean() for name, where in misses.items()}
