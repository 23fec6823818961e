"""A chest study on sinograms that ASTRA made in other geometries: reconstruct, calibrate and inspect."""

import json
import re
from io import StringIO

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

import ctuq
from ctuq.domains.disc.disc import DISC
from ctuq.models.calibration.scope import Scope
from ctuq.study.settings.resolve import resolve
from tests.api.scenes import ctuq_command, measured, refusal
from tests.data.measured_files import exchange_datasets, write_hdf5
from tests.physics.peers import astra_sinogram
from tests.physics.scenes import phantom

PIXEL_MM, PER_MM = 2.5, 4 * 0.0192  # of the finer grid, and at 1 on the [0, 1] scale
CLOCKWISE, FULL = -3.0 * np.arange(60), 2.0 * np.arange(180)
FAN = {"source_mm": 600.0, "detector_mm": 300.0}


def fine(seed):
    return phantom(seed, 128)[0].astype(np.float32)


def coarse(seed):
    return fine(seed).reshape(64, 2, 64, 2).mean((1, 3))


def arrays(seed=0, angles=CLOCKWISE, bin_mm=PIXEL_MM, centre_bin=104.3, **fan):
    beam = ctuq.Geometry(128, PIXEL_MM, angles, 200, bin_mm, centre_bin, **fan).in_pixels()
    stated = {"angles_degrees": angles, "bin_mm": bin_mm, "centre_bin": centre_bin, "pixel_mm": 2 * PIXEL_MM}
    sinogram = astra_sinogram(beam, fine(seed)) * PIXEL_MM * PER_MM
    return stated | fan | {"sinogram": sinogram, "units": "attenuation"}


def saved(path, content):
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **{name: one for name, one in content.items() if one is not None})
    return path


@pytest.mark.parametrize(
    "geometry",
    [{}, {"angles": FULL + 17, "bin_mm": 4.0, **FAN}, {"angles": np.sqrt(np.arange(90) / 90) * 180}],
)
def test_another_geometry_is_reconstructed_upright_and_in_hu_without_a_guarantee(study, tmp_path, geometry):
    path = saved(tmp_path / "a.npz", arrays(**geometry) | {"truth": fine(0)})
    result = study.reconstruct(path)
    (mean,), truth = result.maps["mean"], 4000 * coarse(0) - 1000
    turned = [np.rot90(image, turns) for image in (mean, mean.T) for turns in range(4)]
    upright, *others = (np.abs(image - truth).mean() for image in turned)
    assert upright < min(others) / 2
    assert mean.mean() == pytest.approx(truth.mean(), abs=20)
    assert result.summary["ssim"].item() > 0.9
    assert "beam views" in result.summary["other_measurement"].item()
    assert result.summary["no_guarantee_reason"].item().startswith("measured")
    assert "`ctuq calibrate STUDY --data YOURS --out NEW`" in result.notes[0]
    assert "confidence" not in " ".join(result.notes)


def test_the_studys_own_rays_in_another_order_and_unit_are_its_own(study, tmp_path):
    sinogram = measured(study.path)["sinogram"][0]
    stated = {
        "sinogram": sinogram[::-1] * 5 * 4 * 0.03,
        "angles_degrees": np.arange(355, -1, -5),
        "pixel_mm": 5,
    }
    path = saved(tmp_path / "a.npz", stated | {"units": "attenuation", "water_per_mm": 0.03})
    own, result = (
        study.reconstruct(sinogram, method="fbpconvnet"),
        study.reconstruct(path, method="fbpconvnet"),
    )
    np.testing.assert_allclose(result.maps["mean"], own.maps["mean"], atol=0.05)
    assert study.reconstruct(path).summary["other_measurement"].item() == ""


def test_only_slices_with_other_rays_are_named(study):
    whole, partial = measured(study.path)["sinogram"][:2]
    partial[1::2] = 0
    result = study.reconstruct([whole, partial])
    assert result.summary["other_measurement"].str[:2].tolist() == ["", "36"]


