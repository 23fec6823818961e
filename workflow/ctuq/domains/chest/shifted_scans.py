"""Simulate out-of-distribution scans: a slice measured under a change that training never saw."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ctuq.domains.chest.anatomy import disc, lesion_place
from ctuq.domains.chest.hounsfield import HU_PER_UNIT
from ctuq.domains.chest.metal import implant_mask, metal_sinogram
from ctuq.errors import InputError
from ctuq.physics.measure import Measurement, cut_to_arc, measure_slice, project, with_fbp
from ctuq.physics.scanner import Scanner
from ctuq.seeds import derive_seed


def shift(
    kind: str,
    scanner: Scanner,
    truth: np.ndarray,
    pixel_mm: float,
    seed: int,
    options: Mapping[str, Any],
    fine: np.ndarray | None = None,
) -> Measurement:
    """Return the changed `truth`, its `sinogram` and `fbp`, and `region`: the changed pixels, or all.

    `seed` is the clean slice's, whose draw of the noise is kept, so that nothing else differs.
    `options` is the `shift` section of the settings. For "views", `scanner` already has the fewer views.
    If there is a `fine` image, the rays pass through that, with the same change over the same area.
    """
    clean, scanned = measure_slice(scanner, truth, seed, fine), truth if fine is None else fine
    noisy, before = clean["sinogram"], project(scanner, scanned)
    rng = np.random.default_rng(derive_seed(seed, kind))
    region = np.ones(truth.shape, bool)
    match kind:
        case "metal":
            truth, after, region = _metal(scanner, truth, scanned, pixel_mm, rng, options["metal"])
            noisy = scanner.noise.carry(noisy, before, after, rng)
        case "lesion":
            radius_mm = options["lesion"]["diameter_mm"] / 2
            region = disc(truth.shape, lesion_place(truth, pixel_mm, radius_mm, rng), radius_mm / pixel_mm)
            truth, scanned = (_with_lesion(image, region, options["lesion"]) for image in (truth, scanned))
            noisy = scanner.noise.carry(noisy, before, project(scanner, scanned), rng)
        case "noise":
            noisy = before + (noisy - before) * options["noise_factor"]
        case "views":
            return clean | {"region": region}
        case _:
            raise InputError(f"There is no shift {kind!r}. Choose among metal, lesion, noise and views.")
    return with_fbp(scanner, truth, cut_to_arc(scanner, noisy, seed)) | {"region": region}


def _metal(
    scanner: Scanner,
    truth: np.ndarray,
    scanned: np.ndarray,
    pixel_mm: float,
    rng: np.random.Generator,
    metal: Mapping[str, Any],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    implants = implant_mask(truth, pixel_mm, metal["diameter_mm"], metal["separation_mm"], metal["offset_mm"])
    # Every material on offer lies far above the top of the HU window.
    painted = np.where(implants, 1, truth)
    if not scanner.geometry:
        return painted, project(scanner, painted), implants
    beam = {name: metal[name] for name in ("material", "photons", "kvp")}
    return (
        painted,
        metal_sinogram(scanner, scanned, _on_grid(implants, scanned), pixel_mm, rng, **beam),
        implants,
    )


def _with_lesion(image: np.ndarray, nodule: np.ndarray, lesion: Mapping[str, Any]) -> np.ndarray:
    return np.clip(image + _on_grid(nodule, image) * lesion["contrast_hu"] / HU_PER_UNIT, 0, 1)


def _on_grid(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Upsample `mask` to the grid of `image`."""
    factor = len(image) // len(mask)
    return mask.repeat(factor, 0).repeat(factor, 1)
