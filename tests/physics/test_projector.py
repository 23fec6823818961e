"""`ctuq.Geometry` and `ctuq.Projector`, as they are used in a notebook."""

import copy
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from ctuq import Geometry, Projector
from tests.physics import ellipses
from tests.physics.test_geometries import blobs, distance

EVEN = Geometry(8, 0.7, range(0, 360, 60))
FAN = Geometry(8, 1.0, [5, 70, 190, 260, 300], source_mm=30, detector_mm=10, offset_mm=(1, -0.5))
# The one has mirrored views and an FBP by the adjoint, and the other neither.
BOTH = pytest.mark.parametrize("geometry", [EVEN, FAN], ids=["even", "fan"])


def random(*shape):
    return np.random.default_rng(0).uniform(1, 9, shape)


def calls(A):
    """Each function of the projector, with the shapes that it takes and gives."""
    image, sinogram = (A.geometry.size,) * 2, A.geometry.shape
    return [(A, image, sinogram), (A.adjoint, sinogram, image), (A.fbp, sinogram, image)]


@BOTH
@pytest.mark.parametrize("leading", [(), (1,), (3,), (2, 1), (2, 3, 2)], ids=str)
def test_arrays_and_tensors_keep_their_kind_and_their_leading_axes(geometry, leading):
    for call, takes, gives in calls(Projector(geometry)):
        values = random(*leading, *takes)
        array, tensor = call(values), call(torch.from_numpy(values))
        assert (type(array), type(tensor), array.shape) == (np.ndarray, torch.Tensor, (*leading, *gives))
        np.testing.assert_array_equal(array, tensor)
        last = (-1,) * len(leading)
        np.testing.assert_allclose(array[last], call(values[last]), atol=1e-12)


@BOTH
def test_float64_stays_and_all_else_is_computed_in_float32(geometry):
    for call, takes, _ in calls(Projector(geometry)):
        whole = random(*takes).round()
        exact, tensor = call(whole), torch.from_numpy(whole)
        assert exact.dtype == np.float64
        np.testing.assert_array_equal(call(whole.tolist()), exact)
        arrays = [whole.astype(kind) for kind in ("f4", ">f4", "f2", "i8", "u1")]
        tensors = [tensor.to(kind) for kind in (torch.float32, torch.half, torch.bfloat16, torch.int64)]
        for found in map(np.asarray, map(call, arrays + tensors)):
            assert found.dtype == np.float32
            np.testing.assert_allclose(found, exact, atol=1e-4)


def test_flipped_and_read_only_arrays_are_taken():
    image = np.broadcast_to(random(8, 8)[::-1], (2, 8, 8))
    np.testing.assert_array_equal(Projector(FAN)(image), Projector(FAN)(image.copy()))


@BOTH
def test_the_adjoint_is_exact_in_float64(geometry):
    A, x, y = Projector(geometry), random(8, 8), random(*geometry.shape)
    assert np.vdot(A(x), y) == pytest.approx(np.vdot(x, A.adjoint(y)), rel=1e-14)


@BOTH
def test_gradients_equal_finite_differences_and_allow_changes_in_place(geometry):
    for call, takes, _ in calls(Projector(geometry)):
        values = torch.tensor(random(*takes), requires_grad=True)
        assert torch.autograd.gradcheck(call, values, fast_mode=True)
        once, twice = (torch.autograd.grad(call(values).mul_(k).sum(), values)[0] for k in (1, 2))
        torch.testing.assert_close(twice, 2 * once)


@BOTH
@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu", torch.bfloat16)]
)
def test_a_first_use_in_any_mode_gives_the_same_and_leaves_gradients_working(geometry, context):
    A, x = Projector(geometry), torch.tensor(random(2, 8, 8), dtype=torch.float32)
    with context():
        first = A.fbp(A(x))
    later = A.fbp(A(x.requires_grad_()))
    assert torch.equal(first, later)
    assert torch.autograd.grad(later.sum(), x)[0].any()


@BOTH
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_callers_default_type_and_a_cast_of_the_module_change_nothing(geometry, dtype):
    x = random(8, 8).astype(np.float32)
    expected = Projector(geometry).fbp(Projector(geometry)(x))
    torch.set_default_dtype(dtype)
    try:
        A = Projector(geometry).to(dtype)
        np.testing.assert_array_equal(A.fbp(A(x)), expected, strict=True)
    finally:
        torch.set_default_dtype(torch.float32)


