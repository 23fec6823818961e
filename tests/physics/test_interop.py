"""`Geometry.from_astra` and `Geometry.from_deepinv` against those libraries' own projections."""

import warnings
from dataclasses import replace

import astra
import numpy as np
import pytest
import torch

from ctuq import Geometry, Projector
from tests.physics.peers import astra_project
from tests.physics.test_geometries import UNEVEN, blobs, distance

RADIANS = np.radians(UNEVEN)
PARALLEL = astra.create_proj_geom("parallel", 0.5, 70, RADIANS)
FANFLAT = astra.create_proj_geom("fanflat", 0.75, 90, RADIANS, 60, 30)
VOLUME = astra.create_vol_geom(32, 32)


def assert_agrees(geometry, image, theirs, tolerance):
    """Also show that the tolerance would notice half a pixel in either direction."""
    assert distance(Projector(geometry)(image), theirs) < tolerance
    for shift in np.eye(2) * geometry.pixel_mm / 2:
        moved = replace(geometry, offset_mm=geometry.offset_mm + shift)
        assert distance(Projector(moved)(image), theirs) > 2 * tolerance


@pytest.mark.parametrize("window", [(-16, 16, -16, 16), (-9.6, 9.6, -9.6, 9.6), (-5, 15, -12, 8)], ids=str)
@pytest.mark.parametrize("shift", [None, 0, 3.4])
@pytest.mark.parametrize("rays", [PARALLEL, FANFLAT], ids=["parallel", "fanflat"])
def test_a_geometry_from_astra_projects_as_astra_does(rays, shift, window):
    # For a fan ASTRA does not interpolate between pixels. So it gets the same blobs on a finer grid.
    kernel, side, tolerance = ("linear", 32, 1e-4) if rays is PARALLEL else ("line_fanflat", 160, 0.01)
    rays = rays if shift is None else astra.geom_postalignment(rays, shift)
    projector = astra.create_projector(kernel, rays, astra.create_vol_geom(side, side, *window))
    theirs = astra_project(projector, blobs(side))
    astra.projector.delete(projector)
    assert_agrees(
        Geometry.from_astra(rays, astra.create_vol_geom(32, 32, *window)), blobs(32), theirs, tolerance
    )


def test_even_views_from_astra_give_one_fbp_in_both_of_its_forms():
    own = Geometry(32, 1.0, range(0, 180, 10))
    rays = astra.create_proj_geom("parallel", 1.0, own.bins, np.linspace(0, np.pi, 18, endpoint=False))
    sinogram = Projector(own)(blobs(32))
    for form in (rays, astra.geom_2vec(rays)):
        theirs = Projector(Geometry.from_astra(form, VOLUME))
        np.testing.assert_allclose(theirs.fbp(sinogram), Projector(own).fbp(sinogram), atol=1e-5)


def with_vectors(rays, change):
    rays = astra.geom_2vec(rays)
    return rays | {"Vectors": change(rays["Vectors"])}


@pytest.mark.parametrize(
    ("rays", "volume", "named"),
    [
        (VOLUME, PARALLEL, "create_proj_geom"),
        (PARALLEL, None, "create_vol_geom"),
        (astra.create_proj_geom("parallel3d", 1, 1, 4, 70, RADIANS), VOLUME, "parallel3d"),
        (PARALLEL, astra.create_vol_geom(32, 32, 4), "2-D"),
        (PARALLEL, astra.create_vol_geom(32, 40), "32 x 40"),
        (PARALLEL, astra.create_vol_geom(32, 32, -16, 16, -8, 8), "square pixels"),
        (with_vectors(PARALLEL, lambda rows: rows + np.array([0, 0, 1, 0, 0, 0])), VOLUME, "circular"),
        (with_vectors(PARALLEL, lambda rows: rows + np.array([0.1, 0, 0, 0, 0, 0])), VOLUME, "circular"),
        (with_vectors(FANFLAT, lambda rows: rows * (1.1, 1, 1, 1, 1, 1)), VOLUME, "circular"),
        (with_vectors(FANFLAT, lambda rows: rows * (1, 1, 1, 1, -1, -1)), VOLUME, "Reverse"),
    ],
)
def test_what_no_geometry_describes_is_refused(rays, volume, named):
    with pytest.raises(ValueError, match=named):
        Geometry.from_astra(rays, volume)


@pytest.fixture(scope="module")
def tomography():
    with warnings.catch_warnings(action="ignore"):  # torchvision's, about image codecs
        return pytest.importorskip("deepinv.physics").Tomography


FAN = {"pixel_spacing": 0.5, "source_radius": 400, "detector_radius": 200, "detector_spacing": 0.7}


@pytest.mark.parametrize("size", [32, 33, 34, 35])
@pytest.mark.parametrize(
    "options",
    [
        {"angles": 12},
        {"angles": 12, "circle": True},
        {"angles": 12, "normalize": True},
        {"angles": UNEVEN},
        {"angles": UNEVEN, "fan_beam": True, "fan_parameters": FAN | {"n_detector_pixels": 56}},
        {"angles": 12, "fan_beam": True, "fan_parameters": FAN | {"n_detector_pixels": 41}, "circle": True},
    ],
    ids=["even", "circle", "normalised", "uneven", "fan", "fan in a circle"],
)
def test_a_geometry_from_deepinv_projects_as_deepinv_does(tomography, size, options):
    physics = tomography(img_width=size, **{"normalize": False} | options)
    # It fades out within the circle that deepinv may cut out.
    radii = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, size)] * 2))
    image = (blobs(size) * (1 - radii**2).clip(0)).astype(np.float32)
    theirs = physics.A(torch.from_numpy(image)[None, None])[0, 0].mT.numpy()
    assert_agrees(Geometry.from_deepinv(physics), image, theirs, 0.01)


def test_a_pixel_size_scales_all_lengths_from_deepinv(tomography):
    physics = tomography(
        12, 32, normalize=False, fan_beam=True, fan_parameters=FAN | {"n_detector_pixels": 56}
    )
    assert Geometry.from_deepinv(physics, pixel_mm=0.5).in_pixels() == Geometry.from_deepinv(physics)


def test_a_fan_whose_rays_deepinv_shortens_is_refused(tomography):
    with pytest.raises(ValueError, match="fan"):
        Geometry.from_deepinv(
            tomography(12, 32, normalize=False, fan_beam=True, fan_parameters=FAN | {"source_radius": 30})
        )


def test_only_a_tomography_is_taken():
    with pytest.raises(ValueError, match="Tomography"):
        Geometry.from_deepinv(torch.nn.Identity())
