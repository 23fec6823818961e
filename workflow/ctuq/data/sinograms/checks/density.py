"""Check that a sinogram is in the study's units, by the density of the object that it shows.

Networks turn a sinogram in other units into a confident, wrong image, so it must be stopped before them.
"""

import numpy as np
from scipy import ndimage

from ctuq.data.sinograms.formats.stated import ATTENUATION
from ctuq.data.target import Target
from ctuq.domains.domain import Domain
from ctuq.physics.measure import project, with_fbp
from ctuq.physics.noise_floor import bootstrap_noise
from ctuq.physics.scanner import Scanner

_SIDES_PER_SIGMA = 64
# Metal, once it is blurred, covers at most this share of an image.
METAL_SHARE = 0.04


def density(sinogram: np.ndarray, scanner: Scanner, domain: Domain) -> float:
    """Return how dense most of the object is, where 1 is the domain's bulk material, such as water."""
    # A disc is measured alike, since the FBP of a short arc is too dark, and a noisy one too bright.
    axis = np.linspace(-1, 1, scanner.size)
    disc = project(scanner, _bulk(domain) * (np.hypot(axis, axis[:, None]) < 0.7))
    disc *= sinogram.any(1, keepdims=True) | (not scanner.geometry)
    noise = bootstrap_noise(sinogram)[0] * np.linalg.norm(disc) / np.linalg.norm(sinogram.astype(np.float64))
    values = _sorted_fbp(scanner, sinogram) / _mass_median(_sorted_fbp(scanner, disc + noise))
    # Metal can hold most of the mass.
    whole, beside_metal = _mass_median(values), _mass_median(values[: int(values.size * (1 - METAL_SHARE))])
    low, high = domain.typical_density
    return beside_metal if whole > high and low <= beside_metal <= high else whole


def scale_cure(target: Target, units: str) -> str:
    """Say what to check if a sinogram in these `units` comes out too dense or too light."""
    domain = target.domain
    if units == ATTENUATION:
        water = "" if domain.water is None else ", and water_per_mm"
        other = "for another kind of object than the study's use --method fbp"
        return f"check the lengths, which are in mm{water}, or {other}"
    scale = (
        f"the [0, 1] scale, where 0 is {domain.low:g} {domain.unit} and 1 is {domain.high:g} {domain.unit}"
    )
    if not target.geometry:
        return f"the study expects images on {scale}"
    return (
        f"the study expects sums along rays of {scale}, with lengths in pixels, so that a ray through 100 "
        f'pixels of {domain.bulk[0]} reads {100 * _bulk(domain):g}, or an .npz with units="attenuation" and '
        "pixel_mm"
    )


def _bulk(domain: Domain) -> float:
    return float(domain.to_scale(domain.bulk[1]))


def _sorted_fbp(scanner: Scanner, sinogram: np.ndarray) -> np.ndarray:
    """Return the values of the blurred FBP in rising order, with none below 0."""
    fbp = with_fbp(scanner, sinogram, sinogram)["fbp"].astype(np.float64)
    return np.sort(ndimage.gaussian_filter(fbp, scanner.size / _SIDES_PER_SIGMA).clip(0), axis=None)


def _mass_median(values: np.ndarray) -> float:
    """Return the one of the rising `values` that has half of their sum below it."""
    mass = np.cumsum(values)
    return float(values[min(int(mass.searchsorted(mass[-1] / 2)), values.size - 1)])
