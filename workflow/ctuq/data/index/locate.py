"""Find and index the files, folders and zips that a user names."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from ctuq.data.index.folders import list_files
from ctuq.data.index.indexing import index_files, merge_indexes
from ctuq.data.scans.volumes.files import other_half
from ctuq.domains.domain import Domain
from ctuq.errors import InputError


def find_files(paths: Sequence[Path]) -> tuple[Path, list[str]]:
    """Return the deepest folder that holds all `paths`, and their files relative to it, each once."""
    if not paths:
        raise InputError("No path was given. Name a scan, a zip or a folder of scans.")
    folders, files = [], set()
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            raise InputError(f"{path} does not exist or cannot be reached. Check the path.")
        # A link keeps its own name, since its target's may have lost the suffix that tells the format.
        folder = (path if path.is_dir() else path.parent).resolve()
        folders.append(folder)
        files |= {folder / name for name in (list_files(path) if path.is_dir() else [_scan_name(path)])}
    root = Path(os.path.commonpath(folders))
    return root, sorted(file.relative_to(root).as_posix() for file in files)


def _scan_name(path: Path) -> str:
    """Return the name of `path`, or that of its header if it is the .img of a NIfTI pair."""
    headers = other_half(path.name, "img", "hdr")
    return next((name for name in headers if path.with_name(name).is_file()), path.name)


def index_paths(paths: Sequence[Path], domain: Domain) -> tuple[Path, pd.DataFrame]:
    """Return the root and the merged index of `paths`, as `read_slices` takes them."""
    root, files = find_files(paths)
    return root, merge_indexes([index_files(root, counted(files), domain)], domain)


def counted(files: Sequence[str]) -> Iterable[str]:
    """Iterate over `files`, with a progress bar if there is a terminal."""
    return tqdm(files, "Reading", unit="file", leave=False) if sys.stderr.isatty() else files
