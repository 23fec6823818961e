"""Which part of the circle each view stands for, whatever the order and spacing of the angles."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

# A narrower gap between views is always shared out between its two neighbours.
_BRIDGED_DEGREES = 20
# A wider one was not scanned if it is this many times the median gap, or the second widest.
_MEDIANS, _SECONDS = 8, 2


class Cell(NamedTuple):
    """A view stands for the degrees from `low` to `high`, as do `sharers` − 1 other views.

    `first` and `last` say that nothing was scanned before `low` or after `high`.
    """

    low: float
    high: float
    sharers: int
    first: bool
    last: bool


def view_cells(angles_degrees: Sequence[float]) -> list[Cell]:
    """Return a cell for each view. It reaches halfway to each neighbour, and as far into a gap."""
    places = [round(angle % 360, 4) % 360 for angle in angles_degrees]
    sharers = Counter(places)
    ring = sorted(sharers)
    if len(ring) == 1:
        return [Cell(ring[0] - 90, ring[0] + 90, len(places), True, True)] * len(places)
    gaps = [(after - place) % 360 for place, after in zip(ring, [*ring[1:], ring[0]], strict=True)]
    typical = median_low(gaps)
    widest = max(_BRIDGED_DEGREES, min(_MEDIANS * typical, _SECONDS * sorted(gaps)[-2], 180))
    cells = {}
    for k, place in enumerate(ring):
        before, after = gaps[k - 1], gaps[k]
        first, last = before > widest, after > widest
        inner = typical if first and last else min(before, after)
        low, high = place - (inner if first else before) / 2, place + (inner if last else after) / 2
        cells[place] = Cell(low, high, sharers[place], first, last)
    return [cells[place] for place in places]


def are_radians(angles: Sequence[float]) -> bool:
    """Say whether the angles, taken for radians, span a whole number of degrees up to a full turn.

    A scan that really spans so few degrees next to never does.
    """
    span = math.degrees(max(angles) - min(angles))
    if len(angles) < 3 or not 20 < span < 361:
        return False
    return any(abs(math.remainder(arc, 1)) < 1e-3 for arc in (span, span * len(angles) / (len(angles) - 1)))


def middle_views(angles_degrees: Sequence[float], arc_degrees: float) -> list[bool]:
    """Mark the views that span `arc_degrees` about the middle of the scan.

    The arc starts at the view nearest to half of it before the middle. Of two that are as near,
    the one with the lower angle starts it.
    """
    cells = view_cells(angles_degrees)
    starts = [angle for angle, cell in zip(angles_degrees, cells, strict=True) if cell.first]
    origin = min(starts or angles_degrees)
    along = [round(angle - origin, 4) % 360 for angle in angles_degrees]
    start = min(along, key=lambda angle: (round(abs(angle - (max(along) - arc_degrees) / 2), 3), angle))
    return [0 <= round(angle - start, 3) <= arc_degrees for angle in along]
