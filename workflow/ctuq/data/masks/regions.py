"""A user's mask, as regions on the slices that are to be reconstructed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctuq.data.inputs import Inputs
from ctuq.data.masks.volume import MaskVolume, are_neighbours, checked_labels, connected_parts
from ctuq.data.scans.frames import Slice
from ctuq.data.scans.volumes.files import VOLUME_SUFFIX
from ctuq.errors import InputError
from ctuq.io.arrays import SUFFIXES, Stack, open_stacks
from ctuq.io.text import as_text, first_few
from ctuq.io.unusable import Unusable, as_unusable


class Part(NamedTuple):
    """A connected part of a label. `number` counts that label's parts from 1, and is 0 for an only one."""

    label: int
    number: int

    @property
    def name(self) -> str:
        return f"{self.label}#{self.number}" if self.number else str(self.label)


@dataclass
class Mask:
    """A mask on the grid of the results. Each connected part of a label is a region.

    Attributes:
        labels: The (H, W) image of each slice that has a region, by the slice's row in the summary.
        parts: For each row, the region that each value of those images stands for. A series shares them.
        too_small: The regions that lie in the scan but get no pixel. Only a mask of one series has such.
        notes: What the user should know about it.
        file: The name by which the notes call it.
    """

    labels: dict[int, np.ndarray] = field(default_factory=dict)
    parts: list[dict[int, Part]] = field(default_factory=list)
    too_small: list[Part] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    file: str = ""

    def add_series(
        self, images: Sequence[np.ndarray], labels: Sequence[int], small: Sequence[int] = ()
    ) -> None:
        """Append the slices of a series, in whose `images` the value k marks a part of `labels[k - 1]`.

        A label's parts are counted in the order in which the slices show them, and the `small` ones last.
        """
        values = dict.fromkeys([*(k for one in images for k in pd.unique(one[one > 0]).tolist()), *small])
        totals, counted, parts = Counter(labels[k - 1] for k in values), Counter[int](), {}
        for k in values:
            counted[label := labels[k - 1]] += 1
            parts[k] = Part(label, counted[label] if totals[label] > 1 else 0)
        self.labels |= {row: one for row, one in enumerate(images, start=len(self.parts)) if one.any()}
        self.parts += [parts] * len(images)
        self.too_small += [parts[k] for k in small]


def resample_mask(mask: Path | np.ndarray, inputs: Inputs) -> Mask:
    """Place a volume by its position in mm. An array must be on the grid of the results already."""
    try:
        if isinstance(mask, Path) and not mask.name.lower().endswith(SUFFIXES):
            with as_unusable():
                volume = _volume(mask)
            return _by_position(volume, as_text(mask.name), inputs)
        with as_unusable():
            labels = _on_grid(_only_array(mask) if isinstance(mask, Path) else Stack.of(mask), inputs)
        return _by_order(labels, inputs.places())
    except Unusable as reason:
        name = f"The mask {mask}" if isinstance(mask, Path) else "The mask"
        raise InputError(f"{name} cannot be used: {reason}.") from reason


def _only_array(path: Path) -> Stack:
    if len(stacks := open_stacks(path)) != 1:
        raise Unusable(f"it holds {len(stacks)} arrays, and must hold one")
    return next(iter(stacks.values()))


def _volume(path: Path) -> MaskVolume:
    if not path.is_file():
        raise Unusable("there is no such file")
    if not VOLUME_SUFFIX.search(path.name):
        raise Unusable("its name must end in .nii, .nii.gz, .nrrd, .mha or .mhd, or for an array in .npy")
    return MaskVolume(path)


def _on_grid(stack: Stack, inputs: Inputs) -> np.ndarray:
    side = inputs.size
    if (1, *stack.shape)[-max(len(stack.shape), 3) :] != (wanted := (len(inputs), side, side)):
        raise Unusable(
            f"it does not lie on the scan: its shape is {stack.shape}, and the results' is {wanted}; a mask "
            "on another grid needs its position, so save it as NIfTI or NRRD"
        )
    return checked_labels(stack.whole().reshape(wanted))


def _by_order(labels: np.ndarray, places: Iterable[Slice]) -> Mask:
    mask = Mask()
    for _, series in groupby(places, key=lambda place: (place.patient, place.series)):
        heights_mm, first = [*map(_height_mm, series)], len(mask.parts)
        parts, owners = connected_parts(
            labels[first : first + len(heights_mm)], are_neighbours(np.diff(heights_mm))
        )
        mask.add_series(list(parts), owners)
    return mask


def _by_position(volume: MaskVolume, file: str, inputs: Inputs) -> Mask:
    if inputs.series_count > 1:
        raise Unusable(
            f"the input holds {inputs.series_count} series, and a volume marks one; give that series alone"
        )
    placed = [(volume.on(one), volume.sides(one), _height_mm(one)) for one in inputs.places()]
    images, sides, heights_mm = zip(*placed, strict=True)
    shown = {part for one in images for part in np.unique(one[one > 0]).tolist()}
    between = (np.abs(np.diff(sides, axis=0)) == 2)[are_neighbours(np.diff(heights_mm))]
    scanned = (np.array(sides) == 0).any(0) | between.any(0)
    small = [part for part in (np.flatnonzero(scanned) + 1).tolist() if part not in shown]
    if lost := sorted(set(volume.labels) - {volume.labels[part - 1] for part in (*shown, *small)}):
        notice = f"; {volume.notice}" if volume.notice else ""
        raise Unusable(
            f"it does not lie on the scan: no slice passes through the region{'s' if lost[1:] else ''} "
            f"{first_few(lost)}; check that it was drawn on this scan, and saved with its position{notice}"
        )
    mask = Mask(file=file)
    mask.add_series(images, volume.labels, small)
    if volume.notice:
        mask.notes.append(f"Check the mask {file}: {volume.notice}.")
    if small:
        names = first_few(part.name for part in mask.too_small)
        mask.notes.append(f"Regions that are too small for the grid, and so are not measured: {names}.")
    if outside := len(volume.labels) - len(shown) - len(small):
        mask.notes.append(f"Parts of the mask that lie outside these slices, and are left out: {outside:,}.")
    return mask


def _height_mm(place: Slice) -> float:
    """Return the slice's position along its normal."""
    return float(place.origin @ np.cross(*place.direction))
