"""Generate discs, in attenuation per mm. Holes are drawn white, within `reach_mm` of `centre`.

Places are complex numbers, in mm from the centre of the field.
"""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from ctuq.domains.disc.acrylic import ACRYLIC_PER_MM, DIAMETER_MM, FIELD_MM
from ctuq.domains.domain import Phantom

_CELLULAR_SHARE = 0.25
_OFF_CENTRE_MM = 1.5
_DENSITY_SPREAD = 0.01
_CANVAS = 512
# Enough to tell whether two holes touch, and to interpolate a distance.
_COARSE = 128
_TRIES = 250
_AROUND = np.linspace(0, 2 * np.pi, 48, endpoint=False)


def draw_phantom(rng: np.random.Generator) -> Phantom:
    """Draw a disc that is divided into cells or has holes of many shapes. It is the same at every height."""
    centre = complex(*rng.uniform(-_OFF_CENTRE_MM, _OFF_CENTRE_MM, 2))
    radius_mm = DIAMETER_MM / 2 + rng.normal(0, 0.1)
    draw_holes = _cells if rng.uniform() < _CELLULAR_SHARE else _packed_holes
    holes = draw_holes(rng, centre, rng.uniform(27.5, 32))
    # Blurring before the threshold rounds the corners, as a cutter does.
    rounded = holes.filter(ImageFilter.GaussianBlur(rng.uniform(0.15, 0.8) * _CANVAS / FIELD_MM))
    solid = (np.asarray(rounded) < 128) & (np.abs(_places(_CANVAS) - centre) < radius_mm)
    density = ACRYLIC_PER_MM * (1 + _DENSITY_SPREAD * rng.normal())

    def draw_slice(z_mm: float, size: int, rng: np.random.Generator) -> np.ndarray:
        picture = Image.fromarray(solid.astype(np.float32))
        return density * np.asarray(picture.resize((size, size), Image.Resampling.BOX))

    return Phantom(FIELD_MM, 1.0, draw_slice)


@cache
def _places(size: int) -> np.ndarray:
    """Return the centres of size × size pixels."""
    axis = (np.arange(size, dtype=np.float32) - (size - 1) / 2) * FIELD_MM / size
    return axis + 1j * axis[:, None]


def _cells(rng: np.random.Generator, centre: complex, reach_mm: float) -> Image.Image:
    """Draw Voronoi cells between walls, which may be bent. Some cells stay solid."""
    count = int(rng.integers(3, 17))
    seeds = reach_mm * np.sqrt(rng.uniform(size=count)) * _directions(rng, count)
    at = flat = _places(_COARSE) - centre
    for bend_mm in rng.uniform(0, 2.5, 3) * (rng.uniform() < 0.5):
        wave = (flat * _directions(rng) * rng.uniform(0.05, 0.2)).real + rng.uniform(0, 2 * np.pi)
        at = at + bend_mm * _directions(rng) * np.sin(wave)
    squares = np.abs(at[..., None] - seeds) ** 2
    own = squares.argmin(-1)
    apart = np.abs(seeds[:, None] - seeds) + np.eye(count)
    to_walls = (squares - squares.min(-1, keepdims=True)) / (2 * apart[own])
    to_wall = np.where(np.arange(count) == own[..., None], np.inf, to_walls).min(-1)
    depth = np.minimum(to_wall - rng.uniform(1, 3.5), reach_mm - np.abs(flat))
    depth = np.where((rng.uniform(size=count) < rng.uniform(0, 0.3))[own], -1, depth)
    fine = Image.fromarray(depth.astype(np.float32)).resize((_CANVAS, _CANVAS), Image.Resampling.BILINEAR)
    return Image.fromarray(np.asarray(fine) > 0).convert("L")


