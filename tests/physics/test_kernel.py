"""The projector's inner loops: in any batch, on any threads, and at the edges of what they take."""

import numpy as np
import pytest
import torch

from ctuq import Geometry, Projector
from ctuq.physics import fbp, joseph
from ctuq.physics.kernel import portable, sums
from tests.physics.paths import PATHS, on_path, on_threads
from tests.physics.test_geometries import GEOMETRIES, answers, distance, random


def results(A, images, sinograms):
    return [one.cpu() for one in (A(images), A.adjoint(sinograms), A.fbp(sinograms))]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", ["the paper's", "parallel, coarse bins", "fan, uneven"])
def test_a_slice_is_the_same_to_the_last_bit_in_any_batch_and_on_any_threads(name, path, monkeypatch):
    device, A = on_path(path, monkeypatch), Projector(GEOMETRIES[name][0])
    images, sinograms = random(35, A.size, A.size, device=device), random(35, *A.shape, device=device)
    # Some lack views, so that what a batch has measured depends on its slices.
    sinograms[1, 4:], sinograms[2, :8], sinograms[20, ::2] = 0, 0, 0
    whole = results(A, images, sinograms)
    for count, chosen in [(1, [0]), (1, [1]), (2, [2]), (3, [2, 1]), (2, range(9)), (5, range(17, 34))]:
        with on_threads(count):
            found = results(A, images[[*chosen]], sinograms[[*chosen]])
        torch.testing.assert_close(found, [one[[*chosen]] for one in whole], rtol=0, atol=0)


@pytest.mark.parametrize("path", PATHS)
def test_a_slice_of_nans_reaches_no_other(path, monkeypatch):
    device, A = on_path(path, monkeypatch), Projector(GEOMETRIES["fan"][0])
    images, sinograms = random(3, A.size, A.size, device=device), random(3, *A.shape, device=device)
    images[2], sinograms[2] = torch.nan, torch.nan
    for result in results(A, images, sinograms):
        assert result.isnan().flatten(1).any(1).tolist() == [False, False, True]


def odd_geometry(seed):
    """Tiny or uneven sides, very fine or wide bins, close sources, and images beside the rays."""
    rng = np.random.default_rng(seed)
    size, bins = (int(rng.choice([1, 2, 7, 8, 9, 31, 40])) for _ in range(2))
    offset = rng.normal(0, size * rng.choice([0, 0.2, 3]), 2)
    source = (size / np.sqrt(2) + np.hypot(*offset)) * rng.choice([1.05, 3])
    fan = {"source_mm": source, "detector_mm": 0} if seed % 2 else {}
    angles = [*rng.uniform(-400, 400, rng.integers(1, 12)), 45, 90]
    return Geometry(
        size,
        1.0,
        angles,
        bins,
        rng.choice([0.1, 1, 2.6, 50]),
        rng.uniform(0, bins - 1),
        offset_mm=offset,
        **fan,
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_compiled_loops_agree_with_torch_at_the_edges(seed, monkeypatch):
    # In many parts, as a large scan is.
    monkeypatch.setattr(joseph, "CURVES_AT_ONCE", 100)
    monkeypatch.setattr(fbp, "CURVES_AT_ONCE", 100)
    with on_threads(1 + seed % 3):
        compiled = answers(Projector(odd_geometry(seed)), torch.float64)
    on_path("torch", monkeypatch)
    for found, expected in zip(compiled, answers(Projector(odd_geometry(seed)), torch.float64), strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-7 * np.abs(expected).max())


def test_a_scan_in_many_parts_is_the_same_scan(monkeypatch):
    geometry = GEOMETRIES["fan, coarse bins"][0]
    whole = answers(Projector(geometry))
    for module in (joseph, fbp):
        monkeypatch.setattr(module, "CURVES_AT_ONCE", 200)
    fbp._backprojection.cache_clear()
    assert max(map(distance, answers(Projector(geometry)), whole)) < 1e-6


def test_rays_far_along_a_large_image_keep_their_places():
    """Linear interpolation is exact for a ramp, so each ray reads its length times the middle value."""
    size, slope = 4096, np.tan(np.radians(3))
    ramp = np.broadcast_to(np.arange(size) - (size - 1) / 2, (size, size))
    rays = Projector(Geometry(size, 1.0, [3, 183], bins=2001, centre_bin=700.3))(ramp)[0]
    expected = (np.arange(2001) - 700.3) * (1 + slope**2)
    np.testing.assert_allclose(rays / size, expected, rtol=1e-7, atol=1e-6)


def test_torch_alone_holds_one_block_of_a_large_scan_at_a_time(monkeypatch):
    sizes, times = [], portable.Block.times
    monkeypatch.setattr(
        portable.Block, "times", lambda block, x: sizes.append(len(block.weights)) or times(block, x)
    )
    on_path("torch in blocks", monkeypatch)
    A = Projector(Geometry(48, 1.0, range(0, 180, 6)))
    monkeypatch.setattr(sums, "_KEPT_CROSSINGS", 48**2 * 20)
    A.adjoint(A(np.ones((48, 48))))
    assert max(sizes) <= 2 * (portable.BLOCK_CROSSINGS + 48) < sum(sizes) / 10
    assert not A._ray_sums._kept


@pytest.mark.filterwarnings("error::UserWarning")
def test_torchs_own_transforms_find_the_adjoint():
    A = Projector(GEOMETRIES["fan"][0])
    image, sinogram = random(A.size, A.size), random(*A.shape)
    assert torch.equal(torch.func.vjp(A, image)[1](sinogram)[0], A.adjoint(sinogram))
    new = Projector(A.geometry)
    assert torch.equal(torch.compile(lambda x: new.fbp(new(x)), backend="eager")(image), A.fbp(A(image)))
