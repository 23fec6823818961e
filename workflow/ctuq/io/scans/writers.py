"""Write maps where their source slices lie in the patient, one slice at a time.

    with nifti_writer(out / "mean.nii.gz", "ctuq mean") as writer:
        for place, values in results:
            writer.add(place, values)
    writer.files

A writer takes one map of one series. Of `place`, a Slice, it uses all but the image. Nothing appears under
its final name unless the block ends without an error.
"""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from ctuq.io.scans.ct_image import MAP_NOTE, ct_image, derive_uid
from ctuq.io.scans.frames import Slice
from ctuq.io.scans.nifti import Plane, even_stacks, write_stack

# For HU. Sixteen bits then reach ±8,191, which leaves room for the ends of wide intervals.
STEP = 0.25
# Numbers without leading zeros, under the root 1 or 2. 2.999 is kept for examples.
_UID = re.compile(r"(?!2\.999)[12](\.(0|[1-9][0-9]*))+")


@dataclass
class Writer:
    """`files` is filled when the writer's block ends."""

    store: Callable[[Slice, np.ndarray, int], None]
    files: list[Path] = field(default_factory=list)
    count: int = 0
    series: tuple[str, str] | None = None

    def add(self, place: Slice, values: np.ndarray) -> None:
        """`values` is (size, size), on the grid of `place`."""
        if values.ndim != 2 or not np.isfinite(values).all():
            raise ValueError(
                f"A map must be a 2-D array of finite values; this one has shape {values.shape}."
            )
        self.series = self.series or (place.patient, place.series)
        if self.series != (place.patient, place.series):
            raise ValueError("A writer takes the slices of one series.")
        self.store(place, values, self.count)
        self.count += 1


@contextmanager
def nifti_writer(path: Path, description: str = "") -> Iterator[Writer]:
    """Float32 NIfTI at `path`, which ends in .nii or .nii.gz. Slices may come in any order.

    NIfTI holds only an even, square stack. Any other series becomes NAME-part001.nii.gz and so on, a file for
    each even run, so that no slice is moved or interpolated.
    """
    if not (named := re.fullmatch(r"(.+)(\.nii(?:\.gz)?)", path.name)):
        raise ValueError(f"{path} must end in .nii or .nii.gz.")
    stem, suffix = named.groups()
    path.parent.mkdir(parents=True, exist_ok=True)
    planes: list[Plane] = []
    # Beside the result, since the system's temporary folder may be in memory.
    with tempfile.TemporaryFile(dir=path.parent, prefix=".partial-") as spool:

        def store(place: Slice, values: np.ndarray, _: int) -> None:
            # Not copied, so that the writers of a slice's maps share them.
            origin, direction = np.asarray(place.origin), np.asarray(place.direction)
            planes.append(Plane(origin, direction, place.pixel_mm, values.shape, spool.tell()))
            spool.write(values.astype("=f4").tobytes())

        writer = Writer(store)
        yield writer
        stacks = even_stacks(planes)
        for number, stack in enumerate(stacks, start=1):
            target = path if len(stacks) == 1 else path.with_name(f"{stem}-part{number:03d}{suffix}")
            write_stack(target, stack, spool, description)
            writer.files.append(target)
    _remove_earlier(path.parent, rf"{re.escape(stem)}(-part\d+)?{re.escape(suffix)}", writer.files)


@contextmanager
def dicom_writer(
    folder: Path,
    description: str,
    *,
    window: tuple[float, float] | None = None,
    step: float = STEP,
    unit: str = "HU",
) -> Iterator[Writer]:
    """A derived CT series with new UIDs, as folder/00001.dcm and so on, rounded to multiples of `step`.

    It keeps the source's patient id, study and frame of reference, by which viewers overlay the two.
    `window` is the (centre, width) that a viewer starts with.
    """
    folder.mkdir(parents=True, exist_ok=True)
    series_uid = uid.generate_uid(prefix=None)
    first: list[Slice] = []
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as staging:

        def store(place: Slice, values: np.ndarray, number: int) -> None:
            first[:] = first or [place]
            image = _derived_image(place, first[0], values, series_uid, number + 1, step, unit)
            image.SeriesDescription = _long_string(description)
            if window:
                image.WindowCenter, image.WindowWidth = (f"{value:g}" for value in window)
            image.save_as(Path(staging) / f"{number + 1:05d}.dcm", enforce_file_format=True)

        writer = Writer(store)
        yield writer
        writer.files = [file.replace(folder / file.name) for file in sorted(Path(staging).iterdir())]
    _remove_earlier(folder, r"\d{5}\.dcm", writer.files)


def _derived_image(
    place: Slice, first: Slice, values: np.ndarray, series_uid: str, number: int, step: float, unit: str
) -> Dataset:
    # A volume has no UIDs. All its maps must get the same ones, and another file of the same name others.
    source = (first.patient, first.series, repr([*map(float, first.origin), float(first.pixel_mm)]))
    study = _valid_uid(first.study_uid, "study", source)
    reference = _valid_uid(first.frame_of_reference_uid, "frame of reference", source, taken=study)
    # The nearest perpendicular unit vectors, which rounded headers miss a little.
    left, _, right = np.linalg.svd(place.direction, full_matrices=False)
    image = ct_image(
        values,
        origin=place.origin,
        direction=left @ right,
        pixel_mm=place.pixel_mm,
        patient=_long_string(place.patient),
        study_uid=study,
        frame_of_reference_uid=reference,
        series_uid=series_uid,
        number=number,
        step=step,
        unit=unit,
    )
    image.DerivationDescription = MAP_NOTE
    return image


def _valid_uid(given: str, role: str, source: tuple[str, ...], taken: str = "") -> str:
    """The source's UID if DICOM allows it. Otherwise one derived from it, or from `source` if it is empty."""
    if _UID.fullmatch(given) and len(given) <= 64 and given != taken:
        return given
    return derive_uid(role, *([given] if given else source))


def _long_string(text: str) -> str:
    """DICOM's LO: 64 printable characters but the backslash. A digest keeps cut texts distinct."""
    text = "".join(letter if letter.isprintable() and letter != "\\" else "_" for letter in text)
    if len(text.encode()) <= 64:
        return text
    return f"{text.encode()[:51].decode(errors='ignore')}-{derive_uid(text)[-12:]}"


def _remove_earlier(folder: Path, pattern: str, kept: list[Path]) -> None:
    """Files of an earlier, longer export under the same name would pass for part of this one."""
    for file in set(folder.iterdir()) - set(kept):
        if re.fullmatch(pattern, file.name):
            file.unlink()
