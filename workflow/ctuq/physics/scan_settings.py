"""What the settings under `scan` mean for the noise and the simulation, in numbers and in words.

`geometry_of` reads the rest of them.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ctuq.physics.geometry import fan_distances_mm, geometry_of

if TYPE_CHECKING:
    import numpy as np

# For each ray, unless scan.photons is set.
_PHOTONS = 1e5
# For each weight: measured while a matrix is built and transposed, and once it is held twice.
_BUILDING_BYTES, _HELD_BYTES = 34, 16


def study_scanner_arrays(
    size: int, scan: Mapping[str, Any], attenuation_per_mm: float
) -> dict[str, "np.ndarray"]:
    """The `scanner_arrays` of a study, in which a pixel of value 1 has `attenuation_per_mm`."""
    from ctuq.physics.noise import PoissonNoise
    from ctuq.physics.scanner import Simulation, scanner_arrays

    noise, arcs = None, scan["arcs_degrees"] and tuple(scan["arcs_degrees"])
    if scan["noise"] == "poisson":
        noise = PoissonNoise(scan["photons"] or _PHOTONS, attenuation_per_mm * scan["field_mm"] / size)
    return scanner_arrays(geometry_of(size, scan), noise, Simulation(scan["oversample"], arcs))


def stated_noise(scan: Mapping[str, Any]) -> tuple[float | None, float | None]:
    """The SNR in dB of Gaussian noise and the photons a ray of Poisson noise, of which one is None."""
    return (None, scan["photons"] or _PHOTONS) if scan["noise"] == "poisson" else (scan["snr_db"], None)


def half_the_views(scan: Mapping[str, Any]) -> dict[str, Any]:
    """Over the same arc. Of listed angles, every other one in rising order."""
    angles = scan["angles_degrees"]
    return {**scan, "views": scan["views"] // 2, "angles_degrees": angles and sorted(angles)[::2]}


def projector_bytes(size: int, scan: Mapping[str, Any]) -> float:
    """About the most memory that a job needs for the matrices, while it builds or simulates with them."""
    geometry, factor = geometry_of(size, scan), scan["oversample"]
    bins_a_pixel = 1 / geometry.beam.axis_bin_pixels if geometry.has_rays else 1
    # In each row of pixels, a bin has a weight for those that it covers and one more, and two at least.
    own, fine = (
        size**2 * geometry.distinct_views * times * (bins_a_pixel + max(times, bins_a_pixel))
        for times in (1, factor)
    )
    return max(_BUILDING_BYTES * own, _HELD_BYTES * (own + fine))


def describe_scan(size: int, scan: Mapping[str, Any]) -> str:
    """Sentences that say how each slice was measured, and on which grid."""
    geometry = geometry_of(size, scan)
    if not geometry.has_rays:
        return f"Each slice was observed as Y = X + Gaussian noise, at {scan['snr_db']:g} dB."
    views = f"{geometry.views} {scan['beam']}-beam views over {scan['arc_degrees']:g}°"
    if angles := scan["angles_degrees"]:
        views = f"{geometry.views} {scan['beam']}-beam views from {min(angles):g}° to {max(angles):g}°"
    if geometry.mirrored:
        views += f" ({geometry.distinct_views} distinct directions)"
    noise = f"Gaussian noise at {scan['snr_db']:g} dB"
    if scan["noise"] == "poisson":
        noise = f"Poisson noise of {scan['photons'] or _PHOTONS:,.0f} photons a ray"
    sentences = [f"Each slice was measured with {views}, with {noise}."]
    if scan["arcs_degrees"]:
        arcs = ", ".join(f"{arc:g}°" for arc in sorted(set(scan["arcs_degrees"])))
        sentences.append(f"It kept the middle views only, over an arc drawn from {arcs}.")
    if scan["beam"] == "fan":
        source, detector = fan_distances_mm(scan)
        sentences.append(f"The source was {source:g} mm from the axis, and the detector {detector:g} mm.")
    if scan["beam"] == "fan" or scan["noise"] == "poisson" or scan["bin_mm"]:
        sentences.append(f"Every slice was taken to be {scan['field_mm']:g} mm wide.")
    return " ".join([*sentences, describe_grid(size, scan)])


def describe_grid(size: int, scan: Mapping[str, Any]) -> str:
    """A sentence that says whether the simulation shared the reconstruction's grid."""
    own, fine = (f"{side} × {side}" for side in (size, size * scan["oversample"]))
    if scan["oversample"] == 1:
        return f"Scans were simulated on the reconstruction's own {own} grid, which flatters the results."
    return f"Scans were simulated on a {fine} grid, finer than the reconstruction's {own}."
