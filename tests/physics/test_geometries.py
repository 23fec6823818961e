"""Every kind of CT scan against ASTRA and against closed forms, on each path that the machine has."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import special

from ctuq import Geometry, Projector
from ctuq.physics.consistency import data_consistency_step
from ctuq.physics.geometry import even_angles, from_stored, to_stored
from ctuq.physics.noise import PoissonNoise
from ctuq.physics.scanner import Scanner
from tests.physics.paths import PATHS, needs_gpu, on_path
from tests.physics.peers import astra_sinogram
from tests.physics.scenes import phantom, study_scanner

SIZE = 48
FAN = {"source_mm": 70.0, "detector_mm": 35.0}
UNEVEN = [3, 200, 11.5, -47, 90, 135, 404, 45, 271]


def beam(angles, bins=71, pitch=1.0, off_centre=0.0, size=SIZE, **fan):
    return Geometry(size, 1.0, angles, bins, pitch, (bins - 1) / 2 + off_centre, **fan)


# With the rays to a bin: one, unless it is wider than a pixel at the axis.
GEOMETRIES = {
    "the paper's": (Geometry(SIZE, 1.0, even_angles(12, 360)), 1),
    "a limited arc": (Geometry(SIZE - 1, 1.0, even_angles(7, 100)), 1),
    "parallel, mirrored": (beam(range(10, 370, 45)), 1),
    "parallel, uneven": (beam(UNEVEN, size=SIZE - 1), 1),
    "parallel, falling, off-centre": (beam(range(0, -360, -45), 80, off_centre=4.3), 1),
    "parallel, fine bins": (beam(UNEVEN, 120, 0.6, -7.5), 1),
    "parallel, coarse bins": (beam(UNEVEN, 28, 2.7, 0.4), 3),
    "parallel, narrow detector": (beam(UNEVEN, 20), 1),
    "parallel, wide detector": (beam(UNEVEN, 300, off_centre=90), 1),
    "fan": (beam(range(0, 360, 45), 81, 1.5, **FAN), 1),
    "fan, uneven": (beam(UNEVEN, 81, 1.5, size=SIZE - 1, **FAN), 1),
    "fan, falling, off-centre": (beam(range(0, -360, -45), 90, 1.5, -5.7, **FAN), 1),
    "fan, fine bins": (beam(UNEVEN, 160, 0.8, 3, **FAN), 1),
    "fan, coarse bins": (beam(UNEVEN, 32, 4.0, 0.4, **FAN), 3),
    "fan, close, detector on the axis": (beam(UNEVEN, 130, source_mm=40.0, detector_mm=0.0), 1),
}


def batch(array, device="cpu"):
    return torch.tensor(array, dtype=torch.float32, device=device)[None]


def random(*shape, device="cpu"):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)).to(device)


def blobs(size):
    """A smooth image without symmetry, the same at every size."""
    down, across = (np.indices((size, size)) + 0.5) / size
    places = [(0.2, 0.22, 0.06), (0.75, 0.35, 0.08), (0.45, 0.6, 0.12), (0.8, 0.8, 0.06)]
    return sum(np.exp(-((across - x) ** 2 + (down - y) ** 2) / (2 * width**2)) for x, y, width in places)


def distance(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def answers(A, dtype=torch.float32):
    """To white noise, in which every weight shows: the projection, the adjoint, the FBP and its gradient."""
    images, sinograms = (random(3, *shape).to(A.device, dtype) - 0.5 for shape in ((A.size, A.size), A.shape))
    fbp = A.fbp(sinograms.requires_grad_())
    results = A(images), A.adjoint(sinograms), fbp, *torch.autograd.grad(fbp, sinograms, images)
    return [result.detach().cpu().numpy() for result in results]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", GEOMETRIES)
def test_every_path_agrees_with_astra_with_its_adjoint_and_with_the_others(name, path, monkeypatch):
    geometry, rays = GEOMETRIES[name]
    compiled, device = answers(Projector(geometry)), on_path(path, monkeypatch)
    A, size = Projector(geometry).to(device), geometry.size
    ours = A(blobs(size).astype(np.float32))
    # For a fan ASTRA does not interpolate between pixels. So it gets the same blobs on a finer grid.
    factor, tolerance = (1, 1e-4) if geometry.source_mm is None else (5, 0.005)
    fine, peer = blobs(size * factor), geometry.with_size(size * factor).in_pixels()
    assert distance(ours, astra_sinogram(peer, fine, rays) / factor) < tolerance
    # That is close enough to notice a quarter of a bin.
    moved = replace(peer, centre_bin=peer.centre_bin + 0.25)
    assert distance(ours, astra_sinogram(moved, fine, rays) / factor) > tolerance

    images, sinograms = (random(8, *shape, device=device) - 0.5 for shape in ((size, size), geometry.shape))
    forward = A(images.requires_grad_())
    backward = A.adjoint(sinograms)
    products = forward.flatten(1) @ sinograms.flatten(1).T, images.flatten(1) @ backward.flatten(1).T
    assert distance(*(product.detach().cpu().numpy() for product in products)) < 1e-5
    torch.testing.assert_close(torch.autograd.grad(forward, images, sinograms)[0], backward)

    for found, expected in zip(answers(A), compiled, strict=True):
        assert distance(found, expected) < 3e-5


DISC = 6.0, -4.0, 14.0  # right of the axis, above it, and the radius


def chords(scan, power=0):
    """The line integrals of DISC, whose value is (1 − r²) ** `power` at the share r of its radius."""
    theta = np.radians(scan.angles_degrees)[:, None]
    along, onward = np.exp(1j * theta), 1j * np.exp(1j * theta)
    bins = (np.arange(scan.bins) - scan.centre_bin) * scan.bin_mm * along
    if scan.source_mm is not None:
        bins = bins + scan.detector_mm * onward
        onward = bins + scan.source_mm * onward
    passing = ((complex(*DISC[:2]) - bins) * np.conj(onward) / np.abs(onward)).imag
    return DISC[2] * special.beta(0.5, power + 1) * (1 - (passing / DISC[2]) ** 2).clip(0) ** (power + 0.5)


CROWDED = 360 * np.random.default_rng(0).permutation(np.linspace(0, 1, 200, endpoint=False) ** 1.5)
COMPLETE = {
    "parallel, half a turn": beam(range(0, 180, 2)),
    "parallel, beside the axis": beam(range(0, 180, 2), offset_mm=(5.5, -2)),
    "parallel, three quarters of a turn": beam(range(40, 310, 2), off_centre=2.4),
    "parallel, both ends of half a turn, falling": beam(range(90, -91, -2), 140, 0.5, -3),
    "parallel, uneven": beam(CROWDED / 2),
    "parallel, the detector off to one side": beam(range(0, 360, 2), 45, off_centre=-12),
    "fan, beside the axis": beam(range(0, 360, 2), 91, 1.5, offset_mm=(3, -4.5), **FAN),
    "fan, full circle": beam(range(0, 360, 2), 81, 1.5, **FAN),
    "fan, the first view repeated": beam(range(0, 361, 2), 81, 1.5, 3.3, **FAN),
    "fan, short scan": beam(range(300, 524, 2), 81, 1.5, **FAN),
    "fan, short scan, falling": beam(range(0, -224, -2), 160, 0.75, -4.2, **FAN),
    "fan, uneven": beam(CROWDED, 81, 1.5, **FAN),
}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("name", COMPLETE)
def test_the_fbp_of_a_discs_chords_is_the_disc(name, device):
    scan, (down, right) = COMPLETE[name], np.indices((SIZE, SIZE)) - (SIZE - 1) / 2
    right, down = right + scan.offset_mm[0], down - scan.offset_mm[1]
    r = np.hypot(right - DISC[0], -down - DISC[1]) / DISC[2]
    sinograms = torch.cat([batch(chords(scan, power), device) for power in (0, 2)])
    uniform, smooth = Projector(scan).fbp(sinograms).cpu().numpy()
    # A sharp edge rings and aliases, so only the smooth disc is held pixel by pixel.
    assert uniform[r < 0.8].mean() == pytest.approx(1, abs=0.005)
    assert np.abs(smooth - (1 - r**2).clip(0) ** 2)[np.hypot(right, down) < SIZE / 2].max() < 0.01


@pytest.mark.parametrize("name", ["parallel, half a turn", "fan, full circle"])
def test_views_of_zeros_are_left_out_of_each_slices_fbp(name):
    scan, parts = COMPLETE[name], [slice(10, 40), slice(None)]
    sinograms = torch.zeros(2, *scan.shape)
    for sinogram, part in zip(sinograms, parts, strict=True):
        sinogram[part] = batch(chords(scan))[0, part]
    for image, sinogram, part in zip(Projector(scan).fbp(sinograms), sinograms, parts, strict=True):
        fewer = Projector(replace(scan, angles_degrees=scan.angles_degrees[part]))
        torch.testing.assert_close(image, fewer.fbp(sinogram[None, part])[0])


def test_a_turned_geometry_shows_the_object_turned_left():
    scan = COMPLETE["fan, short scan"]
    plain, turned = (Projector(one).fbp(batch(chords(scan)))[0] for one in (scan, scan.turned(90)))
    torch.testing.assert_close(turned, plain.rot90(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["parallel, mirrored", "fan, falling, off-centre"])
def test_a_stored_geometry_is_the_same_in_pixels(name):
    geometry = replace(GEOMETRIES[name][0], pixel_mm=0.5, offset_mm=(1, -2))
    assert from_stored(json.loads(json.dumps(to_stored(geometry)))) == geometry.in_pixels()


def test_settings_in_mm_become_a_geometry_in_pixels():
    fan = {"beam": "fan", "field_mm": 96, "source_mm": 140, "detector_mm": 70, "angles_degrees": UNEVEN}
    given = study_scanner(SIZE, **fan, bins=90, bin_mm=5, centre_bin=40.5).geometry
    assert given == beam(UNEVEN, 90, 2.5, -4, **FAN)
    # By default the bins are a pixel wide at the axis, and just cover the image in every view.
    default = study_scanner(SIZE, **fan).geometry
    reach = (70 + 35) * math.tan(math.asin(SIZE / math.sqrt(2) / 70))
    assert default.bin_mm == 1.5
    assert default.centre_bin == (default.bins - 1) / 2
    assert 2 * reach <= 1.5 * default.bins < 2 * reach + 3


@needs_gpu
def test_a_gpu_simulates_and_updates_an_estimate_as_a_cpu_does():
    def results(device):
        ct = Scanner(Projector(GEOMETRIES["fan"][0]).to(device), PoissonNoise(1e12, 0.1), oversample=2)
        rays = ct.project_fine(batch(phantom(0, 2 * SIZE)[0], device))
        noisy, flat = ct.noise.add(rays, np.random.default_rng(0)), torch.full((1, SIZE, SIZE), 0.1).to(rays)
        return [one.cpu() for one in (noisy, data_consistency_step(ct, rays, flat, flat, 4))]

    torch.testing.assert_close(results("cuda"), results("cpu"), atol=2e-3, rtol=0)
