"""The preset htc at smoke size, on generated discs that ASTRA scanned, in the challenge's files."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.polynomial import Polynomial
from PIL import Image
from scipy.io import loadmat
from sklearn.metrics import matthews_corrcoef

import ctuq
from ctuq.evaluation.quality.segmentation import segment
from ctuq.study.settings.resolve import resolve
from tests.api.scenes import ctuq_command, refusal
from tests.report.test_disc_report import FOREIGN, OF_THE_SOURCES
from tests.report.test_page import words
from tests.workflow.bench import Bench
from tests.workflow.discs import ARCS, TINY_HTC, line_integrals, write_disc, write_discs


def mask_of(path):
    return np.asarray(Image.open(path).convert("L")) > 127


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("htc")
    write_discs(folder / "discs")
    bench = Bench(folder, preset="htc", options=["--configfile", TINY_HTC, "--data", "discs"])
    bench.run()
    return bench


@pytest.fixture(scope="module")
def study(bench):
    return ctuq.load_study(bench.study)


def test_the_table_scores_what_reconstruct_gives_for_each_limited_arc(bench, study):
    table = study.tables["htc"].set_index(["method", "disc"])
    assert table.loc["fbp", "arc_degrees"].to_dict() == {name: arc for name, (_, arc) in ARCS.items()}
    for method, name in [("binary", "07a"), ("binary", "04a"), ("tv", "01b")]:
        result = study.reconstruct(bench.folder / f"discs/htc2022_{name}_limited.mat", method=method)
        mask = mask_of(bench.folder / f"discs/htc2022_{name}_recon_fbp_seg.png")
        mcc = matthews_corrcoef(mask.ravel(), segment(result.maps["mean"][0], 512).ravel())
        assert table["mcc"][method, name] == pytest.approx(mcc, abs=0.002)
        assert np.median(result.maps["mean"][0][mask[8::16, 8::16]]) == pytest.approx(0.033, rel=0.2)
    means = table.groupby("method")["mcc"].mean()
    assert min(means["binary"], means["tv"]) > means["fbp"] + 0.1


def test_each_disc_is_judged_by_the_others_lambda_and_by_the_simulations(bench, study):
    risks = study.tables["htc_risk"].set_index(["calibrated_on", "tested_on"])
    assert risks["n_units"].tolist() == [4, 6, 6, 6]
    own = study.tables["rcps"].query("chosen").iloc[0]
    assert risks["test_risk"]["measured", "measured"] == own["test_risk"] <= 0.3
    assert (
        risks["lambda"]["simulated", "measured"] == risks["lambda"]["simulated", "simulated"] != own["lambda"]
    )
    result = study.reconstruct(bench.folder / "discs")
    # The chosen λ is set on all five: (5 × loss + 1) / 6 ≤ 0.3, over the image and within the disc.
    assert result.summary[["miss_rate", "body_miss_rate"]].mean().max() == pytest.approx(0.16, abs=0.002)
    assert result.summary["guaranteed"].tolist() == [True] * 5


def test_the_report_and_every_message_are_in_attenuation_and_name_no_patient(bench, study, tmp_path, capsys):
    site = "--data", bench.folder / "discs", "--out", tmp_path / "site"
    ctuq_command("calibrate", study.path, *site)
    new = tmp_path / "htc2022_02c"
    write_disc(new, 7, 41, 45)
    # The new one's arc is not among the calibration's, so both the guarantee and its withdrawal are printed.
    known = shutil.copy(bench.folder / "discs/htc2022_04a_limited.mat", tmp_path)
    ctuq_command("reconstruct", tmp_path / "site", f"{new}_limited.mat", known, "--out", tmp_path / "out")
    printed = capsys.readouterr().out.replace(str(tmp_path), "")
    assert "In expectation over the calibration set" in printed.split("Method:")[1]
    assert "corrected by scan.linearisation" in printed
    page = words((study.path / "report.html").read_text())
    texts = [
        printed,
        page,
        (study.path / "headline.txt").read_text(),
        words((tmp_path / "out/viewer.html").read_text()),
    ]
    # A setting's value is shown as it is typed.
    assert not FOREIGN.findall(" ".join(texts).replace("rcps.within body", ""))
    assert set(OF_THE_SOURCES.findall(page)) <= {"published", "Judged"}
    for stated in (
        "trained on 8 generated discs and validated on 1 more",
        "5 measured discs of the Helsinki Tomography Challenge 2022",
        "a λ set on the other 4 (leave-one-out), and the chosen λ is set on all 5",
        "doi:10.5281/zenodo.8041800, under the licence CC BY 4.0",
        "The organisers' FBP published 0.65 0.61 0.28",
        "By design Calibrated on the other measured discs",
    ):
        assert stated in page
    risks = study.tables["htc_risk"].query("calibrated_on == 'simulated' and tested_on == 'measured'")
    (risk,) = risks.query("procedure == 'additive'")["test_risk"]
    verdict = "Yes" if risk <= study.settings["rcps"]["epsilon"] else "No"
    assert f"{verdict} Calibrated on simulated discs , they miss {risk:.1%}" in page
    means = study.tables["htc"].query("method == 'binary'").groupby("arc_degrees")["mcc"].mean()
    assert "Binary this run " + " ".join(f"{mcc:.3f}" for mcc in means[::-1]) in page
    assert not re.search("calibration discs? (so|to)|for calibration|not real scans", page)
    lambdas = [
        one.tables["rcps"].query("chosen and method == 'binary'")["lambda"].item()
        for one in (study, ctuq.load_study(site[-1]))
    ]
    assert lambdas[1] == pytest.approx(lambdas[0], rel=0.5)


@pytest.fixture
def copy(bench, tmp_path):
    shutil.copytree(bench.folder, tmp_path / "copy")
    return replace(bench, folder=tmp_path / "copy")


def test_a_changed_disc_is_scored_again_without_training(copy):
    write_disc(copy.folder / "discs/htc2022_07b", 7, 10, 30)
    due = copy.due()
    assert due["load"] == "content"
    assert not any(job.startswith("train") for job in due)
    assert "other files than data.path" in copy.refusal("figures")


def test_a_folder_without_whole_discs_is_refused_before_any_work(bench, tmp_path):
    run = "run", "htc", "--out", tmp_path / "study"
    assert "doi:10.5281/zenodo.8041800" in refusal(*run)
    shutil.copytree(bench.folder / "discs", tmp_path / "discs")
    (tmp_path / "discs/htc2022_04a_full.mat").unlink()
    assert "has no htc2022_04a_full.mat beside it" in refusal(*run, "--data", tmp_path / "discs")
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("part", ["limited.mat", "recon_fbp_seg.png"])
def test_another_discs_file_is_refused(copy, part):
    shutil.copy(copy.folder / f"discs/htc2022_01a_{part}", copy.folder / f"discs/htc2022_01b_{part}")
    assert f"01b_{part} does not show the same disc as htc2022_01b_full.mat" in copy.refusal("data")


def test_the_fbp_of_a_real_full_scan_is_the_organisers(study, test_data):
    stem = test_data / "htc2022/train/htc2022_tb_full"
    (image,) = study.reconstruct(f"{stem}.mat", method="fbp").maps["mean"]
    assert matthews_corrcoef(mask_of(f"{stem}_recon_fbp_seg.png").ravel(), segment(image, 512).ravel()) > 0.99


def test_the_presets_linearisation_is_the_fit_to_the_training_discs(test_data):
    readings, wanted = [], []
    for path in (test_data / "htc2022/train").glob("*_full.mat"):
        readings.append(loadmat(path, simplify_cells=True)["CtDataFull"]["sinogram"][:720:40])
        mask = mask_of(path.with_name(f"{path.stem}_recon_fbp_seg.png")).astype(np.float32)
        wanted.append(line_integrals(0.033 * mask, np.arange(0, 360, 20)))
    fitted = Polynomial.fit(np.ravel(readings), np.ravel(wanted), 3)
    levels = np.linspace(0, 2, 9)
    assert Polynomial(resolve("htc").scan.linearisation)(levels) == pytest.approx(fitted(levels), abs=0.005)


def test_the_centre_of_a_real_synchrotron_scan_is_found(study, test_data):
    notes = " ".join(study.reconstruct(test_data / "synchrotron/tooth.h5", method="fbp").notes)
    assert float(re.search(r"found at bin (\d+\.\d)", notes)[1]) == pytest.approx(296.2, abs=1)
