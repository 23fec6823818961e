"""The nodules that the figures show. They are chosen by their place in the set, never by their results."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ctuq.domains.domain import Domain
from ctuq.layout import ANNOTATED
from ctuq.models.calibration.procedures import RAW_QUANTILES, IntervalFit
from ctuq.models.prediction import Predictions
from ctuq.models.region_measures import labels_in

_REAL_SHOWN = 2
# A close-up spans this much, or twice the nodule, and at least so many pixels.
_SIDE_MM, _LEAST_PIXELS = 28, 7


def collect_close_ups(
    records: Mapping[str, Predictions], fits: Mapping[str, IntervalFit | None], domain: Domain
) -> dict[str, Any]:
    """`kinds` and `diameters_mm` of the nodules shown, and square patches on the [0, 1] scale for the k-th:

    k/truth, k/mask, k/<method>/mean, and for a sampler k/<method>/samples and k/<method>/interval, two each.
    The interval is the delivered one, or the raw one if the sampler has no fit.
    """
    slices = next(iter(records.values()))
    chosen = _choose(slices)
    arrays: dict[str, Any] = {}
    for number, (index, label, _, diameter_mm) in enumerate(chosen):
        shown = slices[index]
        mask, size = shown.extras["labels"] == label, len(shown.truth)
        side = int(np.clip(max(_SIDE_MM, 2 * diameter_mm) / shown.extras["pixel_mm"], _LEAST_PIXELS, size))
        corner = (np.argwhere(mask).mean(0) - (side - 1) / 2).round().clip(0, size - side).astype(int)
        maps = {"truth": shown.truth, "mask": mask}
        for method, own in records.items():
            maps[f"{method}/mean"] = (record := own[index]).mean
            if record.kind == "samples":
                maps[f"{method}/samples"] = record.extras["shown_samples"]
                maps[f"{method}/interval"] = np.stack(
                    (fits[method] or RAW_QUANTILES).interval(record, domain)
                )
        box = [slice(start, start + side) for start in corner]
        arrays |= {f"{number}/{name}": image[..., *box] for name, image in maps.items()}
    facts = {"kinds": np.array([one[2] for one in chosen], str), "diameters_mm": [one[3] for one in chosen]}
    return arrays | facts


def _choose(slices: Predictions) -> list[tuple[int, int, str, float]]:
    """The slice, label, kind and diameter of one inserted nodule of each sort, and of the first real ones."""
    sorts: dict[int, list[tuple[int, int, str, float]]] = {}
    real: list[tuple[int, int, str, float]] = []
    for index, record in enumerate(slices):
        for label in labels_in(record):
            nodule = (
                index,
                label,
                str(record.extras["kinds"][label - 1]),
                float(record.extras["diameters_mm"][label - 1]),
            )
            (real if nodule[2] == ANNOTATED else sorts.setdefault(label, [])).append(nodule)
    # Each sort from another part of the set, so that several patients are seen.
    inserted = [own[len(own) * k // len(sorts)] for k, (_, own) in enumerate(sorted(sorts.items()))]
    return inserted + real[:_REAL_SHOWN]
