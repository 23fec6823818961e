import re
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from skimage.transform import radon

from ctuq.data.index.locate import index_paths
from ctuq.data.scans.slices import read_slices
from ctuq.data.sinograms.checks.density import density
from ctuq.data.sinograms.checks.geometry import mirror_fault
from ctuq.domains.chest.chest import CHEST
from ctuq.physics.measure import measure, project
from tests.api.scenes import measured, refusal
from tests.physics import scenes
from tests.scoring.posterior import gaussian_set, score


@pytest.fixture(scope="module")
def records(smoke_study):
    return measured(smoke_study)[:2]


def test_every_way_of_giving_sinograms_gives_the_same_maps(study, records, tmp_path):
    sinograms = records["sinogram"].copy()
    tensor = torch.tensor(sinograms, requires_grad=True)
    np.save(tmp_path / "plain.npy", sinograms)
    np.save(tmp_path / "matlab.npy", np.asfortranarray(sinograms.astype(">f8")))
    np.savez(tmp_path / "unnamed.npz", sinograms)
    np.savez_compressed(tmp_path / "named.npz", sinogram=sinograms, angles=np.arange(72))
    torch.save(tensor, tmp_path / "plain.pt")
    torch.save({"sinogram": tensor.double(), "pixel_mm": 1.0}, tmp_path / "named.pth")
    expected = study.reconstruct(sinograms, method="dps")
    assert expected.summary[["ssim", "miss_rate"]].isna().all(axis=None)
    assert expected.summary["mean_width_hu"].gt(0).all()
    assert np.abs(expected.maps["mean"] - (records["truth"] * 4000 - 1000)).mean() < 100
    for source in (tensor, list(sinograms), *sorted(tmp_path.iterdir())):
        np.testing.assert_array_equal(
            study.reconstruct(source, method="dps").maps["upper"], expected.maps["upper"]
        )
    np.testing.assert_array_equal(sinograms, records["sinogram"])


def test_an_npz_can_bring_its_truth_and_spacing(study, records, tmp_path):
    np.savez(
        tmp_path / "a.npz", sinogram=records["sinogram"], truth=records["truth"], pixel_mm=5, slice_mm=2.5
    )
    summary = study.reconstruct(tmp_path / "a.npz", tmp_path / "out").summary
    image = sitk.ReadImage(tmp_path / "out" / "series-001" / "mean.nii.gz")
    assert image.GetSpacing() == (5, 5, 2.5)
    errors = sitk.GetArrayFromImage(image) - (records["truth"] * 4000 - 1000)
    np.testing.assert_allclose(summary["rmse_hu"], np.sqrt((errors**2).mean(axis=(1, 2))), rtol=1e-4)


def half_turn(records):
    return {"sinogram": project(scenes.scanner(64, 72, 180), records["truth"][0])}


def from_scikit_image(records, views, circle):
    inside = np.hypot(*np.ogrid[-32:32, -32:32]) < 31
    return {"sinogram": radon(records["truth"][0] * inside, np.arange(views) * 360 / views, circle=circle)}


