"""A user's mask of regions, as labels on the slices that are to be reconstructed."""

from pathlib import Path

import numpy as np

from ctuq.apply.inputs import Inputs
from ctuq.apply.loaded_method import Method
from ctuq.errors import InputError
from ctuq.io.arrays import SUFFIXES, Stack, open_stacks
from ctuq.io.scans.masks import MaskVolume, checked_labels
from ctuq.io.scans.staging import VOLUME_SUFFIX
from ctuq.io.text import first_few
from ctuq.io.unusable import Unusable, as_unusable

# The (H, W) labels of each slice that has any, by the slice's row in the summary.
Labels = dict[int, np.ndarray]


def lay_mask(mask: Path | np.ndarray, inputs: Inputs, method: Method) -> Labels:
    """A volume is placed by its position in mm. An array must be on the grid of the results."""
    try:
        with as_unusable():
            if isinstance(mask, np.ndarray):
                return _on_grid(Stack.of(mask), inputs, method)
            if mask.name.lower().endswith(SUFFIXES):
                return _on_grid(_only_array(mask), inputs, method)
            volume = _volume(mask)
        return _by_position(volume, inputs, method)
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


def _on_grid(stack: Stack, inputs: Inputs, method: Method) -> Labels:
    side = inputs.native_size(method) or method.scanner.geometry.size
    if (1, *stack.shape)[-max(len(stack.shape), 3) :] != (wanted := (len(inputs), side, side)):
        raise Unusable(
            f"it does not lie on the scan: its shape is {stack.shape}, and the results' is {wanted}; a mask "
            "on another grid needs its position, so save it as NIfTI or NRRD"
        )
    labels = checked_labels(stack.whole()).reshape(wanted)
    return {row: one for row, one in enumerate(labels) if one.any()}


def _by_position(volume: MaskVolume, inputs: Inputs, method: Method) -> Labels:
    if inputs.series_count > 1:
        raise Unusable(
            f"the input holds {inputs.series_count} series, and a volume marks one; give that series alone"
        )
    placed = enumerate(map(volume.on, inputs.places(method)))
    labels = {row: one for row, one in placed if one.any()}
    seen = {label for one in labels.values() for label in np.unique(one).tolist()}
    if lost := sorted(set(np.unique(volume.labels).tolist()) - seen - {0}):
        raise Unusable(
            f"it does not lie on the scan: no slice passes through the region{'s' * (len(lost) > 1)} "
            f"{first_few(lost)}; check that it was drawn on this scan, and saved with its position"
        )
    return labels
