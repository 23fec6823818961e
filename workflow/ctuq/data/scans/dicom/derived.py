"""A map as a derived DICOM series: in a study of its own, and tied to the images that it was made from."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
from pydicom import Dataset, uid

from ctuq.data.scans.dicom.ct_image import MAP_NOTE, ct_image, decimals, derive_uid
from ctuq.data.scans.frames import Plane, Slice

# Numbers without leading zeros, under the root 1 or 2. 2.999 is kept for examples.
_UID = re.compile(r"(?!2\.999)[12](\.(0|[1-9][0-9]*))+")
_LONG_STRING_BYTES, _LONG_TEXT_BYTES = 64, 10_240


def derived_series(
    planes: Sequence[Plane], description: str, started: datetime | None, step: float, unit: str
) -> Iterator[Dataset]:
    """Yield the images of a new series. A slice of unknown thickness gets the series' spacing."""
    first, series_uid = planes[0].place, uid.generate_uid(prefix=None)
    # A volume has no UIDs. All its maps must get the same ones, and another file of the same name others.
    volume = (first.patient, first.series, repr([*map(float, first.origin), float(first.pixel_mm)]))
    source_study = (first.patient, first.study_uid) if first.study_uid else volume
    reference = first.frame_of_reference_uid
    if not _is_valid(reference):
        reference = derive_uid("frame of reference", *([reference] if reference else volume))
    steps_mm = np.diff(np.unique([plane.place.origin @ np.cross(*first.direction) for plane in planes]))
    spacing_mm = float(np.median(steps_mm)) if len(steps_mm) else None
    for number, plane in enumerate(planes, start=1):
        place = plane.place
        image = ct_image(
            plane.read(),
            origin=place.origin,
            direction=plane.axes[:2],
            pixel_mm=place.pixel_mm,
            patient=_fitted(place.patient, _LONG_STRING_BYTES),
            study_uid=derive_uid("maps", str(started), *source_study),
            frame_of_reference_uid=reference,
            series_uid=series_uid,
            number=number,
            step=step,
            unit=unit,
        )
        image.StudyID, image.StudyDescription, image.DerivationDescription = "ctuq", "ctuq maps", MAP_NOTE
        image.SeriesDescription = _fitted(description, _LONG_STRING_BYTES)
        if started:
            image.StudyDate, image.StudyTime = f"{started:%Y%m%d}", f"{started:%H%M%S}"
        if thickness_mm := place.thickness_mm or spacing_mm:
            image.SliceThickness = decimals([thickness_mm])
        if plane.comment:
            image.ImageComments = _fitted(plane.comment, _LONG_TEXT_BYTES)
        _refer_to_source(image, place)
        yield image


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
