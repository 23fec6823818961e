"""Simulate a scan of a slice with metal, with beam hardening and photon noise (Zhang and Yu, 2018)."""

from collections.abc import Mapping, Sequence

import numpy as np
import xraydb

from ctuq.domains.chest.anatomy import disc, find_spine
from ctuq.domains.chest.hounsfield import HU_PER_UNIT, to_hu
from ctuq.domains.chest.materials import MATERIALS
from ctuq.errors import InputError
from ctuq.physics.measure import project
from ctuq.physics.scanner import Scanner

REFERENCE_KEV = 70.0
WATER_PER_CM = 0.192
# The attenuation of a pixel of value 1, at the reference energy.
UNIT_PER_CM = WATER_PER_CM * HU_PER_UNIT / 1000

# Mass fractions. The bone is cortical, with its traces of sodium, magnesium and sulphur counted as oxygen.
WATER = {"H": 0.1119, "O": 0.8881}
BONE = {"H": 0.034, "C": 0.155, "N": 0.042, "O": 0.441, "P": 0.103, "Ca": 0.225}

_LOWEST_KEV = 20
_FILTER_G_CM2 = 0.8 * 2.7  # 8 mm of aluminium


def implant_mask(
    image: np.ndarray, pixel_mm: float, diameter_mm: float, separation_mm: float, offset_mm: Sequence[float]
) -> np.ndarray:
    """Mask two rods side by side in the spine, moved by `offset_mm`: [right, down] in the image."""
    right_mm, down_mm = offset_mm
    spine, radius = find_spine(image, pixel_mm), diameter_mm / 2 / pixel_mm
    left, right = (
        disc(image.shape, spine + np.array([down_mm, right_mm + side * separation_mm / 2]) / pixel_mm, radius)
        for side in (-1, 1)
    )
    return left | right


def mass_attenuation(mass_fractions: Mapping[str, float], kev: np.ndarray) -> np.ndarray:
    """Return μ/ρ of a mixture of elements in cm²/g, at each energy."""
    return np.sum(
        [share * xraydb.mu_elam(element, kev * 1e3) for element, share in mass_fractions.items()], 0
    )


def spectrum(kvp: float) -> tuple[np.ndarray, np.ndarray]:
    """Return energies in keV and their shares of the photons: Kramers' law, (kVp − E) / E, filtered."""
    if not _LOWEST_KEV < kvp <= 800:
        raise InputError(f"shift.metal.kvp must be above {_LOWEST_KEV} and at most 800, not {kvp}.")
    kev = np.arange(_LOWEST_KEV, kvp, dtype=float)
    photons = (kvp - kev) / kev * np.exp(-_FILTER_G_CM2 * mass_attenuation({"Al": 1.0}, kev))
    return kev, photons / photons.sum()


def metal_sinogram(
    scanner: Scanner,
    image: np.ndarray,
    implants: np.ndarray,
    pixel_mm: float,
    rng: np.random.Generator,
    *,
    material: str,
    photons: float,
    kvp: float,
) -> np.ndarray:
    """Return the water-corrected sinogram of `image` with metal at `implants`, scaled as `project` is.

    Both may be on the simulation's finer grid. `pixel_mm` is always that of the reconstruction's grid.
    """
    density, mass_fractions = MATERIALS[material]
    kev, shares = spectrum(kvp)
    per_cm = np.stack(
        [
            _tissue_attenuation(WATER, kev),
            _tissue_attenuation(BONE, kev),
            density * mass_attenuation(mass_fractions, kev),
        ]
    )

    bone = np.clip((to_hu(image) - 100) / 1400, 0, 1)
    tissue = np.where(implants, 0, image)
    parts = (tissue * (1 - bone), tissue * bone, implants)
    pixel_cm = pixel_mm / 10
    paths_cm = np.stack([project(scanner, part) for part in parts], axis=-1) * pixel_cm

    counts = rng.poisson(photons * _transmission(paths_cm, per_cm, shares))
    # A ray that no photon survives reads as one photon, so that its logarithm is finite.
    return _as_water(np.log(photons / np.maximum(counts, 1)), per_cm[0], shares) / pixel_cm


def _tissue_attenuation(mass_fractions: Mapping[str, float], kev: np.ndarray) -> np.ndarray:
    """Return μ per cm at each energy, for a tissue whose pixel value at the reference energy is 1."""
    per_gram = mass_attenuation(mass_fractions, np.append(kev, REFERENCE_KEV))
    return UNIT_PER_CM * per_gram[:-1] / per_gram[-1]


def _transmission(paths_cm: np.ndarray, per_cm: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return Σ_E share(E) exp(−Σ_m path_m μ_m(E)), for paths (..., materials) and μ (materials, E)."""
    return np.exp(-paths_cm @ per_cm) @ shares


def _as_water(log_attenuation: np.ndarray, water_per_cm: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Correct for beam hardening: return the path in cm through water of value 1 that attenuates as much."""
    # Noise takes rays through air below 0. Squares put the table's points where it bends the most.
    ends = np.array([min(log_attenuation.min(), 0), max(log_attenuation.max(), 1)])
    slopes = np.array([water_per_cm @ shares, water_per_cm.min()])
    low, high = ends / slopes
    paths_cm = low + (high - low) * np.linspace(0, 1, 2000) ** 2
    return np.interp(
        log_attenuation, -np.log(_transmission(paths_cm[:, None], water_per_cm[None], shares)), paths_cm
    )
