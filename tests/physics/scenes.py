"""Scanners and images that the tests of the measurement share."""

from functools import cache

import numpy as np

from ctuq.domains.chest.chest import CHEST
from ctuq.domains.chest.hounsfield import from_hu
from ctuq.domains.chest.phantom_anatomy import Chest, draw_chest, draw_slice
from ctuq.physics.scan_settings import Scan
from ctuq.physics.scanner import Scanner
from ctuq.physics.scanner_file import make_scanner
from ctuq.study.settings.resolve import resolve

_PAPER_SCAN = resolve("paper").scan.model_dump()


@cache
def scanner(size=64, views=72, arc_degrees=360, snr_db=50, kind="ct") -> Scanner:
    return study_scanner(size, views=views, arc_degrees=arc_degrees, snr_db=snr_db, kind=kind)


def study_scanner(size=64, **scan) -> Scanner:
    """As a chest study stores it, with these settings under `scan`."""
    return make_scanner(Scan(**_PAPER_SCAN | scan).spec(size, CHEST.attenuation()))


def radii(size: int) -> np.ndarray:
    """Each pixel's distance from the image's centre, in pixels."""
    return np.hypot(*(np.indices((size, size)) - (size - 1) / 2))


def phantom(seed: int, size: int = 64) -> tuple[np.ndarray, float, Chest]:
    """A generated slice, its pixel size in mm, and its patient."""
    rng = np.random.default_rng(seed)
    chest = draw_chest(rng)
    return from_hu(draw_slice(chest, rng.uniform(-110, 110), size, rng)), chest.field_mm / size, chest
