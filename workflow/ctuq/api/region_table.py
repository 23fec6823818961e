"""regions.csv: what is measured in a mask's regions, with intervals and what those promise."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctuq.api.loaded_method import Method
from ctuq.data.masks.regions import Part
from ctuq.domains.domain import Domain
from ctuq.evaluation.coverage.shifts import smoothed_spread
from ctuq.io.records import Record
from ctuq.models.calibration.guarantee import under_bound
from ctuq.models.calibration.procedures import lesion_zone
from ctuq.models.calibration.quantities import QUANTITIES, interval, lambda_of
from ctuq.models.prediction import uncertainties_of
from ctuq.models.region_measures import DARK_SHARE, DIAMETER, MEAN, Region, labels_in

_COLUMNS = ["region", "quantity", "estimate", "lower", "upper", "truth", "slices", "patient", "series"]
_COLUMNS += ["guaranteed", "promise"]
_AREA, _DIAMETER = "area_mm2", "diameter_mm"
# A region that differs from its surroundings by less than this share of the range has no edge to measure.
_LEAST_CONTRAST = 0.02
# A region counts as a lesion if its diameter is within this factor of those that were inserted.
_SIZE_FACTOR = 1.5


class _Section(NamedTuple):
    """A region in one slice.

    `void` is why no guarantee holds for that slice, or "". `flagged` is of the region's own place. The
    contrasts are those in the mean and in the truth, where NaN stands for no truth.
    """

    pixels: int
    pixel_mm: float | None
    measures: Mapping[str, np.ndarray]
    void: str
    flagged: bool
    contrast: float = 0.0
    true_contrast: float = np.nan
    where_lesions_grow: bool = False

    @property
    def detected(self) -> bool:
        """Whether the reconstruction shows it: with an edge, and not as the opposite of what is there."""
        inverted = abs(self.true_contrast) >= _LEAST_CONTRAST and self.contrast * self.true_contrast < 0
        return abs(self.contrast) >= _LEAST_CONTRAST and not inverted and self.measures[DIAMETER][0] > 0


class _Promise(NamedTuple):
    guaranteed: bool
    text: str


class _Quantity(NamedTuple):
    """`values` are the estimate, the ends of its interval and the truth."""

    name: str
    values: np.ndarray
    slices: int
    promise: _Promise


class RegionTable:
    """Collects slices, and then gives a row for each quantity of each region of each series.

    The regions that are `too_small` for the grid get rows without values, in the one series that there is.
    """

    def __init__(self, method: Method, domain: Domain, too_small: Sequence[Part] = ()) -> None:
        self._method, self._domain, self._too_small = method, domain, too_small
        self._regions: dict[tuple[str, str, Part], list[_Section]] = defaultdict(list)
        self._organs: dict[tuple[str, str], list[_Section]] = defaultdict(list)

    def add(
        self, record: Record, row: Mapping[str, Any], pixel_mm: float | None, parts: Mapping[int, Part]
    ) -> None:
        """`record` was predicted with `labels`, which stand for `parts`. `row` is its row in the summary."""
        series, void, mean = (row["patient"], row["series"]), self._void(row), record["mean"]
        self._regions |= {(*series, part): [] for part in self._too_small}
        spread = smoothed_spread(record, uncertainties_of(record)[0]) if row["flagged"] else None

        def flagged(region: Region) -> bool:
            return spread is not None and bool(region.peak(spread[None])[0] > row["threshold"])

        if (pixels := int(record["organ_pixels"])) and (lesions := self._domain.lesions):
            measures = {DARK_SHARE: record[f"measured_{DARK_SHARE}"][0]}
            at_organ = spread is not None and flagged(Region(lesions.organ(mean)))
            self._organs[series].append(_Section(pixels, pixel_mm, measures, void, at_organ))
        if not (labels := labels_in(record)):
            return
        zone = lesion_zone(mean, self._domain)
        images = np.stack([mean, record.get("truth", np.full_like(mean, np.nan))])
        for index, label in enumerate(labels):
            region = Region(mask := record["labels"] == label)
            measures = {name: record[f"measured_{name}"][index] for name in (MEAN, DIAMETER)}
            contrast, true_contrast = region.contrast(images)
            facts = flagged(region), contrast, true_contrast, bool(zone[mask].mean() > 0.5)
            self._regions[*series, parts[label]].append(
                _Section(int(mask.sum()), pixel_mm, measures, void, *facts)
            )

    def table(self) -> pd.DataFrame:
        quantities = [
            (part.name, quantity, (patient, series))
            for (patient, series, part), sections in sorted(self._regions.items())
            for quantity in self._quantities(sections)
        ]
        if lesions := self._domain.lesions:
            for owner, sections in self._organs.items():
                promise = self._promise(DARK_SHARE, sections, f"a {self._domain.subject}'s slices")
                dark = _Quantity(
                    lesions.dark_name, self._averaged(DARK_SHARE, sections), len(sections), promise
                )
                quantities.append((lesions.organ_name, dark, owner))
        rows = [
            (region, one.name, *one.values, one.slices, *owner, *one.promise)
            for region, one, owner in quantities
        ]
        return pd.DataFrame(rows, columns=_COLUMNS)

    def _quantities(self, sections: Sequence[_Section]) -> list[_Quantity]:
        name = self._domain.vocabulary.column("mean_hu")
        if not sections:
            promise = self._withheld("the region is too small for the grid, and gets no pixel of it")
            return [_Quantity(one, np.full(4, np.nan), 0, promise) for one in (name, _AREA, _DIAMETER)]
        means = self._domain.to_unit(self._averaged(MEAN, sections))
        diameters_mm, promise = self._diameters_mm(sections)
        return [
            _Quantity(name, means, len(sections), self._lesion_promise(MEAN, sections)),
            _Quantity(_AREA, np.pi / 4 * diameters_mm**2, 1, promise),
            _Quantity(_DIAMETER, diameters_mm, 1, promise),
        ]

    def _diameters_mm(self, sections: Sequence[_Section]) -> tuple[np.ndarray, _Promise]:
        """Measure in the slice where the mask is largest, as a reader does."""
        largest = max(sections, key=lambda one: one.pixels)
        diameters_mm = self._averaged(DIAMETER, [largest]) * (largest.pixel_mm or np.nan)
        if abs(largest.true_contrast) < _LEAST_CONTRAST:
            diameters_mm[-1] = np.nan
        if not largest.detected:
            diameters_mm[:-1] = np.nan
            return diameters_mm, self._withheld(
                "not detected, since the region does not stand out in the reconstruction"
            )
        if largest.pixel_mm is None:
            return diameters_mm, self._withheld("the sinograms state no pixel_mm, so there is no size in mm")
        return diameters_mm, self._lesion_promise(DIAMETER, sections)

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

    def _lesion_promise(self, name: str, sections: Sequence[_Section]) -> _Promise:
        settings, one = self._method.study.settings, sections[0]
        least, most = min(settings.nodules.diameters_mm), max(settings.nodules.diameters_mm)
        like = f"lung nodules like the inserted ones, of {least:g} to {most:g} mm"
        diameter_mm = _diameter(one.pixels) * (one.pixel_mm or settings.nominal_pixel_mm)
        sized = least / _SIZE_FACTOR <= diameter_mm <= most * _SIZE_FACTOR
        alike = sized and one.where_lesions_grow and one.contrast > -_LEAST_CONTRAST
        unlike = "" if alike else f"the interval was calibrated on {like}, and this region is none"
        return self._promise(name, sections, like, unlike)

    def _promise(self, name: str, sections: Sequence[_Section], among: str, unlike: str = "") -> _Promise:
        if reason := next(self._objections(name, sections), unlike):
            return self._withheld(reason)
        fitted = self._method.fitted
        whose = "generated phantoms" if self._method.study.calibrated_on_phantoms else "patients"
        limit = f"the interval misses the truth in at most {100 * fitted['epsilon']:g}% of {among}"
        limit += f", on average over {whose} like the calibration set's."
        return _Promise(True, under_bound(fitted | fitted[QUANTITIES][name], limit))

    def _objections(self, name: str, sections: Sequence[_Section]) -> Iterator[str]:
        """Yield what stands against a guarantee for the quantity `name`, the gravest first."""
        yield from (one.void for one in sections if one.void)
        if any(one.flagged for one in sections):
            yield "a slice is flagged for review at this region"
        status = self._method.fitted.get(QUANTITIES, {}).get(name, {}).get("status")
        if status is None:
            yield "the interval is the samples' own, since the study inserted no nodules to calibrate it on"
        elif status != "ok":
            yield f"the interval is the samples' own, since its calibration is {status}"
        if len(sections) > 1:
            yield "the region spans several slices, and the interval was calibrated on single ones"

    def _withheld(self, reason: str) -> _Promise:
        return _Promise(False, self._domain.vocabulary.prose(f"No promise: {reason}."))

    def _void(self, row: Mapping[str, Any]) -> str:
        """Return why no region of this slice has a guarantee, or ""."""
        if not self._method.spec.samples:
            return f"{self._method.name} gives no samples, and so no interval for a region"
        return row["no_guarantee_reason"].partition(": ")[2]


def _diameter(pixels: int) -> float:
    return 2 * (pixels / np.pi) ** 0.5
