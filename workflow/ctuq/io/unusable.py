"""The error for a file or slice that is skipped while the run goes on."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

# These say nothing about the file. Skipping it would silently change which patients a study uses.
_HOST_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EMFILE, errno.ENFILE}


class Unusable(Exception):
    """A file or slice that is skipped. The message is the reason."""

    patient = series = ""


@contextmanager
def attributed_to(patient: str, series: str) -> Iterator[None]:
    """Attach this patient and series to any Unusable that the block raises."""
    try:
        yield
    except Unusable as reason:
        reason.patient, reason.series = patient, series
        raise


@contextmanager
def as_unusable() -> Iterator[None]:
    """Turn the errors of every type that decoders raise into Unusable, so that one bad file ends no run."""
    try:
        yield
    except (Unusable, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _HOST_FAULTS:
            raise
        if isinstance(error, OSError) and error.strerror:
            raise Unusable(f"cannot be read: {error.strerror}") from error
        raise Unusable(f"truncated or damaged: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    # SimpleITK's messages hold memory addresses and temporary paths, which differ from run to run.
    if "SimpleITK" in str(error):
        return "SimpleITK cannot read it"
    return " ".join(str(error).split())[:200] or type(error).__name__
