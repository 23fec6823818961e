"""The `Conditions` of each slice of a user's input, which decide whether a calibration covers it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ctuq.api.loaded_method import Method
from ctuq.data.inputs import Inputs, Item
from ctuq.data.phantoms import is_phantom
from ctuq.data.scans.frames import Slice
from ctuq.data.scans.slices import read_slices
from ctuq.models.calibration.scope import Conditions, measured_rays
from ctuq.physics.scan_settings import stated_noise


class InputConditions:
    """Call it with one of the items of `inputs`, as `method` takes them."""

    def __init__(self, method: Method, inputs: Inputs) -> None:
        self._method, self._inputs = method, inputs
        self._shows_organ = cache(self._series_shows_organ)

    def __call__(self, item: Item) -> Conditions:
        settings, geometry, place = self._method.study.settings, item.scanner.geometry, item.place
        beam, sinogram = geometry.beam if geometry.has_rays else None, item.measured["sinogram"]
        shows_organ = self._shows_organ(place.patient, place.series)
        if sinograms := self._inputs.sinograms.get(item.file):
            found = sinograms.found
            pixel_mm = place.pixel_mm if found.pixel_mm or found.bin_mm or found.field_mm else None
            conditions = Conditions.of_sinogram(sinogram, beam, pixel_mm, shows_organ, self._method.domain)
            return replace(conditions, overhangs=item.frame in sinograms.overhanging)
        snr_db, photons = stated_noise(dict(settings.scan))
        return Conditions(
            measured=False,
            rays=measured_rays(beam, sinogram),
            snr_db=snr_db,
            photons=photons,
            size=geometry.size,
            pixel_mm=place.pixel_mm,
            shows_organ=shows_organ,
            generated=is_phantom(place.patient, place.series),
        )

    def _series_shows_organ(self, patient: str, series: str) -> bool:
        domain = self._method.domain
        slices = self._slices(patient, series) if domain.lesions else ()
        return any(domain.shows_organ(one.image, one.pixel_mm) for one in slices)

    def _slices(self, patient: str, series: str) -> Iterator[Slice]:
        """Yield the slices of a scan. The series of sinograms is their file, which gives its FBPs."""
        method, inputs = self._method, self._inputs
        if sinograms := inputs.sinograms.get(series):
            own = {frame: patient for frame, one in inputs.patients[series].items() if one.name == patient}
            nominal_mm = method.study.settings.nominal_pixel_mm
            for _, place, _, _ in sinograms.only(own).read(series, own):
                yield place if sinograms.has_spacing else replace(place, pixel_mm=nominal_mm)
            return
        rows = inputs.scans[(inputs.scans["patient"] == patient) & (inputs.scans["series"] == series)]
        # From the middle on, where a chest scan shows lung at once.
        rows = rows.iloc[np.roll(np.arange(len(rows)), -(len(rows) // 2))]
        yield from read_slices(inputs.root, rows, method.scanner.geometry.size, method.domain)
