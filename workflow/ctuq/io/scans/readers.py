"""Open any file with the reader that suits it, and turn whatever goes wrong into a reason."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctuq.io.scans.dicom import open_dicom
from ctuq.io.scans.frames import Frame, Scan, Unusable, standard_frame
from ctuq.io.scans.staging import VOLUME_SUFFIX
from ctuq.io.scans.volumes import open_volume
from ctuq.io.scans.zips import split_member

# These say nothing about the file. Skipping it would silently change which patients a study uses.
_HOST_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EMFILE, errno.ENFILE}


@contextmanager
def as_unusable() -> Iterator[None]:
    """Decoders raise errors of every type on damaged files, and one bad file must not lose a run."""
    try:
        yield
    except (Unusable, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _HOST_FAULTS:
            raise
        if isinstance(error, OSError) and error.strerror:
            raise Unusable(f"cannot be read: {error.strerror}") from error
        if "Failed to allocate memory" in str(error):  # SimpleITK's MemoryError
            raise MemoryError(str(error)) from error
        raise Unusable(f"truncated or damaged: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    # SimpleITK's messages hold memory addresses and temporary paths, which differ from run to run.
    if "SimpleITK" in str(error):
        return "SimpleITK cannot read it"
    return " ".join(str(error).split())[:200] or type(error).__name__


def open_scan(root: Path, file: str) -> Scan:
    """Raises Unusable. What has no suffix of a volume is tried as DICOM."""
    with as_unusable():
        archive, _ = split_member(root, file)
        if not (archive or (root / file).is_file()):
            raise Unusable("cannot be read: a missing file, a broken link or a closed folder")
        if VOLUME_SUFFIX.search(file):
            return open_volume(root, file)
        if file.lower().endswith((".raw", ".zraw", ".raw.gz", ".raw.bz2")):
            raise Unusable("not a scan: pixel data that no .mhd or .nhdr header names")
        if archive and file.lower().endswith(".zip"):
            raise Unusable("not a scan: a zip inside a zip. Unpack the outer one")
        return open_dicom(root, file)


def read_frame(scan: Scan, index: int) -> Frame:
    """A frame, clipped and upright. Raises Unusable."""
    with as_unusable():
        return standard_frame(scan.read(index))
