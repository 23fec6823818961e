"""The error for a file or slice that is skipped while the run goes on."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

# These say nothing about the file. Skipping it would silently change which patients a study uses.
_HOST_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EMFILE, errno.ENFILE}


class Unusable(Exception):
    """A file or slice that is skipped. The message is the reason. A DICOM header may still name its owner."""

    patient = series = ""


@contextmanager
def as_unusable(wording: str = "{}") -> Iterator[None]:
    """Turn the errors of every type that decoders raise into Unusable, so that one bad file ends no run.

    The reason for a damaged file is `wording`, with the decoder's own words in place of {}.
    """
    try:
        yield
    except (Unusable, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _HOST_FAULTS:
            raise
        # A damaged zip gives EINVAL, by a seek to before its start.
        if isinstance(error, OSError) and error.strerror and error.errno != errno.EINVAL:
            raise Unusable(f"cannot be read: {error.strerror}") from error
        raise Unusable(f"truncated or damaged: {wording.format(_cause(error))}") from error


def _cause(error: Exception) -> str:
    # SimpleITK's messages hold memory addresses and temporary paths, which differ from run to run.
    if "SimpleITK" in str(error):
        return "SimpleITK cannot read it"
    return " ".join(str(error).split())[:200] or type(error).__name__
