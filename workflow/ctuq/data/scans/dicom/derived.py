"""A map as a derived DICOM series: in a study of its own, and tied to the images that it was made from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, uid

from ctuq.data.scans.dicom.ct_image import MAP_NOTE, ct_image, decimals, derive_uid
from ctuq.data.scans.frames import Slice

# Numbers without leading zeros, under the root 1 or 2. 2.999 is kept for examples.
_UID = re.compile(r"(?!2\.999)[12](\.(0|[1-9][0-9]*))+")
_LONG_STRING_BYTES, _LONG_TEXT_BYTES = 64, 10_240


@dataclass
class DerivedSeries:
    """The headers of one series. The arguments are those of `dicom_writer`."""

    number: int
    started: datetime | None
    window: tuple[float, float] | None
    step: float
    unit: str
    _uid: str = field(default_factory=lambda: uid.generate_uid(prefix=None))
    _first: Slice | None = None
    _positions_mm: list[float] = field(default_factory=list)

    def add(self, place: Slice, values: np.ndarray, comment: str) -> Dataset:
        """Return the next image of the series."""
        first = self._first = self._first or place
        # A volume has no UIDs. All its maps must get the same ones, and another file of the same name others.
        volume = (first.patient, first.series, repr([*map(float, first.origin), float(first.pixel_mm)]))
        source_study = (first.patient, first.study_uid) if first.study_uid else volume
        reference = first.frame_of_reference_uid
        if not _is_valid(reference):
            reference = derive_uid("frame of reference", *([reference] if reference else volume))
        # The nearest perpendicular unit vectors, which rounded headers miss a little.
        left, _, right = np.linalg.svd(place.direction, full_matrices=False)
        image = ct_image(
            values,
            origin=place.origin,
            direction=left @ right,
            pixel_mm=place.pixel_mm,
            patient=_fitted(place.patient, _LONG_STRING_BYTES),
            study_uid=derive_uid("maps", str(self.started), *source_study),
            frame_of_reference_uid=reference,
            series_uid=self._uid,
            number=len(self._positions_mm) + 1,
            step=self.step,
            unit=self.unit,
        )
        self._positions_mm.append(float(place.origin @ np.cross(*first.direction)))
        image.StudyID, image.StudyDescription, image.SeriesNumber = "ctuq", "ctuq maps", self.number
        image.DerivationDescription = MAP_NOTE
        if self.started:
            image.StudyDate, image.StudyTime = f"{self.started:%Y%m%d}", f"{self.started:%H%M%S}"
        if self.window:
            image.WindowCenter, image.WindowWidth = (f"{value:g}" for value in self.window)
        if place.thickness_mm:
            image.SliceThickness = decimals([place.thickness_mm])
        if comment:
            image.ImageComments = _fitted(comment, _LONG_TEXT_BYTES)
        _refer_to_source(image, place)
        return image

    def finish(self, files: Sequence[Path], description: str) -> None:
        """Add what only the whole series tells. A slice of unknown thickness gets the series' spacing."""
        steps_mm = np.diff(np.unique(self._positions_mm))
        for file in files:
            image = dcmread(file)
            image.SeriesDescription = _fitted(description, _LONG_STRING_BYTES)
            if not image.SliceThickness and len(steps_mm):
                image.SliceThickness = decimals([float(np.median(steps_mm))])
            image.save_as(file)


def _refer_to_source(image: Dataset, place: Slice) -> None:
    """Name the source image, and its series and study, as far as their UIDs are valid."""
    source = place.source
    if not (source and _is_valid(source.class_uid) and _is_valid(source.instance_uid)):
        return
    instance = {"ReferencedSOPClassUID": source.class_uid, "ReferencedSOPInstanceUID": source.instance_uid}
    frame = {"ReferencedFrameNumber": source.frame} if source.frame else {}
    purpose = _sequence(
        CodeValue="121322",
        CodingSchemeDesignator="DCM",
        CodeMeaning="Source image for image processing operation",
    )
    image.SourceImageSequence = _sequence(**instance, **frame, PurposeOfReferenceCodeSequence=purpose)
    if _is_valid(place.study_uid) and _is_valid(source.series_uid):
        series = _sequence(
            SeriesInstanceUID=source.series_uid, ReferencedInstanceSequence=_sequence(**instance)
        )
        image.StudiesContainingOtherReferencedInstancesSequence = _sequence(
            StudyInstanceUID=place.study_uid, ReferencedSeriesSequence=series
        )


def _sequence(**attributes: object) -> list[Dataset]:
    """Return a sequence of one item."""
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return [item]


def _is_valid(given: str) -> bool:
    return bool(_UID.fullmatch(given)) and len(given) <= 64


def _fitted(text: str, most_bytes: int) -> str:
    """Return `text` in printable characters but the backslash. A digest keeps cut texts distinct."""
    text = "".join(letter if letter.isprintable() and letter != "\\" else "_" for letter in text)
    if len(text.encode()) <= most_bytes:
        return text
    return f"{text.encode()[: most_bytes - 13].decode(errors='ignore')}-{derive_uid(text)[-12:]}"
