"""The MATLAB files of the Helsinki Tomography Challenge 2022: a sinogram and its scan's parameters."""

import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import matlab

from ctuq.data.sinograms.formats.stated import ATTENUATION, MILLIMETRES, Projections, as_angles, as_text
from ctuq.io.arrays import Stack
from ctuq.io.unusable import Unusable

STRUCTS = ("CtDataFull", "CtDataLimited")
# The challenge's images have this many pixels a side, each as wide as a bin seen at the centre of rotation.
SIZE = 512
MAX_BYTES = 2**28

_HEADER_BYTES, _COMPRESSED = 128, 15


def read_htc(path: Path) -> Projections:
    name = _struct_name(path)
    _check_size(path)
    data = matlab.loadmat(path, variable_names=[name], simplify_cells=True)[name]
    sinogram, parameters = np.asarray(_field(data, "sinogram", name)), _field(data, "parameters", name)
    if sinogram.ndim != 2:
        raise Unusable(f"wrong shape: {name}.sinogram is {sinogram.shape}, and must be (views, bins)")
    angles = as_angles(np.asarray(_field(parameters, "angles")), "parameters.angles")
    if (unit := as_text(parameters.get("distanceUnit", "mm"))) not in MILLIMETRES:
        raise Unusable(f"invalid geometry: parameters.distanceUnit is {unit!r}; give the lengths in mm")
    source, span, pitch = (
        _length(parameters, key) * MILLIMETRES[unit]
        for key in ("distanceSourceOrigin", "distanceSourceDetector", "pixelSizePost")
    )
    if span < source:
        raise Unusable(
            f"invalid geometry: distanceSourceDetector ({span:g} mm) is less than distanceSourceOrigin "
            f"({source:g} mm); they may be swapped"
        )
    bins = sinogram.shape[1]
    found = Projections(
        Stack.of(sinogram, "sinogram"),
        angles,
        bin_mm=pitch,
        centre_bin=(bins - 1) / 2,
        source_mm=source,
        detector_mm=span - source,
        field_mm=SIZE * pitch * source / span,
        native_size=SIZE,
        units=ATTENUATION,
    )
    if "numDetectorsPost" in parameters and (stated := _length(parameters, "numDetectorsPost")) != bins:
        raise Unusable(
            f"wrong shape: the sinogram has {bins} bins, but parameters.numDetectorsPost is {stated:g}; "
            "after binning or cropping it, correct that and pixelSizePost"
        )
    return found


def _struct_name(path: Path) -> str:
    if matlab.matfile_version(path)[0] == 2:
        raise Unusable("unsupported format: it is a MATLAB v7.3 file; save it again with save(..., '-v7')")
    names = [name for name, _, _ in matlab.whosmat(path)]
    if len(found := [name for name in names if name in STRUCTS]) > 1:
        raise Unusable(f"ambiguous: it holds both {' and '.join(STRUCTS)}; save each in its own file")
    if found:
        return found[0]
    if any(name.startswith("recon") and "Fbp" in name for name in names):
        raise Unusable(
            "not a scan: it holds the organisers' reconstruction; the sinograms are in *_full.mat and "
            "*_limited.mat"
        )
    raise Unusable(
        f"not a scan: it holds [{', '.join(names):.200}], and a .mat file must hold {' or '.join(STRUCTS)} "
        "as in HTC 2022; save another sinogram with np.savez(path, sinogram=..., angles_degrees=..., ...)"
    )


def _check_size(path: Path) -> None:
    """Unpack the file once to check its size and checksums. loadmat would parse any amount before those."""
    too_large = Unusable(f"too large: the limit for a .mat file is {MAX_BYTES // 2**20} MiB, once unpacked")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    content, start, unpacked = memoryview(path.read_bytes()), _HEADER_BYTES, 0
    order = "<" if content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    while start + 8 <= len(content):
        kind, size = struct.unpack_from(f"{order}II", content, start)
        variable, start = content[start + 8 : start + 8 + size], start + 8 + size
        if kind == _COMPRESSED:
            stream = zlib.decompressobj()
            for offset in range(0, len(variable), 2**14):
                unpacked += len(stream.decompress(variable[offset : offset + 2**14]))
                if unpacked > MAX_BYTES:
                    raise too_large


def _field(fields: Any, key: str, owner: str = "parameters") -> Any:
    if not isinstance(fields, Mapping) or key not in fields:
        raise Unusable(f"incomplete: {owner} must be one struct with the field {key}, as in HTC 2022's files")
    return fields[key]


def _length(parameters: Mapping[str, Any], key: str) -> float:
    if not isinstance(value := _field(parameters, key), int | float) or not 0 < value < np.inf:
        raise Unusable(f"invalid geometry: parameters.{key} must be one number above 0")
    return float(value)
