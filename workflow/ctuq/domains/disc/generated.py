"""Generated discs, in attenuation per mm. Places are complex numbers, in mm from the centre of the field."""

import numpy as np

from ctuq.domains.disc.acrylic import ACRYLIC_PER_MM, DIAMETER_MM, FIELD_MM
from ctuq.domains.domain import Phantom

_CELLULAR_SHARE = 0.25
_OFF_CENTRE_MM = 1.5
_DENSITY_SPREAD = 0.01


def draw_phantom(rng: np.random.Generator) -> Phantom:
    """A disc that is divided into cells or has holes of many shapes. It is the same at every height."""
    from PIL import Image, ImageFilter

    from ctuq.domains.disc.holes import CANVAS, cells, packed_holes, places

    centre = complex(*rng.uniform(-_OFF_CENTRE_MM, _OFF_CENTRE_MM, 2))
    radius_mm = DIAMETER_MM / 2 + rng.normal(0, 0.1)
    draw_holes = cells if rng.uniform() < _CELLULAR_SHARE else packed_holes
    holes = draw_holes(rng, centre, rng.uniform(27.5, 32))
    # Blurring before the threshold rounds the corners, as a cutter does.
    rounded = holes.filter(ImageFilter.GaussianBlur(rng.uniform(0.15, 0.8) * CANVAS / FIELD_MM))
    solid = (np.asarray(rounded) < 128) & (np.abs(places(CANVAS) - centre) < radius_mm)
    density = ACRYLIC_PER_MM * (1 + _DENSITY_SPREAD * rng.normal())

    def draw_slice(z_mm: float, size: int, rng: np.random.Generator) -> np.ndarray:
        picture = Image.fromarray(solid.astype(np.float32))
        return density * np.asarray(picture.resize((size, size), Image.Resampling.BOX))

    return Phantom(FIELD_MM, 1.0, draw_slice)
