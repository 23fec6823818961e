"""The header and voxels of NIfTI (through nibabel), NRRD (pynrrd) and MetaImage (SimpleITK), in one form.

Each reader takes the two paths that `staged` gives. The libraries load slowly and DICOM studies never need
them, so they are imported where they are used.
"""

import bz2
import gzip
import io
import logging
import math
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctuq.data.scans.frames import MAX_BYTES
from ctuq.data.scans.volumes.checks import check_length, check_metaimage
from ctuq.data.scans.volumes.data_files import metaimage_fields, nrrd_lines
from ctuq.data.scans.volumes.nifti_writer import RAS_TO_LPS
from ctuq.io.unusable import Unusable

# A qform's rotation is rounded, which moves a corner by up to this share of the volume's diagonal.
_QFORM_ROUNDING = 0.002
_NIFTI_UNIT_MM = {1: 1000.0, 3: 0.001}  # metres and microns; any other code is read as mm
_NRRD_UNIT_MM = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "micron": 0.001, "microns": 0.001}
_NRRD_SIGNS_TO_LPS = {
    **dict.fromkeys(("lps", "left-posterior-superior"), (1, 1, 1)),
    **dict.fromkeys(("las", "left-anterior-superior"), (1, -1, 1)),
    **dict.fromkeys(("ras", "right-anterior-superior"), (-1, -1, 1)),
}
_NRRD_OPENERS: dict[str, Callable[..., Any]] = {
    "raw": lambda stream: stream,
    "gzip": gzip.open,
    "gz": gzip.open,
    "bzip2": bz2.open,
    "bz2": bz2.open,
}
_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class Volume:
    """Voxel (i, j, k) lies at origin + (i, j, k) @ steps in LPS mm, and is slope × stored + intercept.

    `load()` gives the stored values, i fastest, so that all else can be checked before they are read.
    `shape` goes on with any further axes. `labels` are the header's free texts.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    origin: np.ndarray
    steps: np.ndarray
    load: Callable[[], np.ndarray]
    labels: list[str]
    slope: float = 1.0
    intercept: float = 0.0
    notice: str = ""

    def voxels(self) -> np.ndarray:
        """The stored values by (i, j, k). Any further axes must have the size 1."""
        return self.load().reshape(self.shape[2::-1]).T


def read_nifti(path: Path, pixels: Path) -> Volume:
    from nibabel.openers import Opener

    header = _nifti_header(path)
    if not (header["qform_code"] or header["sform_code"]):
        raise Unusable("incomplete header: no orientation (qform_code and sform_code are 0)")
    shape, dtype = (*header.get_data_shape(), 1), header.get_data_dtype()
    offset = max(header.get_data_offset(), header.single_vox_offset if pixels == path else 0)
    unit_mm = _NIFTI_UNIT_MM.get(int(header["xyzt_units"]) % 8, 1.0)
    affine = unit_mm * (RAS_TO_LPS @ header.get_best_affine())[:3]
    slope, intercept = header.get_slope_inter()

    def load() -> np.ndarray:
        with Opener(str(pixels)) as stream:
            return _map_voxels(stream.fobj, offset, dtype, shape, in_place=pixels.is_symlink())

    labels = [header[field].item().decode("latin-1") for field in ("descrip", "intent_name")]
    notice = _compare_forms(header, unit_mm)
    return Volume(
        shape, dtype, affine[:, 3], affine[:, :3].T, load, labels, slope or 1.0, intercept or 0.0, notice
    )


def _nifti_header(path: Path) -> Any:
    """With nibabel's repairs, but without the extensions, which can be huge and say nothing of the voxels."""
    from nibabel import Nifti1Header, Nifti2Header
    from nibabel.openers import Opener

    with Opener(str(path)) as stream:
        start = stream.read(Nifti2Header.sizeof_hdr)
    kind = next((kind for kind in (Nifti1Header, Nifti2Header) if kind.may_contain_header(start)), None)
    if kind is None and path.name.startswith("scan.hdr"):
        raise Unusable("not a scan: a .hdr that is not NIfTI, such as Analyze, which has no safe orientation")
    if kind is None:
        raise Unusable("truncated or damaged: no NIfTI header")
    header = kind(start[: kind.sizeof_hdr], check=False)
    if header["qform_code"] and not (header["sform_code"] or header["pixdim"][1:3].all()):
        raise Unusable("invalid geometry: the pixel spacing is zero")  # nibabel would make it 1 mm
    header.check_fix(logger=logging.Logger("silent", logging.CRITICAL + 1))
    return header