@pytest.mark.parametrize("first", [0, 2])
def test_views_of_zeros_count_as_views_left_out(study, tmp_path, first):
    whole, kept = arrays(angles=np.arange(360.0)), slice(first, None, 7)
    fewer = whole | {name: whole[name][kept] for name in ("sinogram", "angles_degrees")}
    filled = whole | {"sinogram": np.zeros_like(whole["sinogram"])}
    filled["sinogram"][kept] = fewer["sinogram"]
    paths = saved(tmp_path / "a.npz", fewer), saved(tmp_path / "b.npz", filled)
    np.testing.assert_allclose(*study.reconstruct(paths, method="fbpconvnet").maps["mean"], atol=0.05)


@pytest.mark.parametrize(
    ("change", "centre"), [({"centre_bin": None}, 104.3), ({"bin_mm": None, "pixel_mm": PIXEL_MM}, None)]
)
def test_a_full_scan_is_read_as_its_sinogram_is(study, tmp_path, change, centre):
    saved(tmp_path / "a_limited.npz", arrays() | change)
    saved(tmp_path / "a_full.npz", arrays(0, FULL) | change)
    rows = study.reconstruct(tmp_path, centre_bin=centre).summary.set_index("file")
    assert rows["ssim"]["a_limited.npz"] > 0.9


def test_a_pixel_size_of_the_finer_grid_or_none_still_holds_the_whole_object(study, tmp_path):
    right = study.reconstruct(saved(tmp_path / "a.npz", arrays()), method="fbp")
    finer = study.reconstruct(saved(tmp_path / "a.npz", arrays() | {"pixel_mm": PIXEL_MM}), method="fbp")
    np.testing.assert_allclose(finer.maps["mean"], right.maps["mean"], atol=0.01)
    assert "their pixels are 2 times as wide: 5 mm" in " ".join(finer.notes)
    study.reconstruct(
        saved(tmp_path / "a.npz", arrays() | {"pixel_mm": None}), tmp_path / "out", method="fbp"
    )
    image = sitk.ReadImage(tmp_path / "out/series-001/mean.nii.gz")
    mass = (sitk.GetArrayFromImage(image) + 1000).sum() * image.GetSpacing()[0] ** 2
    assert mass == pytest.approx(4000 * fine(0).sum() * PIXEL_MM**2, rel=0.02)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"centre_bin": None}, "wrong geometry: .* bin 104"),
        ({"angles_degrees": 2 * CLOCKWISE}, "wrong geometry: "),
        ({"units": None}, 'wrong scale: .* units="attenuation"'),
        ({"bin_mm": 0.25, "pixel_mm": 0.5}, "wrong scale: .* mm"),
        ({"angles_degrees": -CLOCKWISE, "truth": coarse(0)}, "sinogram and truth disagree: "),
        ({"angles_degrees": None}, "wrong shape: .* angles_degrees"),
        ({"source_mm": 60, "detector_mm": 30}, "wrong geometry: .* source_mm"),
    ],
)
def test_a_geometry_that_does_not_fit_its_data_is_refused_with_the_cause(study, tmp_path, change, cause):
    path = saved(tmp_path / "a.npz", arrays() | change)
    assert re.search(cause, refusal("reconstruct", study.path, path, "--out", tmp_path / "out"))


@pytest.fixture
def raw(tmp_path):
    sinograms = np.stack([arrays(seed, FULL / 2)["sinogram"] for seed in (0, 1)]) / 4
    return write_hdf5(tmp_path / "raw.h5", exchange_datasets(sinograms, FULL / 2))


def test_raw_counts_give_an_fbp_as_fine_as_their_bins_about_the_centre_that_is_found(study, raw, tmp_path):
    result = study.reconstruct(raw, method="fbp")
    assert "raw.h5: the centre of rotation was found at bin 104.3." in result.notes
    assert result.unit == "/pixel"
    images = result.maps["mean"][:, 36:164, 36:164] * 4 / (PIXEL_MM * PER_MM)
    assert np.abs(images - [fine(0), fine(1)]).mean() < 0.01
    assert "bin 104.3, not 95" in refusal(
        "reconstruct", study.path, raw, "--out", tmp_path / "out", "--method=fbp", "--centre=95"
    )


