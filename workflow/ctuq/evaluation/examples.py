"""The few test slices that the figures show. They are chosen from the patients' names, never from results."""

from collections.abc import Mapping, Sequence

import numpy as np

from ctuq.domains.domain import Domain
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.procedures import IntervalFit
from ctuq.models.prediction import UNCERTAINTIES, Prediction, Predictions

COUNT = 3


def example_slices(patients: Sequence[str]) -> list[int]:
    """Cut the sorted patients into three runs, and take the middle slice of the middle patient of each."""
    names, owners = np.unique(np.asarray(patients, str), return_inverse=True)
    count = min(COUNT, len(names))
    owned = [np.flatnonzero(owners == (2 * run + 1) * len(names) // (2 * count)) for run in range(count)]
    return [int(slices[len(slices) // 2]) for slices in owned]


def collect_examples(
    test: Mapping[str, Predictions],
    patients: Sequence[str],
    *,
    domain: Domain,
    eps: float,
    calibrations: Mapping[str, Calibration],
    metal: Mapping[str, Predictions] | None = None,
) -> dict[str, np.ndarray]:
    """Return arrays on the [0, 1] scale, from each method's predictions and each sampler's calibration.

    slice                           (n,)        places among the test slices
    truth, <method>/mean            (n, H, W)

    and of the first of those slices, for each sampler:

    <sampler>/<clean or metal>/<map>  (H, W)    truth, mean, the first member's member_mean and member_std,
                                                and the standard deviations that UNCERTAINTIES names
    <sampler>/interval/<procedure>  (2, H, W)   the ends: `raw`, and each feasible fit of the chosen bound
    """
    chosen = example_slices(patients)
    arrays = {"truth": np.stack([next(iter(test.values()))[index].truth for index in chosen])}
    for method, records in test.items():
        arrays[f"{method}/mean"] = np.stack([records[index].mean for index in chosen])
        first = records[chosen[0]]
        if first.kind != "samples":
            continue
        cases = {"clean": first} | ({"metal": metal[method][chosen[0]]} if metal else {})
        for case, record in cases.items():
            arrays |= {f"{method}/{case}/{name}": image for name, image in _maps(record, eps).items()}
        fits = calibrations[method].fits if method in calibrations else []
        feasible = {fit.procedure: fit for fit in fits if fit.chosen and fit.feasible}
        raw = IntervalFit(limits=fits[0].limits if fits else None)
        for name, fit in {"raw": raw, **feasible}.items():
            arrays[f"{method}/interval/{name}"] = np.stack(fit.interval(first, domain))
    return {"slice": np.array(chosen)} | {key: image.astype(np.float32) for key, image in arrays.items()}


def _maps(record: Prediction, eps: float) -> dict[str, np.ndarray]:
    maps = {"truth": record.truth, "mean": record.mean, "member_mean": record.extras["member_mean"][0]}
    maps["member_std"] = np.sqrt(record.extras["member_variance"][0].astype(np.float64) + eps**2)
    return maps | {kind: record.std(kind) for kind in UNCERTAINTIES}
