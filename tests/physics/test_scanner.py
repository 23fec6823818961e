import numpy as np
import psutil
import pytest
import torch
from scipy import ndimage

from ctuq.domains.chest.chest import CHEST
from ctuq.physics.scanner_file import load_scanner, write_spec
from ctuq.study.settings.resolve import resolve
from tests.physics.peers import astra_fbp, astra_project, astra_projector
from tests.physics.scenes import phantom, radii, scanner, study_scanner

PAPER = resolve("paper").scan
# Mirrored, a full turn that is not, a half turn, a limited arc, and no CT at all.
OPERATORS = [(32, 72, 360), (33, 25, 360), (32, 18, 180), (31, 10, 100), (16, 72, 360, 50, "denoising")]


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def batch(image):
    return torch.tensor(image, dtype=torch.float32)[None]


def store(path, size, **changes):
    write_spec(PAPER.model_copy(update=changes).spec(size, CHEST.attenuation()), path)
    return path


def test_the_papers_detector_has_363_bins():
    assert PAPER.shape(256) == (72, 363)


@pytest.mark.parametrize("arc_degrees", [180, 360])
@pytest.mark.parametrize(("size", "views"), [(64, 72), (65, 73), (64, 90), (48, 360), (128, 72)])
def test_fbp_of_a_uniform_disc_is_within_two_percent_inside(size, views, arc_degrees):
    ct, radius = scanner(size, views, arc_degrees), 0.4 * size
    disc = 0.3 * np.clip(radius + 0.5 - radii(size), 0, 1)
    error, inside = ct.fbp(ct.project(batch(disc)))[0].numpy() / 0.3 - 1, radii(size) < 0.8 * radius
    assert abs(error[inside].mean()) < 0.001
    assert error[inside].std() < 0.02
    # Single pixels ripple by more, as they do in ASTRA's own FBP.
    assert np.abs(ndimage.uniform_filter(error, 3)[inside]).max() < 0.02


def test_a_discs_projection_is_its_chord_in_pixels():
    ct, radius = scanner(), 25
    sinogram = ct.project(batch(np.clip(radius + 0.5 - radii(64), 0, 1)))[0].numpy()
    offset = np.arange(-20, 21)
    assert np.abs(sinogram[:, 45 + offset] - 2 * np.sqrt(radius**2 - offset**2)).max() < 0.5


@pytest.mark.parametrize(("size", "views", "arc_degrees"), [(64, 72, 360), (65, 73, 360), (64, 72, 180)])
def test_an_off_centre_point_is_neither_flipped_nor_shifted(size, views, arc_degrees):
    ct, (row, column) = scanner(size, views, arc_degrees), (12, 43)
    rows, columns = np.indices((size, size))
    sinogram = ct.project(batch(np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 4)))

    bins, angles = ct.geometry.bins, np.radians(arc_degrees) * np.arange(views) / views
    right, up = column - (size - 1) / 2, (size - 1) / 2 - row
    centroids = (sinogram[0].numpy() @ np.arange(bins)) / sinogram[0].sum(1).numpy() - bins // 2
    np.testing.assert_allclose(centroids, right * np.cos(angles) + up * np.sin(angles), atol=0.02)
    assert divmod(int(ct.fbp(sinogram).argmax()), size) == (row, column)


def test_no_view_cuts_a_corner():
    ct = scanner()
    corners = np.zeros((64, 64))
    edge = np.r_[:8, 56:64]
    corners[np.ix_(edge, edge)] = 1
    sinogram = ct.project(batch(corners))
    np.testing.assert_allclose(sinogram[0].sum(1), corners.sum(), rtol=0.02)
    fbp = ct.fbp(sinogram)[0].numpy()
    for turns in range(4):
        assert np.rot90(fbp, turns)[1:7, 1:7].mean() == pytest.approx(1, abs=0.05)


def test_arrays_need_not_be_contiguous():
    ct = scanner(32)
    images, sinograms = random(32, 64, 3).permute(2, 0, 1)[..., ::2], random(3, 47, 72).mT
    assert torch.equal(ct.project(images), ct.project(images.contiguous()))
    torch.testing.assert_close(ct.fbp(sinograms), ct.fbp(sinograms.contiguous()))