def _packed_holes(rng: np.random.Generator, centre: complex, reach_mm: float) -> Image.Image:
    """Draw separate holes of a few kinds, placed at random from the largest down."""
    count, gap_mm = rng.integers(2, 18), rng.uniform(1.2, 4)
    mixture = rng.dirichlet(np.full(len(_SHAPES), 0.5))
    radius_mm = reach_mm * np.sqrt(rng.uniform(0.2, 0.65) / count)
    holes, taken = Image.new("L", (_CANVAS, _CANVAS)), np.zeros((_COARSE, _COARSE), bool)
    for size_mm in sorted(radius_mm * rng.lognormal(0, 0.25, count), reverse=True):
        shape = _SHAPES[rng.choice(len(_SHAPES), p=mixture)](rng)
        shape = shape - shape.mean()
        shape /= np.sqrt(abs((shape.conj() * np.roll(shape, -1)).imag.sum()) / (2 * np.pi))
        sizes_mm = size_mm * np.linspace(1, 0.45, _TRIES)
        middles = reach_mm * np.sqrt(rng.uniform(size=_TRIES)) * _directions(rng, _TRIES)
        outlines = middles[:, None] + (sizes_mm * _directions(rng, _TRIES))[:, None] * shape
        for outline in outlines[np.abs(outlines).max(1) < reach_mm] + centre:
            if not (taken & _covered(outline, 0)).any():
                ImageDraw.Draw(holes).polygon(_corners(outline, _CANVAS), 255)
                taken |= _covered(outline, gap_mm)
                break
    return holes


def _directions(rng: np.random.Generator, count: int = 1) -> np.ndarray:
    return np.exp(2j * np.pi * rng.uniform(size=count))


def _corners(outline: np.ndarray, size: int) -> list[float]:
    return (outline * size / FIELD_MM + size * (0.5 + 0.5j)).view(np.float64).tolist()


def _covered(outline: np.ndarray, margin_mm: float) -> np.ndarray:
    picture, corners = Image.new("1", (_COARSE, _COARSE)), _corners(outline, _COARSE)
    pen = ImageDraw.Draw(picture)
    pen.polygon(corners, 1)
    if margin_mm:
        pen.line(corners + corners[:4], 1, round(2 * margin_mm * _COARSE / FIELD_MM), "curve")
    return np.asarray(picture)


def _stretched(outline: np.ndarray, rng: np.random.Generator, most: float) -> np.ndarray:
    return outline.real * rng.uniform(1, most) + 1j * outline.imag


def _ellipse(rng: np.random.Generator) -> np.ndarray:
    return _stretched(np.exp(1j * _AROUND), rng, 2.5)


def _polygon(rng: np.random.Generator) -> np.ndarray:
    corners, unevenness = rng.integers(3, 9), rng.uniform(0, 0.4)
    turns = (np.arange(corners) + rng.uniform(-unevenness, unevenness, corners)) / corners
    radii = 1 + rng.uniform(-unevenness, unevenness, corners)
    return _stretched(radii * np.exp(2j * np.pi * turns), rng, 2)


def _blob(rng: np.random.Generator) -> np.ndarray:
    lobes = np.arange(2, rng.integers(4, 10))
    sizes = rng.uniform(0.15, 0.55) * rng.normal(size=len(lobes)) / lobes**0.8
    bumps = sizes @ np.cos(lobes[:, None] * _AROUND + rng.uniform(0, 2 * np.pi, (len(lobes), 1)))
    return _stretched(np.exp(bumps + 1j * _AROUND), rng, 1.8)


def _cross(rng: np.random.Generator) -> np.ndarray:
    """Outline three to five arms, which may differ in length."""
    arms, half_width = rng.choice([3, 4, 4, 4, 5]), rng.uniform(0.2, 0.45)
    lengths = 1 + rng.uniform(-0.3, 0.6, arms) * (rng.uniform() < 0.5)
    armpit = np.full(arms, half_width / np.tan(np.pi / arms) + 1j * half_width)
    arm = np.stack([lengths - 1j * half_width, lengths + 1j * half_width, armpit], axis=1)
    return (arm * np.exp(2j * np.pi * np.arange(arms) / arms)[:, None]).ravel()


def _strip(rng: np.random.Generator) -> np.ndarray:
    """Outline a band that is straight, bowed or winding."""
    along = np.linspace(-1, 1, 20)
    winding = np.sin(rng.uniform(0.5, 4) * along + rng.uniform(0, 2 * np.pi))
    steps = np.exp(1j * rng.uniform(0, 1.4) * (rng.uniform() < 0.7) * winding)
    middle, side = steps.cumsum(), 1j * steps * rng.uniform(1.5, 5)
    return np.concatenate([middle + side, (middle - side)[::-1]])


_SHAPES = (_ellipse, _polygon, _blob, _cross, _strip)
