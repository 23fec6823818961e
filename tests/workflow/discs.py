"""Generated discs that ASTRA scanned, in the files of the Helsinki Tomography Challenge."""

from pathlib import Path

import astra
import numpy as np
from PIL import Image

from ctuq.domains.disc.disc import DISC
from tests.data.measured_files import write_htc

TINY_HTC = Path(__file__).with_name("tiny_htc.yaml")
# Each disc's first angle and arc.
ARCS = {"01a": (0, 90), "01b": (200, 90), "04a": (330, 60), "07a": (100, 30), "07b": (250, 30)}
FIELD_MM = 512 * 0.1483223


def line_integrals(image, angles_degrees):
    """What the challenge's scanner measures of an `image` of attenuation per mm, without noise."""
    pixel_mm = FIELD_MM / len(image)
    pitch, source, detector = np.array([0.2, 410.66, 143.08]) / pixel_mm
    rays = astra.create_proj_geom("fanflat", pitch, 560, np.radians(angles_degrees), source, detector)
    projector = astra.create_projector("line_fanflat", rays, astra.create_vol_geom(*image.shape))
    stored, sinogram = astra.create_sino(image, projector)
    astra.data2d.delete(stored)
    astra.projector.delete(projector)
    return pixel_mm * sinogram


def write_disc(stem, seed, start, arc):
    random = np.random.default_rng(seed)
    draw = DISC.draw_phantom(random).draw_slice
    for kind, angles in {"full": np.arange(0, 361, 4), "limited": start + np.arange(0, arc + 1, 2.5)}.items():
        # Too dense by as much as the settings' linearisation takes back.
        sinogram = 1.25 * line_integrals(draw(0, 128, random), angles)
        write_htc(Path(f"{stem}_{kind}.mat"), sinogram + random.normal(0, 0.005, sinogram.shape), angles)
    Image.fromarray(draw(0, 512, random) > 0.0165).save(f"{stem}_recon_fbp_seg.png")


def write_discs(folder):
    folder.mkdir()
    for seed, (name, arc) in enumerate(ARCS.items()):
        write_disc(folder / f"htc2022_{name}", 100 + seed, *arc)