def test_memory_stays_flat_over_a_thousand_projections():
    ct, image, process = scanner(), random(1, 64, 64), psutil.Process()
    ct.fbp(ct.project(image))
    before = process.memory_info().rss
    for _ in range(1000):
        ct.fbp(ct.project(image))
    # Keeping every image alone would take 16 MB.
    assert process.memory_info().rss - before < 5e6


@pytest.mark.parametrize("settings", [(64, 72, 360), (65, 73, 360), (64, 72, 180), (128, 72, 360)])
def test_projection_and_fbp_equal_astras_own(settings):
    ct, (image, _, _) = scanner(*settings), phantom(0, settings[0])
    with astra_projector(ct.geometry) as projector:
        sinogram = astra_project(projector, image)
        fbp = astra_fbp(projector, sinogram)
    ours = ct.project(batch(image))
    assert np.abs(ours[0].numpy() - sinogram).max() < 1e-4 * sinogram.max()
    assert np.abs(ct.fbp(ours)[0].numpy() - fbp).max() < 1e-4


@pytest.mark.parametrize("settings", OPERATORS)
def test_backprojection_is_the_exact_adjoint(settings):
    ct = scanner(*settings)
    size, shape = ct.size, ct.shape
    forward = ct.project(torch.eye(size**2).unflatten(1, (size, size))).flatten(1)
    backward = ct.backproject(torch.eye(shape[0] * shape[1]).unflatten(1, shape)).flatten(1)
    assert torch.equal(forward, backward.T)


@pytest.mark.parametrize("settings", OPERATORS)
def test_autograd_gives_the_adjoint_and_differentiates_twice(settings):
    ct = scanner(*settings)
    image, probe = (random(2, ct.size, ct.size, seed=seed) for seed in (0, 1))
    image.requires_grad_()
    [gradient] = torch.autograd.grad(ct.project(image).square().sum() / 2, image, create_graph=True)
    [curvature] = torch.autograd.grad((gradient * probe).sum(), image)
    torch.testing.assert_close(gradient, ct.backproject(ct.project(image)), atol=1e-3, rtol=1e-5)
    torch.testing.assert_close(curvature, ct.backproject(ct.project(probe)), atol=1e-3, rtol=1e-5)


def test_mixed_precision_leaves_the_scanner_in_float32():
    ct, images = scanner(32), random(2, 32, 32)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = ct.fbp(ct.project(images))
    assert torch.equal(mixed, ct.fbp(ct.project(images)))


@pytest.mark.parametrize(
    "scan",
    [
        {},
        {"views": 25},
        {"views": 10, "arc_degrees": 100.0},
        {"kind": "denoising"},
        {"beam": "fan", "noise": "poisson", "oversample": 2, "arcs_degrees": [90.0, 45.0]},
    ],
    ids=str,
)
def test_a_stored_scanner_is_the_same_scanner(scan, tmp_path):
    ct, images = study_scanner(16, **scan), random(2, 16, 16)
    loaded = load_scanner(store(tmp_path / "scanner.npz", 16, **scan))
    assert (loaded.geometry, loaded.noise) == (ct.geometry, ct.noise)
    assert loaded.oversample == scan.get("oversample", 1)
    assert list(loaded.arcs_degrees) == scan.get("arcs_degrees", [])
    assert torch.equal(loaded.fbp(loaded.project(images)), ct.fbp(ct.project(images)))


def test_a_scanner_is_stored_with_the_released_values(tmp_path):
    expected = {"size": "<i8", "views": "<i8", "arc_degrees": "<f8", "snr_db": "<f8", "kind": "<U2"}
    with np.load(store(tmp_path / "scanner.npz", 16, views=8)) as arrays:
        assert [(name, array.dtype.str) for name, array in arrays.items()] == list(expected.items())


@pytest.mark.parametrize(("kind", "shape"), [("ct", (8, 23)), ("denoising", (16, 16))])
def test_plug_ins_find_the_shape_and_the_noise_level(kind, shape):
    ct = scanner(16, 8, 180, 40, kind)
    assert (ct.size, ct.shape) == (16, shape)
    if kind == "ct":
        names = ("size", "views", "arc_degrees", "bins", "shape")
        assert [getattr(ct.geometry, name) for name in names] == [16, 8, 180, 23, shape]
    torch.testing.assert_close(ct.noise_level(torch.full((2, *shape), 3.0)), torch.full((2, 1, 1), 0.03))
