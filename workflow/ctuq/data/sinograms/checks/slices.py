"""Which slices of a file of sinograms are skipped, and when the whole file is.

A fault of most slices is one of the file's conventions. Its other slices then passed by chance, so it is
refused. Slices at the ends of an object show too little for their density or their misfit to count.
"""

from collections.abc import Callable, Collection, Mapping
from statistics import median, median_low

import numpy as np

from ctuq.data.sinograms.checks.density import Density
from ctuq.data.sinograms.checks.geometry import (
    Check,
    geometry_fault,
    has_object,
    leans_off_centre,
    shared_fault,
)
from ctuq.data.sinograms.checks.truth_fit import FAR_BETTER, WORST_MISFIT
from ctuq.data.sinograms.formats.stated import Projections
from ctuq.io.unusable import Unusable
from ctuq.physics.geometry import Geometry

_SAMPLE = 9
# A slice is at an end of its object if it has less than this share of the width of the widest.
_END_WIDTH = 0.5
# No slice is this many times as dense as its domain expects, whatever its width or its truth.
_DENSEST = 4
# Nor does a slice's density differ from its file's by this factor, if the domain allows that much.
_FROM_THE_REST = 1.7
# A slice whose misfit is within this factor of the median slice's shares that one's verdict.
_LIKE_THE_REST = 1.5


def stored_faults(
    found: Projections, geometry: Geometry | None, check: Check = geometry_fault
) -> dict[int, str]:
    """Check each slice as the file holds it, against its rays `geometry` if it has any. Raises Unusable."""
    # The search for a cause is slow, so a long file that is wrong throughout is refused on a sample.
    if (
        geometry
        and found.sinograms.count > _SAMPLE
        and (fault := shared_fault(found.sample(_SAMPLE), geometry, check))
    ):
        raise Unusable(fault)
    faults, misplaced, passed = {}, {}, set()
    for frame, stored in enumerate(found.sinograms.entries()):
        if not np.abs(stored.astype(np.float64)).max() <= np.sqrt(np.finfo(np.float32).max):
            faults[frame] = "not a sinogram: it holds NaN or infinity"
        elif not stored.any():
            faults[frame] = "blank: every value is 0"
        elif geometry and has_object(stored):
            if fault := check(stored, geometry):
                misplaced[frame] = fault
            else:
                passed.add(frame)
    if geometry and misplaced:
        # A slice that shows too little for a fault of its own may still side with those that have one.
        rest = (stored for frame, stored in enumerate(found.sinograms.entries()) if frame in passed)
        if sum(not leans_off_centre(stored, geometry) for stored in rest) < len(misplaced):
            raise Unusable(misplaced[median_low(misplaced)])
    if len(faults := faults | misplaced) == found.sinograms.count:
        raise Unusable(faults[0])
    return faults


def refuse_if_most(faults: Mapping[int, str], checked: int) -> None:
    """Raise Unusable if more than half of the `checked` slices have `faults`."""
    if len(faults) > checked / 2:
        share = f" (in {len(faults)} of {checked} slices)" if len(faults) < checked else ""
        raise Unusable(faults[median_low(faults)] + share)


def object_width(sinogram: np.ndarray) -> float:
    """Return the bins that a view's shadow covers, on any scale: (Σy)² / Σy². Noise alone has about 1."""
    views = sinogram[sinogram.any(1)].astype(np.float64)
    return float(np.median(views.sum(1) ** 2 / (views**2).sum(1)))


def object_ends(widths: Mapping[int, float], densities: Mapping[int, Density]) -> set[int]:
    """Return the slices that are far narrower than the widest one, preferably of typical density."""
    sound = [widths[frame] for frame, one in densities.items() if one.typical]
    least = _END_WIDTH * max(sound or widths.values(), default=0)
    return {frame for frame, width in widths.items() if width < least}


def truth_faults(
    misfits: Mapping[int, float],
    ends: Collection[int],
    with_metal: Collection[int],
    search: Callable[[int], str | None],
    reference: str | None,
) -> dict[int, str]:
    """`search(frame)` is the change by which a slice's truth would fit far better. Raises Unusable.

    A truth in the sinograms' own file may fit poorly, as with beam hardening, if it does so in all slices.
    So may any slice `with_metal`, which starves rays and lies beyond the top of the scale.
    """
    if not (ranked := sorted(misfits.keys() - set(ends), key=misfits.__getitem__)):
        return {}

    def disagreement(frame: int) -> str | None:
        cure = "correct one of them, or leave truth out if the sinogram is right"
        return f"sinogram and truth disagree: {change}; {cure}" if (change := search(frame)) else None

    def stranger(misfit: float) -> str:
        if reference:
            return (
                f"bad reference: {reference} misses this sinogram by {misfit:.1%}, so it shows another "
                "object, or the object moved; check the files' names"
            )
        return (
            f"sinogram and truth disagree: truth misses it by {misfit:.1%}, far more than in the file's "
            "best slice, so it is of another slice; check their order"
        )

    usual = misfits[middle := ranked[(len(ranked) - 1) // 2]]
    for frame in dict.fromkeys([middle, ranked[0]]):
        if fault := disagreement(frame):
            raise Unusable(fault)
    if reference and usual > WORST_MISFIT:
        raise Unusable(stranger(usual))
    worst, faults = max(WORST_MISFIT, 0 if reference else FAR_BETTER * misfits[ranked[0]]), {}
    for frame, misfit in misfits.items():
        if misfit > _LIKE_THE_REST * usual and (fault := disagreement(frame)):
            faults[frame] = fault
        elif misfit > worst and frame not in ends and frame not in with_metal:
            faults[frame] = stranger(misfit)
    return faults


def scale_faults(
    densities: Mapping[int, Density],
    ends: Collection[int],
    confirmed: Collection[int],
    describe: Callable[[float], str],
) -> dict[int, str]:
    """The slices `confirmed` have a truth that fits. `describe` words a wrong scale. Raises Unusable."""
    whole = {frame: one for frame, one in densities.items() if frame not in ends}
    refuse_if_most({at: describe(one.scale) for at, one in whole.items() if not one.typical}, len(whole))
    typical = [one.scale for one in whole.values() if one.typical]
    usual = median(typical) if len(typical) > 2 else min(typical, key=lambda scale: abs(scale - 1), default=1)

    def passes(frame: int, one: Density) -> bool:
        if frame in ends or frame in confirmed:
            return one.scale <= _DENSEST
        return one.possible and 1 / _FROM_THE_REST <= one.scale / usual <= _FROM_THE_REST

    return {frame: describe(one.scale) for frame, one in densities.items() if not passes(frame, one)}
