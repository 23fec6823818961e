"""The former place of VOLUME_SUFFIX, which is now in `files`."""

from ctuq.data.scans.volumes.files import VOLUME_SUFFIX

__all__ = ["VOLUME_SUFFIX"]
