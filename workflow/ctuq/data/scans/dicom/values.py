"""Read what a DICOM header says of its values: their unit, their padding, and whether they are CT."""

import re

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels import apply_modality_lut

from ctuq.io.unusable import Unusable

# Files spell a unit in many ways. Many converters write US, "unspecified", whatever it is.
_SPELLINGS = {"HU": r"H\.?U\.?|HOUN.*|\[?HNSF.*|CT ?(NUMBER|VALUE)S?", "/mm": r"1?/MM|MM\^?-1"}
_UNSTATED = "|US|UNSPECIFIED|UNKNOWN|NONE"
# Words of ImageType and FrameType. PERFUSION is not among them: it also marks the source slices, in HU.
_NOT_SLICES = {
    "LOCALIZER": "a localizer (scout view)",
    **dict.fromkeys(["MIP", "MAXIMUM"], "a projection (MIP)"),
    **dict.fromkeys(["MINIP", "MIN_IP", "MINIMUM"], "a projection (MinIP)"),
}
_NOT_HU = {
    *("RCBF", "RCBV", "CBF", "CBV", "MTT", "TTP", "TMAX"),
    *("EFF_ATOMIC_NUM", "ELECTRON_DENSITY", "MAT_SPECIFIC", "MAT_FRACTIONAL", "MAT_MODIFIED"),
    *("MAT_VALUE_BASED", "ADDITION", "SUBTRACTION", "MULTIPLICATION", "DIVISION", "STD_DEVIATION"),
}


def text(dataset: Dataset, keyword: str) -> str:
    """Return an attribute as it is stored. pydicom would cut it into a list at each backslash."""
    value = dataset.get(keyword)
    parts = value if isinstance(value, MultiValue) else [] if value is None else [value]
    return "\\".join(map(str, parts)).strip()


def _may_be(stated: str, unit: str) -> bool:
    return bool(re.fullmatch(_SPELLINGS.get(unit, re.escape(unit.upper())) + "|" + _UNSTATED, stated.upper()))


def check_image_type(header: Dataset, keyword: str, unit: str) -> None:
    for word in map(str.strip, text(header, keyword).upper().split("\\")):
        if word in _NOT_SLICES:
            raise Unusable(f"not a slice: {_NOT_SLICES[word]}")
        if word in _NOT_HU:
            raise Unusable(f"values are not {unit}: {keyword} says {word}")


def check_mapped_units(mappings: list[Dataset], unit: str) -> None:
    """Refuse a RealWorldValueMappingSequence if none of the units that it states can be `unit`."""
    codes = [code for mapping in mappings for code in mapping.get("MeasurementUnitsCodeSequence") or []]
    units = [text(code, "CodeValue") for code in codes]
    if units and not any(_may_be(stated, unit) for stated in units):
        raise Unusable(f"values are not {unit}: the header gives their unit as {units[0]}")


def rescale(stored: np.ndarray, header: Dataset, unit: str, enhanced: bool) -> np.ndarray:
    """Convert `stored` to `unit`. In `enhanced` CT, the standard reserves US for values that are not HU."""
    tables = header.get("ModalityLUTSequence")
    source, keyword = (tables[0], "ModalityLUTType") if tables else (header, "RescaleType")
    stated = text(source, keyword).upper()
    if not _may_be(stated, unit) or (enhanced and (stated, unit) == ("US", "HU")):
        raise Unusable(f"values are not {unit}: {keyword} is {stated}")
    if tables:
        return apply_modality_lut(stored, header).astype(float)
    slope, intercept = header.get("RescaleSlope"), header.get("RescaleIntercept")
    return stored * (1.0 if slope is None else float(slope)) + float(intercept or 0.0)


def declared_padding(stored: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """Return the mask of the `stored` values that the header calls padding, or None if it names none."""
    keywords = ("PixelPaddingValue", "PixelPaddingRangeLimit")
    declared = [_integer(value) for keyword in keywords if (value := dataset.get(keyword)) not in (None, b"")]
    if not declared:
        return None
    # Headers often state -2000 as 63536 or the reverse, and pixels lose their bits above BitsStored.
    bits = int(dataset.BitsStored if len(declared) == 1 else dataset.BitsAllocated)
    lowest = -(2 ** (bits - 1)) if stored.dtype.kind == "i" else 0
    ends = [(value - lowest) % 2**bits + lowest for value in declared]
    return (stored >= min(ends)) & (stored <= max(ends))


def _integer(value: int | bytes) -> int:
    return int.from_bytes(value, "little") if isinstance(value, bytes) else int(value)