@pytest.mark.parametrize("method", ["fbp", "crps"])
def test_attenuation_without_a_pitch_is_per_pixel_in_every_output(study, tmp_path, method):
    stated = arrays(bin_mm=2 * PIXEL_MM, centre_bin=99.5)
    path = saved(tmp_path / "in/a.npz", stated | {"bin_mm": None, "pixel_mm": None})
    mask = np.zeros((1, 64, 64), int)
    mask[0, 30:34, 30:34] = 1
    result = study.reconstruct(path, tmp_path / "out", method=method, mask=mask)
    expected = coarse(0) * 2 * PIXEL_MM * PER_MM
    mean = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out/series-001/mean.nii.gz"))
    assert mean.mean() == pytest.approx(expected.mean(), rel=0.03)
    (row,) = result.regions.query("quantity == 'mean_per_pixel'").itertuples()
    assert row.estimate == pytest.approx(expected[mask[0] > 0].mean(), rel=0.1)
    assert not [name for name in (*result.summary, *result.regions["quantity"]) if "_hu" in name]
    assert "HU" not in (tmp_path / "out/viewer.html").read_text().partition("<script>")[0]
    saved(tmp_path / "in/b.npz", arrays())
    assert "a.npz states no pitch" in refusal(
        "reconstruct", study.path, path.parent, "--out", tmp_path / "both"
    )


def test_inspect_shows_each_files_geometry_or_its_fault(raw, tmp_path, capsys):
    saved(tmp_path / "fan.npz", arrays(0, FULL, 4.0, **FAN))
    saved(tmp_path / "wrong.npz", arrays() | {"centre_bin": 95})
    ctuq_command("inspect", tmp_path)
    text = capsys.readouterr().out
    for part in ("raw.h5: 2 x 180 views x 200 bins", "found at bin 104.3", "source at 600 mm", "not 95"):
        assert part in text
    ctuq_command("inspect", tmp_path, "--csv")
    table = pd.read_csv(StringIO(capsys.readouterr().out)).set_index("file")
    assert table["status"].str[:7].to_dict() == {"fan.npz": "ok", "raw.h5": "ok", "wrong.npz": "skipped"}
    assert table.loc["fan.npz", ["views", "arc_degrees", "bin_mm"]].tolist() == [180, 358, 4]


@pytest.mark.slow
def test_pairs_set_a_lambda_that_holds_for_their_measurement_and_no_other(study, tmp_path, capsys):
    pairs = tmp_path / "pairs"
    for seed in range(3):
        saved(pairs / f"{seed}.npz", arrays(seed) | {"truth": coarse(seed)})
    for seed, name in [(3, "3_limited"), (4, "4"), (5, "5"), (6, "alone"), (7, "mixed")]:
        saved(pairs / f"{name}.npz", arrays(seed))
    saved(pairs / "3_Full.npz", arrays(3, FULL))
    saved(pairs / "4_full.npz", arrays(4, FULL, 4.0, **FAN))
    np.save(pairs / "5_reference.npy", fine(5))
    saved(pairs / "mixed_full.npz", arrays(8, FULL))
    saved(pairs / "again.npz", arrays(0, CLOCKWISE + 1) | {"truth": coarse(0)})
    options = "--method=crps", "--bound=crc", "--epsilon=0.2"
    ctuq_command("calibrate", study.path, "--data", pairs, "--out", tmp_path / "site", *options)
    printed = capsys.readouterr().out
    assert "60 views of 200 bins are reduced to 31 of 100" in printed
    assert "in measured sinograms (31 parallel-beam views" in printed

    skipped = pd.read_csv(tmp_path / "site/data/skipped.csv").set_index("file")["reason"]
    assert skipped["alone.npz"].startswith("no reference")
    assert "shows another object" in skipped["mixed.npz"]
    assert list(json.loads((tmp_path / "site/data/left_out.json").read_text())) == ["again.npz"]
    site = ctuq.load_study(tmp_path / "site")
    used = pd.read_csv(site.path / "data/slices.csv")["file"]
    result = site.reconstruct([path for path in pairs.iterdir() if path.name[0].isdigit()])
    rows = result.summary.set_index("file").loc[used]
    assert len(rows) == 6
    assert not rows["other_measurement"].any()
    # Conformal risk control leaves the largest mean loss with (6 × loss + 1) / 7 ≤ 0.2, but for nodules.
    with pytest.warns(UserWarning, match="eft out"):
        tight = study.calibrate(
            pairs, method="crps", bound="crc", epsilon=0.2, procedure="scaled", within="image"
        )
    loss = tight.tables["rcps"].query("chosen")["calibration_risk"].item()
    assert rows["miss_rate"].mean() <= loss == pytest.approx(0.4 / 6, abs=1e-3)
    assert rows["miss_rate"].mean() == pytest.approx(site.tables["rcps"]["calibration_risk"].max())
    own = site.reconstruct(measured(study.path)["sinogram"][0])
    assert rows["guaranteed"].all()
    assert own.summary["no_guarantee_reason"].item().startswith("rays")


