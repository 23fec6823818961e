"""A slice measured under a change that the training set never held."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ctuq.domains.chest.anatomy import disc, lesion_place
from ctuq.domains.chest.metal import implant_mask, metal_sinogram
from ctuq.domains.chest.units import HU_PER_UNIT
from ctuq.errors import InputError
from ctuq.physics.measure import Measurement, measure, project, with_fbp
from ctuq.physics.scanner import Scanner
from ctuq.seeds import derive_seed


def shift(
    kind: str, scanner: Scanner, truth: np.ndarray, pixel_mm: float, seed: int, options: Mapping[str, Any]
) -> Measurement:
    """The changed `truth`, its `sinogram` and `fbp`, and `region`: the changed pixels, or all of them.

    `seed` is the clean slice's, whose Gaussian noise is added again, so that nothing else differs.
    `options` is the `shift` section of the settings. For "views", `scanner` already has the fewer views.
    """
    [clean] = measure(scanner, truth[None], [seed])
    noiseless = project(scanner, truth)
    noise = clean["sinogram"] - noiseless
    rng = np.random.default_rng(derive_seed(seed, kind))
    region = np.ones(truth.shape, bool)
    match kind:
        case "metal":
            truth, noiseless, region = _metal(scanner, truth, pixel_mm, rng, options["metal"])
        case "lesion":
            truth, region = _lesion(truth, pixel_mm, rng, options["lesion"])
            noiseless = project(scanner, truth)
        case "noise":
            noise *= options["noise_factor"]
        case "views":
            return clean | {"region": region}
        case _:
            raise InputError(f"There is no shift {kind!r}. Choose among metal, lesion, noise and views.")
    return with_fbp(scanner, truth, noiseless + noise) | {"region": region}


def _metal(
    scanner: Scanner, truth: np.ndarray, pixel_mm: float, rng: np.random.Generator, metal: Mapping[str, Any]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    implants = implant_mask(truth, pixel_mm, metal["diameter_mm"], metal["separation_mm"], metal["offset_mm"])
    # Every material on offer lies far above the top of the HU window.
    painted = np.where(implants, 1, truth)
    if not scanner.geometry.has_rays:
        return painted, project(scanner, painted), implants
    beam = {name: metal[name] for name in ("material", "photons", "kvp")}
    return painted, metal_sinogram(scanner, truth, implants, pixel_mm, rng, **beam), implants


def _lesion(
    truth: np.ndarray, pixel_mm: float, rng: np.random.Generator, lesion: Mapping[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    radius_mm = lesion["diameter_mm"] / 2
    nodule = disc(truth.shape, lesion_place(truth, pixel_mm, radius_mm, rng), radius_mm / pixel_mm)
    return np.clip(truth + nodule * lesion["contrast_hu"] / HU_PER_UNIT, 0, 1), nodule