@BOTH
@pytest.mark.parametrize("used", [False, True])
def test_it_is_a_module_that_can_be_copied_pickled_and_moved(geometry, used):
    network, x = torch.nn.Sequential(Projector(geometry)), torch.tensor(random(8, 8))
    if used:
        network(x)
    for twin in (copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        assert twin[0].geometry == geometry
        assert torch.equal(twin(x), Projector(geometry)(x))
    assert not network.state_dict()
    assert network.to("meta")[0].device.type == "meta"
    assert network(x).device.type == "cpu"


@pytest.mark.parametrize("fan", [{}, {"source_mm": 90, "detector_mm": 50}], ids=["parallel", "fan"])
@pytest.mark.parametrize(("pixel_mm", "offset_mm"), [(0.4, (0, 0)), (0.25, (3, -1.5))])
def test_a_disc_in_mm_gives_its_chords_and_comes_back_where_it_was(fan, pixel_mm, offset_mm):
    geometry = Geometry(64, pixel_mm, range(0, 360, 4), offset_mm=offset_mm, **fan)
    axis = (np.arange(64) - 31.5) * pixel_mm
    radii = np.hypot(axis + offset_mm[0] - 4, axis[:, None] - offset_mm[1] - 2)
    disc = 0.02 * np.clip((5 - radii) / pixel_mm + 0.5, 0, 1)
    A, chords = Projector(geometry), ellipses.scan([(0.02, 4, -2, 5, 5, 0)], geometry)
    assert distance(A(disc), chords) < 0.03 < distance(A(np.roll(disc, 1, axis=0)), chords)
    assert A.fbp(chords)[radii < 4].mean() == pytest.approx(0.02, rel=0.005)
    assert distance(A.fbp(chords), disc) < 0.7 * distance(A.fbp(chords), np.roll(disc, 1, axis=1))


@pytest.mark.parametrize("pixels", [1, 4, 7])
def test_a_padded_image_has_the_same_sinogram(pixels):
    image, margins = random(8, 8), (pixels // 2, pixels - pixels // 2)
    padded = Projector(FAN.padded(pixels))(np.pad(image, margins))
    np.testing.assert_allclose(padded, Projector(FAN)(image), atol=1e-4)


def test_a_turned_image_and_a_finer_one_have_the_same_sinogram():
    geometry, image = FAN.with_size(32), blobs(32)
    assert geometry.field_mm == FAN.field_mm
    sinogram = Projector(geometry)(image)
    np.testing.assert_allclose(Projector(geometry.turned(90))(np.rot90(image)), sinogram, atol=1e-4)
    assert distance(Projector(FAN.with_size(64))(blobs(64)), sinogram) < 0.005


@pytest.mark.parametrize("arc", [180, 360])
@pytest.mark.parametrize("detector", [{}, {"bins": 30}], ids=["default", "narrow"])
def test_the_same_rays_give_the_same_fbp_however_they_are_stated(arc, detector):
    angles, image = np.arange(18) * arc / 18, blobs(24)

    def reconstructed(angles, pixel_mm=1.0):
        A = Projector(Geometry(24, pixel_mm, angles, **detector))
        return A.fbp(A(image))

    rounded = np.degrees(np.radians(angles).astype(np.float32))
    for stated in (angles[::-1], angles - 360, -angles, np.roll(angles, 5), rounded, torch.tensor(angles)):
        np.testing.assert_allclose(reconstructed(stated), reconstructed(angles), atol=1e-4)
    np.testing.assert_allclose(reconstructed(angles, pixel_mm=0.37), reconstructed(angles), atol=1e-4)


def test_a_geometry_is_plain_data_whatever_it_was_made_from():
    given = Geometry(np.int64(8), torch.tensor(0.7, dtype=torch.float64), torch.arange(0, 360, 60))
    assert {given, replace(EVEN), pickle.loads(pickle.dumps(EVEN))} == {EVEN}
    assert replace(EVEN, bins=20, centre_bin=None).centre_bin == 9.5
    assert EVEN.with_views(np.array([4, 1])).angles_degrees == (240, 60)


@pytest.mark.parametrize(
    "change",
    [
        *({"size": size} for size in (0, 8.0, True, "8", (8, 8), np.array([8, 8]), torch.tensor(8.5))),
        *({"pixel_mm": mm} for mm in (0, -1, math.nan, math.inf, None, "1", np.array([0.7, 0.7]))),
        *({"angles_degrees": angles} for angles in (60, [], [0, math.nan], np.ones((3, 2)), "abc", None)),
        *({"angles_degrees": np.radians(range(0, 180, step))} for step in (1, 7)),
        {"angles_degrees": torch.linspace(0, 2 * math.pi, 60)},
        {"bins": 0},
        {"bin_mm": 0},
        {"centre_bin": 400},
        {"centre_bin": "middle"},
        {"source_mm": 100},
        {"source_mm": 3, "detector_mm": 10},
        {"detector_mm": -1, "source_mm": 100},
        {"offset_mm": 1},
        {"offset_mm": (1, 2, 3)},
    ],
    ids=lambda change: f"{change}"[:40],
)
def test_a_bad_argument_is_named(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        replace(EVEN, **change)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: EVEN.with_size(0), "size"),
        (lambda: EVEN.with_views([True, False] * 3), "with_views"),
        (lambda: EVEN.with_views([6]), "with_views"),
        (lambda: Projector({"size": 8}), "Geometry"),
        (lambda: Projector(EVEN)(np.ones((8, 9))), r"\(\.\.\., 8, 8\)"),
        (lambda: Projector(EVEN)(np.ones(64)), r"\(\.\.\., 8, 8\)"),
        (lambda: Projector(EVEN).fbp(torch.ones(13, 6)), r"\(\.\.\., 6, 13\)"),
        (lambda: Projector(EVEN)(np.ones((8, 8), complex)), "complex"),
        (lambda: Projector(EVEN)(torch.ones(8, 8) * 1j), "complex"),
        (lambda: Projector(Geometry(8193, 1.0, range(180))), "8,192 pixels"),
        (lambda: Projector(Geometry(8, 1.0, range(180), bin_mm=1e6)), "67,108,864 rays"),
        (lambda: Projector(EVEN).project_distinct(torch.ones(2, 8, 7)), r"\(8, 8\)"),
    ],
)
def test_a_bad_call_says_what_is_expected(call, named):
    with pytest.raises(ValueError, match=named):
        call()