def test_a_lambda_from_several_geometries_is_guaranteed_for_none_alone(study, tmp_path, capsys):
    for seed, angles in enumerate([CLOCKWISE, CLOCKWISE, CLOCKWISE[::6]]):
        last = saved(tmp_path / f"pairs/{seed}.npz", arrays(seed, angles) | {"truth": coarse(seed)})
    options = "--method=crps", "--bound=crc", "--epsilon=0.3"
    ctuq_command("calibrate", study.path, "--data", last.parent, "--out", tmp_path / "site", *options)
    for said in (capsys.readouterr().out, ctuq.load_study(tmp_path / "site").reconstruct(last).notes[0]):
        assert "mixes 2 geometries" in said
    assert "mixes" not in study.reconstruct(measured(study.path)["sinogram"][0]).notes[0]


def test_a_study_of_several_arcs_has_a_lambda_for_those_arcs_only():
    scan = resolve("htc").scan.model_copy(update={"arcs_degrees": [30, 90]})
    slices = pd.DataFrame({"patient": ["a"], "series": "a", "rows": 32, "cols": 32, "pixel_mm": 2.0})
    scope, geometry = Scope.of_simulation(slices, [False], scan, 32, DISC), scan.geometry(32)
    for views, known in [(range(geometry.views), True), (range(12, 25), True), (range(17, 20), False)]:
        assert scope.has_geometry(geometry.with_views(views)) == known


@pytest.mark.parametrize(
    ("side", "oversample", "enlarged"), [(32, 1, False), (16, 1, False), (32, 2, True), (60, 2, False)]
)
def test_a_study_records_whether_its_own_scans_were_enlarged(side, oversample, enlarged):
    scan = resolve("smoke").scan.model_copy(update={"oversample": oversample, "views": 4})
    slices = pd.DataFrame(
        {"patient": ["a", "b"], "series": "a", "rows": [side, 64], "cols": 8, "pixel_mm": 2.0}
    )
    assert Scope.of_simulation(slices, [False] * 2, scan, 32, DISC).enlarged is enlarged


def test_calibration_refuses_a_short_reference_and_a_mix_of_scans_and_pairs(study, scans_of, tmp_path):
    saved(tmp_path / "pairs/a.npz", arrays())
    saved(tmp_path / "pairs/a_full.npz", arrays(0, FULL[:60]))
    command = "calibrate", study.path, "--out", tmp_path / "site", "--data"
    assert "a_full.npz: not a full scan: it has 60 views over 120" in refusal(*command, tmp_path / "pairs")
    saved((scans := scans_of("test")) / "a.npz", arrays() | {"truth": coarse(0)})
    assert "holds both scans" in refusal(*command, scans)
