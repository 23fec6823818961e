"""Scans from a finer grid, and scans of an arc that each slice draws."""

from collections import Counter

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

from ctuq.data.index.indexing import index_files
from ctuq.data.scans.slices import read_slices
from ctuq.domains.chest.chest import CHEST
from ctuq.domains.chest.shifted_scans import shift
from ctuq.methods.crps.texture import vary_texture
from ctuq.methods.sampler import Batch
from ctuq.physics.measure import measure_slice, project
from tests.physics.peers import astra_sinogram
from tests.physics.scenes import phantom, study_scanner
from tests.physics.test_geometries import distance
from tests.physics.test_shifts import KINDS, METAL, OPTIONS

FINE, FINE_MM, _ = phantom(0, 96)
FINE = FINE.astype(np.float32)
ARCS = {"views": 46, "arc_degrees": 92, "arcs_degrees": [30, 60, 90], "beam": "fan"}


def binned(factor):
    return FINE.reshape(-1, factor, 96 // factor, factor).mean((1, 3))


@pytest.mark.parametrize("factor", [2, 3])
@pytest.mark.parametrize("scan", [{}, {"views": 7}, {"beam": "fan", "views": 7, "centre_bin": 20.3}])
def test_an_oversampled_scan_is_astras_of_the_fine_image_and_its_truth_the_coarse_one(scan, factor):
    ct, truth = study_scanner(96 // factor, oversample=factor, snr_db=120, **scan), binned(factor)
    measured = measure_slice(ct, truth, 0, FINE)
    # For a fan ASTRA does not interpolate between pixels, so that is done for it.
    zoom = 3 if "beam" in scan else 1
    smooth = ndimage.zoom(FINE, zoom, order=1, mode="grid-constant", grid_mode=True)
    expected = astra_sinogram(ct.geometry.with_size(96 * zoom).in_pixels(), smooth, rays=factor) / (
        factor * zoom
    )
    assert distance(measured["sinogram"], expected) < (0.003 if "beam" in scan else 1e-4)
    assert 0.006 < distance(project(ct, truth), expected) < 0.03
    np.testing.assert_array_equal(measured["truth"], truth)


def test_a_slice_is_read_on_both_grids_over_the_same_field(tmp_path):
    hu = 4000 * phantom(0, 192)[0] - 1000
    sitk.WriteImage(sitk.GetImageFromArray(hu[None].astype(np.int16)), tmp_path / "chest.mha")
    rows = index_files(tmp_path, ["chest.mha"], CHEST)
    [both], [coarse], [fine] = (
        read_slices(tmp_path, rows, *how) for how in [(48, CHEST, 2), (48, CHEST), (96, CHEST)]
    )
    assert coarse.fine is None
    np.testing.assert_equal((both.image, both.fine), (coarse.image, fine.image))
    assert both.pixel_mm == coarse.pixel_mm


@pytest.mark.parametrize("kind", ["metal", "lesion"])
def test_a_change_is_the_same_on_the_finer_grid_and_other_rays_keep_their_readings(kind):
    ct, truth = study_scanner(48, oversample=2, beam="fan", views=12), binned(2)
    options = OPTIONS | {"metal": METAL | {"photons": 1e15, "diameter_mm": 24, "separation_mm": 50}}
    options |= {"lesion": {"diameter_mm": 30, "contrast_hu": 600}}
    fine, coarse = (shift(kind, ct, truth, 2 * FINE_MM, 5, options, one) for one in (FINE, None))
    np.testing.assert_array_equal(fine["truth"], coarse["truth"])
    added = [
        result["sinogram"] - measure_slice(ct, truth, 5, one)["sinogram"]
        for result, one in [(fine, FINE), (coarse, None)]
    ]
    assert added[0].sum() == pytest.approx(added[1].sum(), rel=0.05)
    assert np.abs(added[0][project(ct, FINE) == 0]).max() < 1e-5


@pytest.mark.parametrize("noise", ["gaussian", "poisson"])
def test_each_slice_keeps_the_middle_views_of_one_of_the_arcs(noise):
    ct, truth = study_scanner(16, noise=noise, **ARCS), binned(6)
    spans = Counter()
    for seed in range(45):
        kept = 2 * np.flatnonzero(measure_slice(ct, truth, seed)["sinogram"].any(1))
        assert (np.diff(kept) == 2).all()
        spans[kept[0], kept[-1]] += 1
    assert set(spans) == {(30, 60), (14, 74), (0, 90)}
    assert min(spans.values()) > 7


def test_the_signal_to_noise_ratio_is_that_of_the_kept_views():
    ct, truth = study_scanner(16, **ARCS | {"arcs_degrees": [30]}), binned(6)
    sinogram = measure_slice(ct, truth, 0)["sinogram"]
    kept = sinogram.any(1)
    assert distance(sinogram[kept], project(ct, truth)[kept]) == pytest.approx(10 ** (-50 / 20), rel=1e-3)


@pytest.mark.parametrize("noise", ["gaussian", "poisson"])
def test_neither_a_shift_nor_a_varied_texture_fills_in_the_missing_views(noise):
    ct, truth = study_scanner(16, noise=noise, **ARCS | {"arcs_degrees": [30]}), binned(6)
    clean = {name: torch.from_numpy(one)[None] for name, one in measure_slice(ct, truth, 0).items()}
    varied = vary_texture(Batch(clean["sinogram"], clean["fbp"][None], ct, clean["truth"][None]), 1, 0)
    changed = [shift(kind, ct, truth, 6 * FINE_MM, 0, OPTIONS)["sinogram"] for kind in KINDS]
    for sinogram in [*changed, varied.sinogram[0].numpy()]:
        np.testing.assert_array_equal(np.flatnonzero(sinogram.any(1)), range(15, 31))
