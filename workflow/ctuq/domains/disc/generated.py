"""Generated discs, in attenuation per mm."""

import numpy as np

from ctuq.domains.disc.acrylic import ACRYLIC_PER_MM, DIAMETER_MM, FIELD_MM
from ctuq.domains.domain import Phantom


def draw_phantom(rng: np.random.Generator) -> Phantom:
    """A disc with a few round holes, which is the same at every height."""
    count = rng.integers(3, 9)
    centres_mm = 22 * np.sqrt(rng.uniform(size=count)) * np.exp(2j * np.pi * rng.uniform(size=count))
    radii_mm = rng.uniform(3, 8, count)

    def draw_slice(z_mm: float, size: int, rng: np.random.Generator) -> np.ndarray:
        pixel_mm = FIELD_MM / size
        axis_mm = (np.arange(size) - (size - 1) / 2) * pixel_mm
        place_mm = axis_mm + 1j * axis_mm[:, None]
        depth_mm = DIAMETER_MM / 2 - np.abs(place_mm)
        for centre_mm, radius_mm in zip(centres_mm, radii_mm, strict=True):
            depth_mm = np.minimum(depth_mm, np.abs(place_mm - centre_mm) - radius_mm)
        return ACRYLIC_PER_MM * np.clip(0.5 + depth_mm / pixel_mm, 0, 1)

    return Phantom(FIELD_MM, 1.0, draw_slice)