def _compare_forms(header: Any, unit_mm: float) -> str:
    """A notice if NIfTI's two orientations disagree, as when a tool has updated only one."""
    if not (header["qform_code"] and header["sform_code"]):
        return ""
    try:
        qform = header.get_qform()
    except ValueError:
        return "its qform is no rotation. The sform is used"
    last = np.array((*header.get_data_shape(), 1, 1)[:3]) - 1
    corners = np.array([[*(last * corner), 1] for corner in np.ndindex(2, 2, 2)]).T
    by_sform = header.get_sform() @ corners
    apart = np.linalg.norm(by_sform - qform @ corners, axis=0).max()
    if apart <= _QFORM_ROUNDING * np.linalg.norm(np.ptp(by_sform, axis=1)):
        return ""
    return (
        f"its qform and sform differ by up to {unit_mm * apart:.1f} mm. The sform is used, as in nibabel; "
        "a viewer that uses the qform shows the scan elsewhere than its maps"
    )


def read_nrrd(path: Path, pixels: Path) -> Volume:
    import nrrd

    with path.open("rb") as stream:
        header = nrrd.read_header(nrrd_lines(stream) or [b""])
        start = stream.tell() if pixels == path else 0
    if missing := [field for field in ("sizes", "type", "encoding") if field not in header]:
        raise Unusable(f"incomplete header: no {missing[0]}")
    signs = _NRRD_SIGNS_TO_LPS.get(header.get("space", "").lower())
    if not (signs and "space directions" in header):
        raise Unusable("incomplete header: no orientation (space directions in a RAS, LAS or LPS space)")
    units = header.get("space units", ["mm"])
    if not set(units) <= set(_NRRD_UNIT_MM):
        raise Unusable(f"invalid geometry: the space units are {' '.join(units)}, not m, cm, mm or um")
    to_lps_mm = np.multiply(signs, [_NRRD_UNIT_MM[unit] for unit in units])
    # An axis of colours or times has no direction.
    sizes, directions = header["sizes"], np.array(header["space directions"])
    spatial = ~np.isnan(directions).all(axis=1)
    shape = tuple(map(int, (*sizes[spatial], *sizes[~spatial])))
    if spatial.sum() != 3:
        raise Unusable(f"not a CT volume: {spatial.sum()} axes in space, in place of 3")
    # pynrrd tells the type only of voxels that it has read, so it is given one.
    layout = {key: header[key] for key in ("type", "endian") if key in header}
    is_text = header["encoding"].lower() in ("ascii", "text", "txt")
    one = layout | {"dimension": 1, "sizes": np.array([1]), "encoding": "text" if is_text else "raw"}
    dtype = nrrd.read_data(one, io.BytesIO(b"0" if is_text else bytes(8))).dtype

    def load() -> np.ndarray:
        with pixels.open("rb") as stream:
            stream.seek(start)
            for _ in zip(range(header.get("line skip", header.get("lineskip", 0))), stream, strict=False):
                pass
            if is_text:
                return nrrd.read_data(one | {"sizes": np.array([math.prod(shape)])}, stream)
            return _nrrd_voxels(stream, header, dtype, shape, in_place=pixels.is_symlink())

    origin = to_lps_mm * header.get("space origin", 0)
    labels = [value for value in header.values() if isinstance(value, str)]
    return Volume(shape, dtype, origin, to_lps_mm * directions[spatial], load, labels)


