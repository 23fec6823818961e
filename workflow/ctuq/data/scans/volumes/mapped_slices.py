"""The slices of a volume that is mapped from a file, without letting the file fill the memory."""

import mmap
from collections.abc import Sequence

import numpy as np

_BLOCK_BYTES = 2**25


class MappedSlices:
    """Of `voxels` by (i, j, k), with i fastest. `axes` are those of a slice's columns, rows and number."""

    def __init__(self, voxels: np.ndarray, axes: Sequence[int]) -> None:
        self._voxels, self._axes = voxels, axes
        # Unless slices lie one after another, each is spread over the file, so several are gathered at once.
        slice_bytes = voxels.nbytes // voxels.shape[axes[2]]
        self._at_once = 1 if axes[2] == 2 else max(_BLOCK_BYTES // slice_bytes, 1)
        self._first, self._block = -1, voxels

    def __len__(self) -> int:
        return self._voxels.shape[self._axes[2]]

    def __getitem__(self, index: int) -> np.ndarray:
        if (first := index - index % self._at_once) != self._first:
            wanted = (slice(None),) * self._axes[2] + (slice(first, first + self._at_once),)
            self._first, self._block = first, self._copy(self._voxels[wanted])
        return self._block.transpose(self._axes[::-1])[index - first]

    def _copy(self, part: np.ndarray) -> np.ndarray:
        """A page that was read counts as the process's memory until it is handed back."""
        owner: object = self._voxels
        while isinstance(owner, np.ndarray):
            owner = owner.base
        copy, planes = np.empty(part.shape, part.dtype, "F"), max(_BLOCK_BYTES // abs(part.strides[2]), 1)
        for start in range(0, part.shape[2], planes):
            copy[:, :, start : start + planes] = part[:, :, start : start + planes]
            if isinstance(owner, mmap.mmap):
                owner.madvise(mmap.MADV_DONTNEED)
        return copy
