"""Measure training slices anew under a random acquisition, and describe one to a network."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ctuq.methods.sampler import Batch, Measurement
from ctuq.methods.unet import ERROR
from ctuq.physics.geometry import Geometry, even_angles, to_stored
from ctuq.physics.precision import full_float32
from ctuq.physics.scanner import Scanner
from ctuq.physics.scanner_file import make_scanner
from ctuq.seeds import derive_seed

# The chance of each grid, as a multiple of the study's. None is finer than the images at hand.
_GRIDS = {0.5: 0.08, 0.75: 0.07, 1.0: 0.62, 1.5: 0.05, 2.0: 0.18}
# Ranges, from which the logarithm is drawn evenly.
_VIEWS, _PHOTONS = (12, 360), (3e3, 2e6)
# Ranges that are drawn from evenly. Lengths are in sides of the image, but a bin's pitch is in pixels.
_SNR_DB, _SOURCE, _PITCH, _SHORT_ARC_DEGREES = (30, 62), (1.0, 3.0), (0.7, 1.5), (90, 180)
# The attenuation of a line across the image whose pixels are all 1. A chest of 360 mm has 28.
_ATTENUATION = (20, 36)
# Chances.
_FAN, _FULL_TURN, _SHORT_ARC, _UNEVEN, _OWN_DETECTOR = 0.4, 0.58, 0.25, 0.2, 0.2
_POISSON, _UNSTATED = 0.45, 0.3
# The channels of `describe`.
DESCRIPTION = 3


def draw_scanner(study_size: int, sides: range, random: np.random.Generator) -> Scanner:
    """Draw a grid with one of these `sides`, the rays through it, and their noise."""

    def happens(chance: float) -> bool:
        return bool(random.random() < chance)

    def log_uniform(ends: tuple[float, float]) -> float:
        return math.exp(random.uniform(*np.log(ends)))

    wanted = study_size * random.choice([*_GRIDS], p=[*_GRIDS.values()])
    size, views, fan = (
        min(sides, key=lambda side: abs(side - wanted)),
        round(log_uniform(_VIEWS)),
        happens(_FAN),
    )
    arc = random.uniform(180, 360) if fan else 180.0
    if (kind := random.random()) < _FULL_TURN + _SHORT_ARC:
        arc = 360.0 if kind < _FULL_TURN else random.uniform(*_SHORT_ARC_DEGREES)
    spec = {
        "kind": "ct",
        "size": size,
        "views": views,
        "arc_degrees": arc,
        "snr_db": random.uniform(*_SNR_DB),
    }
    uneven, own_detector = happens(_UNEVEN), happens(_OWN_DETECTOR)
    if fan or uneven or own_detector:
        angles = np.array(even_angles(views, arc)) + random.uniform(0, 360)
        angles = np.sort(angles + uneven * random.uniform(0, 2) * random.normal(0, arc / views, views))
        source = size * random.uniform(*_SOURCE) if fan else None
        pitch = random.uniform(*_PITCH) if own_detector else 1.0
        spec |= to_stored(Geometry(size, 1.0, angles, None, pitch, None, source, 0.0 if fan else None))
    if happens(_POISSON):
        spec |= {
            "photons": log_uniform(_PHOTONS),
            "attenuation_per_pixel": random.uniform(*_ATTENUATION) / size,
        }
    return replace(make_scanner(spec), knows_noise=not happens(_UNSTATED))


@torch.no_grad()
def measure_anew(batch: Batch, share: float, stride: int, least_side: int, seed: int) -> Batch:
    """Measure `batch` under a drawn acquisition with the chance `share`, and else under its own.

    The slices are shifted first, so that the study's own rays are new to them as well. The new
    grid's side is a multiple of `stride`, and `least_side` or more.
    """
    random, scanner = np.random.default_rng(derive_seed(seed, "acquisition")), batch.scanner
    finest = (batch.truth if batch.fine is None else batch.fine)[:, 0]
    side = finest.shape[-1]
    if random.random() < share:
        scanner = draw_scanner(scanner.size, range(min(least_side, scanner.size), side + 1, stride), random)
        scanner.operator.to(finest.device)
    finest = torch.stack([_shifted(image, random) for image in finest])
    assert scanner.geometry
    with full_float32(finest.device):
        through = scanner.with_geometry(scanner.geometry.with_size(side))
        sinogram = scanner.noise.add(through.project(finest) * (scanner.size / side), random)
        weights = torch.from_numpy(shrinking(side, scanner.size)).to(finest)
        truth = (weights @ finest @ weights.T).clamp(0, 1)
        return Batch(sinogram, scanner.fbp(sinogram)[:, None], scanner, truth[:, None])


def shrinking(side: int, size: int) -> np.ndarray:
    """Return the (size, side) weights with which a study resizes rows: a blur, then interpolation."""
    scale, places = side / size, np.arange(side)
    centres = scale * (np.arange(size)[:, None] + 0.5) - 0.5
    blur = np.exp(-0.5 * ((places[:, None] - places) / max((scale - 1) / 2, 1e-3)) ** 2)
    return (1 - np.abs(centres - places)).clip(0) @ (blur / blur.sum(1, keepdims=True))


def _shifted(image: Tensor, random: np.random.Generator) -> Tensor:
    """Shift an image by a few pixels, at random."""
    reach = len(image) // 64
    top, left = random.integers(2 * reach + 1, size=2)
    return torch.nn.functional.pad(image, [reach] * 4)[top : top + len(image), left : left + len(image)]


def describe(measurement: Measurement, noise_variance: Tensor) -> Tensor:
    """Return (n, DESCRIPTION, H, W): the noise of a pixel's rays, their number, and their arc."""
    scanner, A = measurement.scanner, measurement.scanner.operator
    assert scanner.geometry
    measured = A.measured_views(measurement.sinogram).float()[..., None]
    # A ray sums about `size` pixels, so this is its noise as their grain.
    log_noise = (noise_variance / (A.repeats * scanner.size * ERROR**2)).clamp(1e-3, 1e3).log() / 3
    rays = scanner.backproject(measured.expand_as(log_noise)).clamp_min(1e-3)
    noise = scanner.backproject(log_noise * measured) / rays
    density = (4 * measured.sum(1, keepdim=True).clamp_min(1) / (A.repeats * scanner.size)).log()
    wedge = torch.full_like(noise, 4 * max(1 - scanner.geometry.arc_degrees / 180, 0))
    return torch.stack([noise, density.expand_as(noise), wedge], dim=1)
