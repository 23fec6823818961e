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
from datetime import datetime
from pathlib import Path

import numpy as np

from ctuq.data.scans.dicom.derived import DerivedSeries
from ctuq.data.scans.frames import Slice
from ctuq.data.scans.volumes.nifti_writer import Plane, even_stacks, write_stack

# For HU. Sixteen bits then reach ±8,191, which leaves room for the ends of wide intervals.
STEP = 0.25


@dataclass
class Writer:
    """Takes the slices of one map. Until its block ends and fills `files`, `description` may be changed.

    DICOM keeps a description of up to 64 bytes, and NIfTI 79 letters, of which a lone slice uses up 30.
    """

    store: Callable[[Slice, np.ndarray, str], None]
    description: str
    files: list[Path] = field(default_factory=list)
    series: tuple[str, str] | None = None

    def add(self, place: Slice, values: np.ndarray, comment: str = "") -> None:
        """Add `values` (size, size) on the grid of `place`. Only DICOM has room for a `comment`."""
        if values.ndim != 2 or not np.isfinite(values).all():
            raise ValueError(
                f"A map must be a 2-D array of finite values; this one has shape {values.shape}."
            )
        self.series = self.series or (place.patient, place.series)
        if self.series != (place.patient, place.series):
            raise ValueError("A writer takes the slices of one series.")
        self.store(place, values, comment)


@contextmanager
def nifti_writer(path: Path, description: str = "") -> Iterator[Writer]:
    """Write float32 NIfTI to `path`, which ends in .nii or .nii.gz. Slices may come in any order.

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

        def store(place: Slice, values: np.ndarray, _: str) -> None:
            # Not copied, so that the writers of a slice's maps share them.
            origin, direction = np.asarray(place.origin), np.asarray(place.direction)
            planes.append(Plane(origin, direction, place.pixel_mm, values.shape, spool.tell()))
            spool.write(values.astype("=f4").tobytes())

        writer = Writer(store, description)
        yield writer
        stacks = even_stacks(planes)
        for number, stack in enumerate(stacks, start=1):
            target = path if len(stacks) == 1 else path.with_name(f"{stem}-part{number:03d}{suffix}")
            write_stack(target, stack, spool, writer.description)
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
    number: int = 1,
    started: datetime | None = None,
) -> Iterator[Writer]:
    """Write a derived CT series with new UIDs, as folder/00001.dcm and so on, in multiples of `step`.

    It keeps the source's patient id and frame of reference, by which viewers overlay the two. The series of
    one source study and one run, which `started` names, share a new study, in which this has the `number`.
    `window` is the (centre, width) that a viewer starts with.
    """
    folder.mkdir(parents=True, exist_ok=True)
    series = DerivedSeries(number, started, window, step, unit)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as staging:

        def store(place: Slice, values: np.ndarray, comment: str) -> None:
            image = series.add(place, values, comment)
            image.save_as(Path(staging) / f"{image.InstanceNumber:05d}.dcm", enforce_file_format=True)

        writer = Writer(store, description)
        yield writer
        staged = sorted(Path(staging).iterdir())
        series.finish(staged, writer.description)
        writer.files = [file.replace(folder / file.name) for file in staged]
    _remove_earlier(folder, r"\d{5}\.dcm", writer.files)


def _remove_earlier(folder: Path, pattern: str, kept: list[Path]) -> None:
    """Remove the files of an earlier, longer export, which would pass for part of this one."""
    for file in set(folder.iterdir()) - set(kept):
        if re.fullmatch(pattern, file.name):
            file.unlink()
