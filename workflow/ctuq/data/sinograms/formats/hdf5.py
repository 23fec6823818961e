"""The datasets of one HDF5 file. Nothing outside that file is ever read."""

import math
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  (registers Blosc, bitshuffle, LZ4, Zstandard and other filters)

from ctuq.io.arrays import MAX_INFLATION, MAX_PIECE_BYTES, SMALL_BYTES
from ctuq.io.unusable import Unusable, as_unusable

_MAX_LINKS = 16


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    # Without a lock, which read-only and network file systems may not give.
    with as_unusable(), h5py.File(path, "r", locking=False) as file:
        yield file


def dataset_at(file: h5py.File, name: str, links: int = 0) -> h5py.Dataset | None:
    """Return the dataset at the path `name`, or None. Links are followed here, so that none leads out."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    node = file["/"]
    for depth, part in enumerate(parts):
        link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
        if link is None or links > _MAX_LINKS:
            return None
        if isinstance(link, h5py.SoftLink):
            return dataset_at(file, posixpath.join(node.name, link.path, *parts[depth + 1 :]), links + 1)
        if not isinstance(link, h5py.HardLink):
            raise _elsewhere(name)
        node = node[part]
    if not isinstance(node, h5py.Dataset):
        return None
    if node.is_virtual or node.external:
        raise _elsewhere(name)
    if node.shape is None or not node.size:
        return None
    _check_storage(node)
    return node


def _elsewhere(name: str) -> Unusable:
    return Unusable(
        f"not self-contained: {name} is an external link, or a virtual or externally stored dataset, and "
        "other files are not read; copy its values into the file"
    )


def _check_storage(dataset: h5py.Dataset) -> None:
    stored = min(dataset.id.get_storage_size(), dataset.file.id.get_filesize())
    if dataset.nbytes > max(SMALL_BYTES, MAX_INFLATION * stored):
        raise Unusable(
            f"too large: {dataset.name} {dataset.shape} unpacks from {stored:,} to {dataset.nbytes:,} bytes, "
            f"and the limit is {MAX_INFLATION}-fold; the scan may have stopped before it was written"
        )
    if dataset.chunks and math.prod(dataset.chunks) * dataset.dtype.itemsize > MAX_PIECE_BYTES:
        raise Unusable(f"too large: a chunk of {dataset.name} is over 1 GiB; store it in smaller chunks")
    settings = dataset.id.get_create_plist()
    for code, *_ in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise Unusable(
                f"unsupported format: {dataset.name} is compressed with the HDF5 filter {code}, which is not "
                "installed; set HDF5_PLUGIN_PATH to its folder, or store the data with gzip"
            )