# The reason's code, and what it must name.
SHAPE, SCALE = r"wrong shape: .*\(n, 72, 91\)", "wrong scale: .* 25,"
WRONG = {
    "fewer views": (lambda r: {"sinogram": r["sinogram"][:, ::2]}, f"{SHAPE}.* angles_degrees"),
    "an image": (lambda r: {"sinogram": r["truth"]}, SHAPE),
    "transposed": (lambda r: {"sinogram": r["sinogram"][0].T}, SHAPE),
    "scikit-image": (lambda r: from_scikit_image(r, 72, circle=True), SHAPE),
    "scikit-image's views": (lambda r: from_scikit_image(r, 180, circle=False), SHAPE),
    "a number": (lambda r: {"sinogram": 1.0}, SHAPE),
    "empty": (lambda r: {"sinogram": r["sinogram"][:0]}, SHAPE),
    "attenuation": (lambda r: {"sinogram": r["sinogram"] * 0.768 * 0.6}, SCALE),
    "lengths in mm": (lambda r: {"sinogram": r["sinogram"] * 6}, SCALE),
    "normalised": (lambda r: {"sinogram": r["sinogram"] / r["sinogram"].max()}, SCALE),
    "sums of HU": (lambda r: {"sinogram": r["sinogram"] * 4000 - 64000}, SCALE),
    "negated": (lambda r: {"sinogram": -r["sinogram"]}, SCALE),
    "half a turn": (half_turn, "wrong geometry: .* 360 degrees"),
    "NaN": (lambda r: {"sinogram": r["sinogram"] * np.nan}, "not a sinogram: "),
    "complex": (lambda r: {"sinogram": r["sinogram"] + 0j}, "not a sinogram: "),
    "pickled": (lambda r: {"sinogram": r["sinogram"].astype(object)}, "not a sinogram: "),
    "ambiguous": (lambda r: {"a": r["sinogram"], "b": r["sinogram"]}, "no sinogram: "),
    "truth in HU": (
        lambda r: {"sinogram": r["sinogram"], "truth": r["truth"] * 4000 - 1000},
        "wrong scale: truth",
    ),
    "one truth short": (
        lambda r: {"sinogram": r["sinogram"], "truth": r["truth"][0]},
        r"wrong shape: .*\(2, 64, 64\)",
    ),
    "no spacing": (lambda r: {"sinogram": r["sinogram"], "pixel_mm": 0}, "invalid geometry: pixel_mm"),
}


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_sinogram_is_refused_with_what_is_expected(study, records, tmp_path, case):
    arrays, words = WRONG[case]
    np.savez(tmp_path / "wrong.npz", **arrays(records))
    message = refusal(
        "reconstruct", study.path, tmp_path / "wrong.npz", "--out", tmp_path / "out", "--method=fbp"
    )
    assert "wrong.npz" in message
    assert re.search(words, message)
    assert not (tmp_path / "out").exists()


def test_bad_slices_and_cut_files_are_skipped_and_the_rest_is_done(study, records, tmp_path):
    good = records["sinogram"][0]
    np.save(tmp_path / "a.npy", [good, good * np.inf, good * 0, good * 1000, good, good])
    (tmp_path / "b.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-8])
    done = study.reconstruct(tmp_path, method="fbp")
    assert done.summary["frame"].tolist() == [0, 4, 5]
    kinds = done.skipped["reason"].str.partition(":")[0]
    assert kinds.tolist() == ["not a sinogram", "blank", "wrong scale", "truncated or damaged"]


def test_ctuqs_own_arrays_in_a_folder_are_not_taken_for_sinograms(study, records, tmp_path):
    folder = tmp_path / "given"
    own = ["measurements/test-0.npy", "measurements/scanner-all.npz", "data/images/test-0.npy"]
    own += ["predictions/fbp/test-0.npy", "predictions/dps/test-0.npy", "summary/examples.npz"]
    own += ["models/dps/seed-0/weights.pt", "models/dps/seed-0/checkpoint.pt"]
    for name in own:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(study.path / name, folder / name)
    shutil.copyfile(study.path / own[0], folder / "moved.npy")
    shutil.copyfile(score(tmp_path, gaussian_set(2)) / "maps/000000.npz", folder / "maps.npz")
    np.save(folder / "mine.npy", records["sinogram"])
    done = study.reconstruct(folder, method="fbp")
    assert set(done.summary["file"]) == {"mine.npy"}
    assert done.skipped["reason"].str.startswith("not a scan: it holds").sum() == len(own) + 2
    for named in (folder / "moved.npy", folder / "measurements"):
        assert len(study.reconstruct(named, method="fbp").summary) == len(measured(study.path))


@pytest.mark.parametrize("shift", ["metal", "lesion", "noise"])
def test_a_shifted_measurement_is_not_mistaken_for_a_wrong_one(study, shift):
    for sinogram in measured(study.path, shift)["sinogram"][:3]:
        assert len(study.reconstruct(sinogram, method="fbp").summary) == 1


@pytest.mark.parametrize("geometry", [(72, 360, 50), (12, 180, 30), (30, 90, 50), (2, 360, 20, "denoising")])
def test_real_chests_pass_the_scale_check_in_other_geometries(test_data, geometry):
    root, index = index_paths([test_data / "odd"], CHEST)
    truths = np.stack([one.image for one in read_slices(root, index[index["status"] == "ok"], 64, CHEST)])
    scanner = scenes.scanner(64, *geometry)
    for one in measure(scanner, truths, range(len(truths))):
        assert CHEST.typical_density[0] < density(one["sinogram"], scanner, CHEST) < CHEST.typical_density[1]
        assert not (scanner.operator.repeats == 2 and mirror_fault(one["sinogram"]))