def _nrrd_voxels(
    stream: Any, header: dict[str, Any], dtype: np.dtype, shape: tuple[int, ...], in_place: bool
) -> np.ndarray:
    """pynrrd would unpack any amount into memory, and pass over a missing checksum."""
    encoding = header["encoding"].lower()
    if encoding not in _NRRD_OPENERS:
        raise Unusable(f"cannot be read: the NRRD encoding is {encoding}, not raw, gzip, bzip2 or text")
    plain, needed = _NRRD_OPENERS[encoding](stream), math.prod(shape) * dtype.itemsize
    skip = header.get("byte skip", header.get("byteskip", 0))
    offset = plain.tell() + skip
    if skip < 0:  # the voxels end the data
        offset = max(plain.tell(), _length(plain, MAX_BYTES + needed) - needed)
    return _map_voxels(plain, offset, dtype, shape, in_place=in_place, exact=not skip)


def _length(stream: Any, limit: int) -> int:
    """Where a stream ends, or a little past `limit` if it goes on."""
    while stream.tell() <= limit and stream.read(_BLOCK_BYTES):
        pass
    return stream.tell()


def _map_voxels(
    stream: Any, offset: int, dtype: np.dtype, shape: tuple[int, ...], *, in_place: bool, exact: bool = False
) -> np.ndarray:
    """A memory map of the file itself if it is uncompressed and `in_place`, else of a temporary copy."""
    needed = math.prod(shape) * dtype.itemsize
    if offset > MAX_BYTES:
        raise Unusable(f"too large: the pixels start after {MAX_BYTES // 2**30} GiB")
    if in_place and isinstance(stream, io.BufferedReader) and isinstance(stream.raw, io.FileIO):
        check_length(max(stream.seek(0, os.SEEK_END) - offset, 0), needed, exact)
        return np.memmap(stream, dtype, "r", offset, math.prod(shape))
    stream.seek(offset)
    with tempfile.TemporaryFile(prefix="ctuq-") as copy:
        # Past the last voxel, so that the decompressor reaches its checksum.
        while copy.tell() <= needed + _BLOCK_BYTES and (block := stream.read(_BLOCK_BYTES)):
            copy.write(block)
        check_length(copy.tell(), needed, exact)
        copy.flush()
        return np.memmap(copy, dtype, "r", 0, math.prod(shape))


def read_metaimage(path: Path, pixels: Path) -> Volume:
    import SimpleITK as sitk

    with path.open("rb") as stream:
        header = metaimage_fields(stream)
    if pixels != path:
        header["ElementDataFile"] = pixels.name
        path = path.with_name("renamed.mhd")
        path.write_bytes(os.fsencode("".join(f"{key} = {value}\n" for key, value in header.items() if key)))
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    axes, shape = reader.GetDimension(), reader.GetSize()
    if axes < 3 or reader.GetNumberOfComponents() != 1:
        raise Unusable(
            f"not a CT volume: {axes} dimensions "
            f"and {reader.GetNumberOfComponents()} values a voxel, in place of 3 and 1"
        )
    dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype
    steps = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing()).T[:3, :3]

    def load() -> np.ndarray:
        check_metaimage(path, math.prod(shape) * dtype.itemsize)
        return np.asarray(_ImageView(reader.Execute()))

    return Volume(shape, dtype, np.array(reader.GetOrigin()[:3]), steps, load, list(header.values()))


class _ImageView:
    """Lets NumPy use a SimpleITK image's memory without a copy, and keeps the image alive meanwhile."""

    def __init__(self, image: Any) -> None:
        import SimpleITK as sitk

        self.image, self.__array_interface__ = image, sitk.GetArrayViewFromImage(image).__array_interface__
