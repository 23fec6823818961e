"""Whether a sinogram can have been measured with the geometry that is stated for it.

Real data are never quite consistent: beams harden, metal starves rays, objects overhang the detector. So
a poor fit alone is no fault, unless it is gross. A fault is a poor fit that one likely slip explains. What
noise adds to a fit does not count.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy  # loads scipy.optimize only once it is used
from scipy import ndimage

from ctuq.data.sinograms.checks.misfit import Misfit, noise_like
from ctuq.physics.centre import Mismatch, measured, mirror_mismatch, noise_of, shows_object
from ctuq.physics.geometry import Geometry

# A slip explains a misfit above the first share if it cuts it by the factor. The second needs no explanation.
_POOR, _GROSS, _BETTER = 0.015, 0.25, 3
# A centre may be off by this many bins, or by this share of the detector.
_CENTRE_BINS, _CENTRE_SHARE = 1.5, 1 / 400
# The widest fan that is tried has its source this many detector widths from the axis.
_NEAREST_SOURCE = 0.8
# Opposite views may differ by this share of their size and, in quadrature, by this many times their noise.
_ASYMMETRY, _NOISES = 0.08, 1.25

# Says why a sinogram does not fit its rays, if it does not.
Check = Callable[[np.ndarray, Geometry], str | None]


def geometry_fault(sinogram: np.ndarray, geometry: Geometry) -> str | None:
    """Say why line integrals (views, bins) do not fit `geometry`, and the cure. None if they may."""
    whole = np.asarray(sinogram, np.float64)
    if not shows_object(sinogram := whole[measured(whole)]):
        return None
    if _transposed(whole):
        return (
            "wrong geometry: its columns have equal sums and its rows do not, so it looks transposed, "
            "(bins, views) as from scikit-image's radon; swap its axes, and give one angle for each view"
        )
    return _not_line_integrals(sinogram) or rays_fault(whole, geometry)


def shared_fault(
    sinograms: Sequence[np.ndarray], geometry: Geometry, check: Check = geometry_fault
) -> str | None:
    """Return the fault of the fullest of the `sinograms` that has one, unless another fits `geometry`."""
    shared = None
    for sinogram in sorted(filter(has_object, sinograms), key=lambda one: -np.abs(one).sum(dtype=float)):
        if not (fault := check(sinogram, geometry)) and not leans_off_centre(sinogram, geometry):
            return None
        shared = shared or fault
    return shared


def leans_off_centre(sinogram: np.ndarray, geometry: Geometry) -> bool:
    """Return whether opposite views agree best about another centre, even if too weakly for a fault."""
    kept = measured(sinogram)
    mismatch = _mismatch(sinogram[kept].astype(np.float64), geometry.with_views(np.flatnonzero(kept)))
    return mismatch is not None and _far_from(mismatch.centres[mismatch.values.argmin()], geometry)


def has_object(sinogram: np.ndarray) -> bool:
    """Return whether the measured views show enough to be checked."""
    return shows_object(sinogram[measured(sinogram)].astype(np.float64))


def mirror_fault(sinogram: np.ndarray) -> str | None:
    """Check that the second half of the views mirrors the first, wherever both were measured."""
    pairs = np.stack(np.split(sinogram.astype(np.float64), 2))
    near, far = pairs[:, pairs.any(axis=2).all(axis=0)]
    if not near.size:
        return None
    difference = near - far[:, ::-1]
    size, total, noise = map(np.linalg.norm, (near, difference, noise_like(difference)))
    if total <= np.hypot(_ASYMMETRY * size, _NOISES * noise):
        return None
    share = np.sqrt(total**2 - noise**2) / size
    return f"wrong geometry: views half a turn apart differ by {share:.0%}, and should be mirror images"


def rays_fault(sinogram: np.ndarray, geometry: Geometry) -> str | None:
    """Check the angles, the centre and the fan as `geometry_fault` does, whatever the values stand for."""
    if not has_object(sinogram):
        return None
    sinogram = sinogram[kept := measured(sinogram)].astype(np.float64)
    geometry = geometry.with_views(np.flatnonzero(kept))
    air = _air(sinogram)
    misfit = Misfit(sinogram - (air or 0), truncated=air is None)
    if (stated := misfit(geometry)) > _POOR:
        if _shuffled(sinogram, geometry):
            return (
                "wrong geometry: views at neighbouring angles are no more alike than any two, so they look "
                "shuffled; give angles_degrees in the order in which the views are stored"
            )
        least, cause = _best_slip(misfit, geometry, sinogram)
        if least < stated / _BETTER:
            return f"wrong geometry: {cause}"
    if slip := _fine_slip(sinogram, geometry):
        return f"wrong geometry: {slip}"
    if stated > _GROSS and air is not None:
        return (
            f"wrong geometry: no object gives these readings, and the nearest is {stated:.0%} off; check the "
            "angles and their order, the centre and any fan's distances, and that the object kept still"
        )
    return None


def _transposed(sinogram: np.ndarray) -> bool:
    rows, columns = sinogram.sum(axis=1), sinogram.sum(axis=0)
    ends_are_air = max(abs(rows[0]), abs(rows[-1])) < 0.2 * rows.max()
    rows = rows[rows != 0]
    return bool(ends_are_air and columns.std() < 0.08 * columns.mean() and rows.std() > 0.25 * rows.mean())


def _ends(sinogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The smoothed views, and (views, 2, 2): at each end, the outermost bin and one within."""
    width = max(sinogram.shape[1] // 50, 2)
    smooth = ndimage.uniform_filter1d(sinogram, width | 1)
    return smooth, smooth[:, [[0, width], [-1, -1 - width]]]


def _air(sinogram: np.ndarray) -> float | None:
    """What both ends of nearly every view read, if that is next to nothing."""
    smooth, ends = _ends(sinogram)
    outermost = ends[..., 0]
    clear = np.percentile(np.abs(outermost), 98) < 0.04 * np.percentile(smooth, 95) + 2 * noise_of(sinogram)
    return float(np.median(outermost)) if clear else None


def _not_line_integrals(sinogram: np.ndarray) -> str | None:
    """Open beam is level at both ends of the detector. An overhanging object, even a hollow one, is not."""
    smooth, ends = _ends(sinogram)
    air, (low, high) = np.median(ends), np.percentile(smooth, [1, 99])
    if abs(np.median(ends[..., 0] - ends[..., 1])) > 0.03 * (high - low):
        return None
    if high - air < 0.25 * (air - low) and air - np.percentile(ends, 10) < 0.25 * (air - low):
        looks, cure = "raw counts", "-log((counts - dark) / (flat - dark))"
        if air < 0.2 * (air - low):
            looks, cure = "logarithms without their minus sign", "-sinogram"
        elif abs(air - 1) < 0.2:
            looks, cure = "transmissions", "-log(sinogram)"
        return (
            f"not line integrals: air reads {air:.3g} and the object less, so they look like {looks}; "
            f"save {cure}"
        )
    if air < -0.25 * (high - air):
        return (
            f"not line integrals: air reads {air:.3g}, and should read 0; divide the counts by the flat "
            "field before taking the logarithm"
        )
    return None


def _shuffled(sinogram: np.ndarray, geometry: Geometry) -> bool:
    angles = np.array(geometry.angles_degrees) % 360
    order = np.argsort(angles, kind="stable")
    # Views that are farther apart may well differ as much as any two.
    if np.count_nonzero(close := np.diff(angles[order]) <= 12) < 12:
        return False
    smooth = ndimage.gaussian_filter1d(sinogram[order], geometry.bins / 24)
    smooth -= smooth.mean(axis=1, keepdims=True)
    any_two = 2 * smooth.var(axis=0).mean()
    # Those of a round, centred object differ only by noise.
    differ = any_two > 1e-3 * smooth.var() + 2 * noise_of(sinogram) ** 2
    return bool(differ and np.mean(np.diff(smooth, axis=0)[close] ** 2) > 0.6 * any_two)


def _best_slip(misfit: Misfit, geometry: Geometry, sinogram: np.ndarray) -> tuple[float, str]:
    """The least misfit that undoing one slip leaves, and that slip."""
    slips = [(misfit(other), cause) for other, cause in _other_angles(geometry)]
    if (centre := _mirror_centre(sinogram, geometry)) is None and geometry.arc_degrees >= 90:
        centre = scipy.optimize.minimize_scalar(
            lambda centre: misfit(replace(geometry, centre_bin=centre)),
            bounds=(0.25 * geometry.bins, 0.75 * geometry.bins),
            options={"xatol": 0.1},
        ).x
    if centre is not None and _far_from(centre, geometry):
        slips.append((misfit(replace(geometry, centre_bin=centre)), _wrong_centre(centre, geometry)))
    if geometry.arc_degrees >= 170:
        limit = 1 / _NEAREST_SOURCE
        fan = scipy.optimize.minimize_scalar(
            lambda width: misfit(_with_fan(geometry, width)), bounds=(-limit, limit), options={"xatol": 0.01}
        )
        slips.append((fan.fun, _wrong_fan(fan.x, geometry)))
    return min(slips, default=(np.inf, ""))


def _other_angles(geometry: Geometry) -> Iterator[tuple[Geometry, str]]:
    angles = np.array(geometry.angles_degrees)
    span = np.ptp(angles)
    for arc in (180, 360) if span else ():
        for reached in (arc * (1 - 1 / geometry.views), arc):
            yield (
                replace(geometry, angles_degrees=tuple(angles * reached / span)),
                f"the first and the last view seem to be {reached:.4g}° apart, in a scan of {arc}°, and the "
                f"angles say {span:.4g}°; correct angles_degrees",
            )
    if geometry.source_mm is not None:
        yield _with_fan(geometry, -_fan_width(geometry)), _wrong_fan(-_fan_width(geometry), geometry)


def _fine_slip(sinogram: np.ndarray, geometry: Geometry) -> str | None:
    """Opposite rays show slips that are too small to change a blurred sinogram."""
    if (stated := _mismatch(sinogram, geometry)) is None:
        return None
    # Mismatches are squares.
    enough = stated.at(geometry.centre_bin) / _BETTER**2
    centre = stated.best()
    if centre is not None and _far_from(centre, geometry) and stated.at(centre) < enough:
        return _wrong_centre(centre, geometry)
    if geometry.arc_degrees < 359 or not enough > (_POOR / _BETTER) ** 2:
        return None

    def with_fan(width: float) -> float:
        mismatch = _mismatch(sinogram, _with_fan(geometry, width))
        return mismatch.at(geometry.centre_bin) if mismatch else np.inf

    limit = 1 / _NEAREST_SOURCE
    fan = scipy.optimize.minimize_scalar(with_fan, bounds=(-limit, limit), options={"xatol": 0.005})
    return _wrong_fan(fan.x, geometry) if fan.fun < enough else None


def _mismatch(sinogram: np.ndarray, geometry: Geometry) -> Mismatch | None:
    """A fan's rays are first sorted into parallel views, by moving each bin along the angles."""
    angles = np.array(geometry.angles_degrees)
    if geometry.source_mm is None:
        return mirror_mismatch(sinogram, angles)
    if geometry.arc_degrees < 359:
        return None
    offsets = (np.arange(geometry.bins) - geometry.centre_bin) * geometry.axis_bin_mm
    tilts = np.degrees(np.arctan(offsets / geometry.source_mm))
    columns = zip(tilts, sinogram.T, strict=True)
    parallel = [np.interp(angles, angles - tilt, column, period=360) for tilt, column in columns]
    return mirror_mismatch(np.stack(parallel, axis=1), angles)


def _mirror_centre(sinogram: np.ndarray, geometry: Geometry) -> float | None:
    return mismatch.best() if (mismatch := _mismatch(sinogram, geometry)) else None


def _far_from(centre: float, geometry: Geometry) -> bool:
    return abs(centre - geometry.centre_bin) > max(_CENTRE_BINS, _CENTRE_SHARE * geometry.bins)


def _wrong_centre(centre: float, geometry: Geometry) -> str:
    cure = "give that with --centre, or as centre_bin"
    if not _far_from(geometry.bins - 1 - centre, geometry):
        cure = f"the bins may be in reverse order, so flip them, or else {cure}"
    return f"the centre of rotation seems to be at bin {centre:.1f}, not {geometry.centre_bin:g}; {cure}"


def _fan_width(geometry: Geometry) -> float:
    """The detector's width at the axis over the source's distance. 0 for parallel rays."""
    return geometry.bins * geometry.axis_bin_mm / (geometry.source_mm or np.inf)


def _with_fan(geometry: Geometry, width: float) -> Geometry:
    """The same detector with a fan of that `_fan_width`. A negative one turns the other way."""
    return replace(
        geometry,
        size=1,
        pixel_mm=1.0,
        offset_mm=(0, 0),
        angles_degrees=tuple(np.copysign(1, width) * np.array(geometry.angles_degrees)),
        bin_mm=1.0,
        source_mm=geometry.bins / max(abs(width), 1e-6),
        detector_mm=0.0,
    )


def _wrong_fan(width: float, geometry: Geometry) -> str:
    stated = _fan_width(geometry)
    seen, said = (f"{2 * np.degrees(np.arctan(abs(one) / 2)):.0f}°" for one in (width, stated))
    if not stated:
        return f"the rays seem to be a fan about {seen} wide, not parallel; give source_mm and detector_mm"
    if abs(width) < 0.2 * stated:
        return f"the rays seem to be parallel, not a fan {said} wide; check source_mm, detector_mm and bin_mm"
    if width < 0:
        return "the fan seems to turn the other way; negate angles_degrees, or reverse the order of the bins"
    return (
        f"the fan seems to be about {seen} wide, not {said}; source_mm and detector_mm are both measured "
        "from the centre of rotation, and bin_mm on the detector"
    )
