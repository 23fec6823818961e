"""Write slices as NIfTI volumes, without ever holding a volume in memory."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from ctuq.data.scans.frames import Plane
from ctuq.io.storage import atomic

# Scanners round positions. A slice may be placed this share of a voxel away from its header's position.
TOLERANCE = 0.1
SINGLE_SLICE_MM = 1.0
# NIfTI's x and y run to the right and the front. The matrix is its own inverse.
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_INTENT_NAME = "ctuq map"
# When ITK saves a map again it keeps only the description: "ctuq METHOD MAP, HU", cut to NIfTI's 79 letters.
_DESCRIPTION = re.compile(r"(?=(one slice, thickness unknown; )?ctuq )(.*, HU|.{79})")


def even_stacks(planes: Sequence[Plane]) -> list[list[Plane]]:
    """Sort the planes from foot to head, and cut them into runs that a regular grid holds."""
    ordered = sorted(planes, key=lambda plane: plane.place.origin @ plane.axes[2])
    origins = np.array([plane.place.origin for plane in ordered], float)
    stacks: list[list[Plane]] = []
    for end, plane in enumerate(ordered, start=1):
        run = stacks[-1] if stacks else []
        if run and _same_grid(run[0], plane) and _is_even(run[0], origins[end - len(run) - 1 : end]):
            run.append(plane)
        else:
            stacks.append([plane])
    return stacks


def _same_grid(first: Plane, other: Plane) -> bool:
    one, two = first.place, other.place
    drift_mm = np.abs(one.pixel_mm * one.direction - two.pixel_mm * two.direction).max()
    return first.shape == other.shape and drift_mm * max(first.shape) <= TOLERANCE * one.pixel_mm


def _is_even(first: Plane, origins: np.ndarray) -> bool:
    """Tell whether `origins` lie in equal steps along the normal. Those of a tilted gantry do not."""
    moved = (origins - origins[0]) @ first.axes.T
    step_mm = moved[-1, 2] / (len(origins) - 1)
    moved[:, 2] -= step_mm * np.arange(len(origins))
    return bool(step_mm > 0 and np.abs(moved).max() <= TOLERANCE * min(first.place.pixel_mm, step_mm))


def write_stack(path: Path, stack: Sequence[Plane], description: str) -> None:
    """Write one run of `even_stacks` to `path`."""
    with (
        atomic(path) as partial,
        partial.open("wb") as file,
        # Eight times as fast as the standard library, and as small.
        igzip.IGzipFile("", "wb", 1, file, mtime=0) if path.suffix == ".gz" else file as stream,
    ):
        _header(stack, description).write_to(stream)
        for plane in stack:
            stream.write(plane.read().tobytes())


def is_own_label(text: str) -> bool:
    """Tell whether a text from a header marks a volume that `write_stack` wrote."""
    return text == _INTENT_NAME or bool(_DESCRIPTION.fullmatch(text))


def _header(stack: Sequence[Plane], description: str) -> Any:
    from nibabel import Nifti1Header  # slow to load

    first, last = stack[0].place, stack[-1].place
    axes, (rows, cols) = stack[0].axes, stack[0].shape
    if len(stack) > 1:
        step_mm = float((last.origin - first.origin) @ axes[2]) / (len(stack) - 1)
    else:
        step_mm, description = SINGLE_SLICE_MM, f"one slice, thickness unknown; {description}"
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes.T * [first.pixel_mm, first.pixel_mm, step_mm], first.origin
    header: Any = Nifti1Header()
    header.set_data_dtype(np.float32)
    header.set_data_shape((cols, rows, len(stack)))
    header.set_xyzt_units("mm")
    header.set_qform(RAS_TO_LPS @ affine, "scanner")
    header.set_sform(RAS_TO_LPS @ affine, "scanner")
    header["descrip"], header["intent_name"] = description.encode("ascii", "replace")[:79], _INTENT_NAME
    return header
