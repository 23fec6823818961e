"""Decide which slices of a file of sinograms are skipped. Each function raises Unusable if the file is.

A fault of most slices is one of the file's conventions. Its other slices then passed by chance, so it is
refused. Slices at the ends of an object show too little for their density or their misfit to count.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from statistics import median, median_low

import numpy as np

from ctuq.data.sinograms.checks.geometry import check_geometry
from ctuq.data.sinograms.checks.truth_fit import FAR_BETTER, WORST_MISFIT
from ctuq.data.sinograms.formats.stated import Projections
from ctuq.domains.domain import Domain
from ctuq.io.unusable import Unusable
from ctuq.physics.geometry import Geometry

_SAMPLE = 9
# A slice is at an end of its object if it has less than this share of the width of the widest.
_END_WIDTH = 0.5
# No slice is this many times as dense as its domain expects, whatever its width or its truth.
_DENSEST = 4
# Nor does a slice's density differ from its file's by this factor, if the domain allows that much.
_FROM_THE_REST = 1.7
# From less than half a turn, one slice's density is uncertain by this further factor.
HALF_TURN_DEGREES, _SHORT_ARC_SLACK = 170, 1.15
# A slice whose misfit is within this factor of the median slice's shares that one's verdict.
_LIKE_THE_REST = 1.5


def check_sample(sample: Iterable[np.ndarray], geometry: Geometry, stated: bool = True) -> None:
    """Refuse a file with the fault of the fullest sinogram in its `sample`, unless one of them fits."""
    fault = None
    for sinogram in sorted(sample, key=lambda one: -np.abs(one).sum(dtype=float)):
        if (verdict := check_geometry(sinogram, geometry, stated)).fits:
            return
        fault = fault or verdict.fault
    if fault:
        raise Unusable(fault)


def stored_faults(found: Projections, geometry: Geometry | None) -> dict[int, str]:
    """Return the faults of the slices as the file holds them: in their values, or against `geometry`."""
    # A wrong geometry is slow to check, so a long file that is wrong throughout is refused on a sample.
    if geometry and found.sinograms.count > _SAMPLE:
        check_sample(found.sample(_SAMPLE), geometry, found.states_geometry)
    faults, verdicts = {}, {}
    for frame, stored in enumerate(found.sinograms.entries()):
        if not np.abs(stored.astype(np.float64)).max() <= np.sqrt(np.finfo(np.float32).max):
            faults[frame] = "not a sinogram: it holds NaN or infinity"
        elif not stored.any():
            faults[frame] = "blank: every value is 0"
        elif geometry:
            verdicts[frame] = check_geometry(stored, geometry, found.states_geometry)
    misplaced = {frame: verdict.fault for frame, verdict in verdicts.items() if verdict.fault}
    if sum(verdict.fits for verdict in verdicts.values()) < len(misplaced):
        raise Unusable(misplaced[median_low(misplaced)])
    if len(faults := faults | misplaced) == found.sinograms.count:
        raise Unusable(faults[0])
    return faults


def refuse_if_most(faults: Mapping[int, str], checked: int) -> None:
    """Refuse a file if more than half of its `checked` slices have `faults`."""
    if len(faults) > checked / 2:
        share = f" (in {len(faults)} of {checked} slices)" if len(faults) < checked else ""
        raise Unusable(faults[median_low(faults)] + share)


def object_width(sinogram: np.ndarray) -> float:
    """Return the bins that a view's shadow covers, on any scale: (Σy)² / Σy². Noise alone has about 1."""
    views = sinogram[sinogram.any(1)].astype(np.float64)
    return float(np.median(views.sum(1) ** 2 / (views**2).sum(1)))


def object_ends(widths: Mapping[int, float], densities: Mapping[int, float], domain: Domain) -> set[int]:
    """Return the slices that are far narrower than the widest one, preferably of typical density."""
    low, high = domain.typical_density
    typical = [widths[frame] for frame, density in densities.items() if low <= density <= high]
    least = _END_WIDTH * max(typical or widths.values(), default=0)
    return {frame for frame, width in widths.items() if width < least}


def truth_faults(
    misfits: Mapping[int, float],
    ends: Collection[int],
    with_metal: Collection[int],
    search: Callable[[int], str | None],
    reference: str | None,
) -> dict[int, str]:
    """Return the faults of the slices that their truths do not fit. `search(frame)` is `TruthFit.fault`.

    A truth in the sinograms' own file may fit poorly, as with beam hardening, if it does so in all slices.
    So may any slice `with_metal`, which starves rays and lies beyond the top of the scale.
    """
    if not (ranked := sorted(misfits.keys() - set(ends), key=misfits.__getitem__)):
        return {}
    usual = misfits[middle := ranked[(len(ranked) - 1) // 2]]
    for frame in dict.fromkeys([middle, ranked[0]]):
        if fault := search(frame):
            raise Unusable(fault)
    if reference and usual > WORST_MISFIT:
        raise Unusable(_other_object(usual, reference))
    worst, faults = max(WORST_MISFIT, 0 if reference else FAR_BETTER * misfits[ranked[0]]), {}
    for frame, misfit in misfits.items():
        if misfit > _LIKE_THE_REST * usual and (fault := search(frame)):
            faults[frame] = fault
        elif misfit > worst and frame not in ends and frame not in with_metal:
            faults[frame] = _other_object(misfit, reference)
    return faults


def _other_object(misfit: float, reference: str | None) -> str:
    code = f"bad reference: {reference}" if reference else "sinogram and truth disagree: truth"
    return (
        f"{code} misses this sinogram by {misfit:.1%}, so it shows another object, or the object moved; "
        "check the files' names and the order of the slices"
    )


def scale_faults(
    densities: Mapping[int, float],
    ends: Collection[int],
    confirmed: Collection[int],
    short_arcs: Collection[int],
    domain: Domain,
    cure: str,
) -> dict[int, str]:
    """Return the faults of the slices whose density is wrong. Those `confirmed` have a truth that fits."""

    def fault(density: float) -> str:
        return (
            f"wrong scale: the object comes out {density:.3g} times as dense as {domain.bulk[0]}, and a "
            f"{domain.body} is near 1; {cure}"
        )

    low, high = domain.typical_density
    whole = {frame: density for frame, density in densities.items() if frame not in ends}
    refuse_if_most({frame: fault(one) for frame, one in whole.items() if not low <= one <= high}, len(whole))
    typical = [density for density in whole.values() if low <= density <= high]
    usual = median(typical) if len(typical) > 2 else min(typical, key=lambda one: abs(one - 1), default=1)

    def passes(frame: int, density: float) -> bool:
        if frame in ends or frame in confirmed:
            return density <= _DENSEST
        slack = _SHORT_ARC_SLACK if frame in short_arcs else 1
        return (
            max(low / slack, usual / _FROM_THE_REST) <= density <= min(high * slack, usual * _FROM_THE_REST)
        )

    return {frame: fault(density) for frame, density in densities.items() if not passes(frame, density)}
