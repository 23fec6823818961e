"""The few test slices that the figures show. They are chosen from the patients' names, never from results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ctuq.domains.domain import Domain
from ctuq.evaluation.coverage.intervals import apply_fit
from ctuq.models.calibration.procedures import RAW_QUANTILES
from ctuq.models.prediction import UNCERTAINTIES, Record, Records, std_map

COUNT = 3


def example_slices(patients: Sequence[str]) -> list[int]:
    """Cut the sorted patients into three runs, and take the middle slice of the middle patient of each."""
    names, owners = np.unique(np.asarray(patients, str), return_inverse=True)
    count = min(COUNT, len(names))
    owned = [np.flatnonzero(owners == (2 * run + 1) * len(names) // (2 * count)) for run in range(count)]
    return [int(slices[len(slices) // 2]) for slices in owned]


def collect_examples(
    test: Mapping[str, Records],
    patients: Sequence[str],
    *,
    domain: Domain,
    eps: float,
    fitted: Mapping[str, Mapping[str, Any]],
    metal: Mapping[str, Records] | None = None,
) -> dict[str, np.ndarray]:
    """Arrays on the [0, 1] scale, from each method's records and each sampler's `intervals.calibrate`.

    slice                           (n,)        places among the test slices
    truth, <method>/mean            (n, H, W)

    and of the first of those slices, for each sampler:

    <sampler>/<clean or metal>/<map>  (H, W)    truth, mean, the first member's member_mean and member_std,
                                                and the standard deviations that UNCERTAINTIES names
    <sampler>/interval/<procedure>  (2, H, W)   the ends: `raw`, and each feasible fit of the chosen bound
    """
    chosen = example_slices(patients)
    arrays = {"truth": np.stack([next(iter(test.values()))[index]["truth"] for index in chosen])}
    for method, records in test.items():
        arrays[f"{method}/mean"] = np.stack([records[index]["mean"] for index in chosen])
        first = records[chosen[0]]
        if "aleatoric" not in first:
            continue
        cases = {"clean": first} | ({"metal": metal[method][chosen[0]]} if metal else {})
        for case, record in cases.items():
            arrays |= {f"{method}/{case}/{name}": image for name, image in _maps(record, eps).items()}
        fits = [fit for fit in fitted.get(method, {}).get("rules", []) if fit["chosen"]]
        feasible = {fit["procedure"]: fit for fit in fits if fit["status"] == "ok"}
        raw = {**RAW_QUANTILES, "limits": fits[0]["limits"] if fits else None}
        for name, fit in {"raw": raw, **feasible}.items():
            arrays[f"{method}/interval/{name}"] = np.stack(apply_fit(fit, first, domain))
    return {"slice": np.array(chosen)} | {key: image.astype(np.float32) for key, image in arrays.items()}


def _maps(record: Record, eps: float) -> dict[str, np.ndarray]:
    maps = {"truth": record["truth"], "mean": record["mean"], "member_mean": record["member_mean"][0]}
    maps["member_std"] = np.sqrt(record["member_variance"][0].astype(np.float64) + eps**2)
    return maps | {kind: std_map(record, kind) for kind in UNCERTAINTIES}
