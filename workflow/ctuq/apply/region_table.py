"""regions.csv: what is measured in a mask's regions, with intervals and what those promise."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctuq.apply.loaded_method import Method
from ctuq.evaluation.procedures import lesion_zone
from ctuq.evaluation.promise import under_bound
from ctuq.evaluation.quantities import QUANTITIES, interval, lambda_of
from ctuq.evaluation.region_measures import DARK_SHARE, DIAMETER, MEAN, Region, labels_in
from ctuq.io.records import Record

_COLUMNS = ["region", "quantity", "estimate", "lower", "upper", "truth", "slices", "patient", "series"]
_NONE = "No promise: {}."
# A region that differs from its surroundings by less than this share of the range has no edge to measure.
_LEAST_CONTRAST = 0.02
# A region counts as a lesion if its diameter is within this factor of those that were inserted.
_SIZE_FACTOR = 1.5


class _Section(NamedTuple):
    """A region in one slice. `void` is why no promise holds for that slice, or ""."""

    pixels: int
    pixel_mm: float | None
    measures: Mapping[str, np.ndarray]
    void: str
    contrast: float = 0.0
    where_lesions_grow: bool = False


class RegionTable:
    """Collects slices, and then gives a row for each quantity of each region of each series."""

    def __init__(self, method: Method) -> None:
        self._method, self._domain = method, method.domain
        self._regions: dict[tuple[str, str, int], list[_Section]] = defaultdict(list)
        self._organs: dict[tuple[str, str], list[_Section]] = defaultdict(list)

    def add(self, record: Record, row: Mapping[str, Any], pixel_mm: float | None) -> None:
        """`record` was predicted with `labels`, and `row` is the slice's in the summary."""
        series, void, mean = (row["patient"], row["series"]), self._void(row), record["mean"]
        if pixels := int(record["organ_pixels"]):
            measures = {DARK_SHARE: record[f"measured_{DARK_SHARE}"][0]}
            self._organs[series].append(_Section(pixels, pixel_mm, measures, void))
        if not (labels := labels_in(record)):
            return
        zone = lesion_zone(mean, self._domain)
        for index, label in enumerate(labels):
            mask = record["labels"] == label
            measures = {name: record[f"measured_{name}"][index] for name in (MEAN, DIAMETER)}
            facts = float(Region(mask).contrast(mean[None])[0]), bool(zone[mask].mean() > 0.5)
            self._regions[*series, label].append(_Section(int(mask.sum()), pixel_mm, measures, void, *facts))

    def table(self) -> pd.DataFrame:
        rows = [
            (str(label), *quantity, patient, series)
            for (patient, series, label), sections in sorted(self._regions.items())
            for quantity in (self._mean(sections), *self._sizes(sections))
        ]
        if lesions := self._domain.lesions:
            for series, sections in self._organs.items():
                values = self._averaged(DARK_SHARE, sections)
                promise = self._promise(DARK_SHARE, sections, f"a {self._domain.subject}'s slices")
                rows.append((lesions.organ_name, lesions.dark_name, *values, len(sections), promise, *series))
        table = pd.DataFrame(rows, columns=[*_COLUMNS[:-2], "promise", *_COLUMNS[-2:]])
        return table[[*_COLUMNS, "promise"]]

    def _mean(self, sections: Sequence[_Section]) -> tuple[Any, ...]:
        values = self._domain.to_unit(self._averaged(MEAN, sections))
        name = self._domain.vocabulary.column("mean_hu")
        return name, *values, len(sections), self._lesion_promise(MEAN, sections)

    def _sizes(self, sections: Sequence[_Section]) -> Iterator[tuple[Any, ...]]:
        """In the slice where the mask is largest, as a reader measures."""
        largest = max(sections, key=lambda one: one.pixels)
        diameters, promise = self._averaged(DIAMETER, [largest]), self._lesion_promise(DIAMETER, [largest])
        if abs(largest.contrast) < _LEAST_CONTRAST:
            diameters = np.array([*[_diameter(largest.pixels)] * 3, np.nan])
            promise = _NONE.format("the region does not stand out, so this is the size of the mask itself")
        if largest.pixel_mm is None:
            diameters = np.full_like(diameters, np.nan)
            promise = _NONE.format("the sinograms state no pixel_mm, so there is no size in mm")
        diameters = diameters * (largest.pixel_mm or 1)
        yield "area_mm2", *(np.pi / 4 * diameters**2), 1, promise
        yield "diameter_mm", *diameters, 1, promise

    def _averaged(self, name: str, sections: Sequence[_Section]) -> np.ndarray:
        """The estimate, the ends and the truth, each averaged over the pixels of all slices.

        Slices are sampled apart although their errors go together, so pooling their draws would be too sure.
        """
        measures = np.stack([one.measures[name] for one in sections])
        values = [
            measures[:, 0],
            *interval(name, measures, lambda_of(self._method.fitted, name)),
            measures[:, -1],
        ]
        return np.average(values, axis=1, weights=[one.pixels for one in sections])

    def _lesion_promise(self, name: str, sections: Sequence[_Section]) -> str:
        settings, one = self._method.study.settings, sections[0]
        least, most = min(settings.nodules.diameters_mm), max(settings.nodules.diameters_mm)
        like = f"lung nodules like the inserted ones, of {least:g} to {most:g} mm"
        diameter_mm = _diameter(one.pixels) * (one.pixel_mm or settings.nominal_pixel_mm)
        sized = least / _SIZE_FACTOR <= diameter_mm <= most * _SIZE_FACTOR
        alike = sized and one.where_lesions_grow and one.contrast > -_LEAST_CONTRAST
        unlike = "" if alike else f"the interval was calibrated on {like}, and this region is none"
        return self._promise(name, sections, like, unlike)

    def _promise(self, name: str, sections: Sequence[_Section], among: str, unlike: str = "") -> str:
        fitted = self._method.fitted
        status = fitted.get(QUANTITIES, {}).get(name, {}).get("status")
        raw = "the interval is the samples' own, since"
        reasons = [
            *(one.void for one in sections),
            f"{raw} the study inserted no nodules to calibrate it on" * (status is None),
            f"{raw} its calibration is {status}" * (status != "ok"),
            "each end is the average of those of several slices" * (len(sections) > 1),
            unlike,
        ]
        if reason := next(filter(None, reasons), ""):
            return self._domain.vocabulary.prose(_NONE.format(reason))
        whose = "generated phantoms" if self._method.study.calibrated_on_phantoms else "patients"
        limit = f"the interval misses the truth in at most {100 * fitted['epsilon']:g}% of {among}"
        return under_bound(
            fitted | fitted[QUANTITIES][name], f"{limit}, on average over {whose} like the calibration set's."
        )

    def _void(self, row: Mapping[str, Any]) -> str:
        if not self._method.spec.samples:
            return f"{self._method.name} gives no samples, and so no interval for a region"
        if not row["guaranteed"]:
            return row["no_guarantee_reason"].partition(": ")[2]
        return "a slice is flagged for review" if row["flagged"] else ""


def _diameter(pixels: int) -> float:
    return 2 * (pixels / np.pi) ** 0.5
