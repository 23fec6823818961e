"""The former place of these names, which are now in `arrays`."""

from ctuq.io.arrays import MEASUREMENTS, STATED_RANGE, own_kind

__all__ = ["MEASUREMENTS", "STATED_RANGE", "own_kind"]
