"""The test slices and nodules that the figures show. They are chosen by their place, never by results."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctuq.domains.domain import Domain
from ctuq.layout import ANNOTATED
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.procedures import RAW_QUANTILES, IntervalFit
from ctuq.models.prediction import UNCERTAINTIES, Prediction, Predictions
from ctuq.models.region_measures import labels_in

_SLICES_SHOWN, _REAL_NODULES_SHOWN = 3, 2
# A close-up spans this much, or twice the nodule, and at least so many pixels.
_SIDE_MM, _LEAST_PIXELS = 28, 7


class _Nodule(NamedTuple):
    slice: int
    label: int
    kind: str
    diameter_mm: float


def example_slices(patients: Sequence[str]) -> list[int]:
    """Cut the sorted patients into three runs, and take the middle slice of the middle patient of each."""
    names, owners = np.unique(np.asarray(patients, str), return_inverse=True)
    count = min(_SLICES_SHOWN, len(names))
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
) -> dict[str, Any]:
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
    for method, predictions in test.items():
        arrays[f"{method}/mean"] = np.stack([predictions[index].mean for index in chosen])
        if (first := predictions[chosen[0]]).kind != "samples":
            continue
        cases = {"clean": first} | ({"metal": metal[method][chosen[0]]} if metal else {})
        for case, prediction in cases.items():
            arrays |= {f"{method}/{case}/{name}": image for name, image in _maps(prediction, eps).items()}
        fits = calibrations[method].fits if method in calibrations else []
        feasible = {fit.procedure: fit for fit in fits if fit.chosen and fit.feasible}
        raw = IntervalFit(limits=fits[0].limits if fits else None)
        for name, fit in {"raw": raw, **feasible}.items():
            arrays[f"{method}/interval/{name}"] = np.stack(fit.interval(first, domain))
    return {"slice": np.array(chosen)} | {key: image.astype(np.float32) for key, image in arrays.items()}


def _maps(prediction: Prediction, eps: float) -> dict[str, np.ndarray]:
    maps = {"truth": prediction.truth, "mean": prediction.mean}
    maps["member_mean"] = prediction.extras["member_mean"][0]
    maps["member_std"] = np.sqrt(prediction.extras["member_variance"][0].astype(np.float64) + eps**2)
    return maps | {kind: prediction.std(kind) for kind in UNCERTAINTIES}


def collect_close_ups(
    with_nodules: Mapping[str, Predictions], calibrations: Mapping[str, Calibration], domain: Domain
) -> dict[str, Any]:
    """Return the `kinds` and `diameters_mm` of some nodules, and square patches around the k-th of them:

    k/truth, k/mask, k/<method>/mean, and for a sampler k/<method>/samples and k/<method>/interval, two each.
    Values are on the [0, 1] scale. The interval is the calibrated one, or the raw one if that is infeasible.
    """
    slices = next(iter(with_nodules.values()))
    chosen = _example_nodules(slices)
    arrays: dict[str, Any] = {"kinds": np.array([nodule.kind for nodule in chosen], str)}
    arrays["diameters_mm"] = [nodule.diameter_mm for nodule in chosen]
    for number, (index, label, _, diameter_mm) in enumerate(chosen):
        shown = slices[index]
        mask, size = shown.extras["labels"] == label, len(shown.truth)
        side = int(np.clip(max(_SIDE_MM, 2 * diameter_mm) / shown.extras["pixel_mm"], _LEAST_PIXELS, size))
        corner = (np.argwhere(mask).mean(0) - (side - 1) / 2).round().clip(0, size - side).astype(int)
        maps = {"truth": shown.truth, "mask": mask}
        for method, predictions in with_nodules.items():
            maps[f"{method}/mean"] = (prediction := predictions[index]).mean
            if prediction.kind == "samples":
                fit = calibrations[method].usable_fit or RAW_QUANTILES
                maps[f"{method}/samples"] = prediction.extras["shown_samples"]
                maps[f"{method}/interval"] = np.stack(fit.interval(prediction, domain))
        box = [slice(start, start + side) for start in corner]
        arrays |= {f"{number}/{name}": image[..., *box] for name, image in maps.items()}
    return arrays


def _example_nodules(slices: Predictions) -> list[_Nodule]:
    """Choose one inserted nodule of each kind and size, and the first real ones."""
    sorts: dict[int, list[_Nodule]] = {}
    real: list[_Nodule] = []
    for index, prediction in enumerate(slices):
        for label in labels_in(prediction):
            kind, diameter_mm = (prediction.extras[name][label - 1] for name in ("kinds", "diameters_mm"))
            alike = real if kind == ANNOTATED else sorts.setdefault(label, [])
            alike.append(_Nodule(index, label, str(kind), float(diameter_mm)))
    # Each sort comes from another part of the set, so that several patients are seen.
    inserted = [own[len(own) * k // len(sorts)] for k, (_, own) in enumerate(sorted(sorts.items()))]
    return inserted + real[:_REAL_NODULES_SHOWN]
