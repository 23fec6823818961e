"""Interruptions, reruns, memory and imports."""

import json
import signal

import numpy as np
import pytest
import torch

import ctuq
from ctuq.errors import InputError
from ctuq.methods.devices import precision
from ctuq.models import predictor as predict
from ctuq.models.predictor import Predictor
from tests.api.scenes import as_if_made, contents, measured, python, refusal
from tests.data import scan_files


def stop_at(count):
    def progress(done, total):
        if done == count:
            raise KeyboardInterrupt

    return progress


@pytest.mark.slow
def test_a_killed_run_carries_on_to_the_same_bytes(study, tmp_path, monkeypatch):
    source = study.path / "measurements" / "test-0.npy"
    code = """
import ctuq, os, sys, torch
study, source, out, threads = sys.argv[1:]
torch.set_num_threads(int(threads))
die = lambda done, total: done == 4 and os.kill(os.getpid(), 9)
ctuq.load_study(study).reconstruct(source, out, progress=die)
"""
    killed = python(code, study.path, source, tmp_path / "killed", torch.get_num_threads())
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert not list((tmp_path / "killed").glob("[!.]*"))
    study.reconstruct(source, tmp_path / "whole")
    sampled, plain = [], Predictor.predict_batch
    monkeypatch.setattr(Predictor, "predict_batch", lambda *given: sampled.extend(given[2]) or plain(*given))
    assert study.reconstruct(source, tmp_path / "killed").resumed == 4
    assert len(sampled) == 2
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")


@pytest.mark.slow
def test_another_run_in_the_same_folder_mixes_nothing_and_keeps_the_users_files(study, scans_of, tmp_path):
    out, sinograms = tmp_path / "out", measured(study.path)["sinogram"][:2]
    study.reconstruct(scans_of("validation"), out, formats=["nifti", "dicom"])
    for name in ("notes.txt", "series-002/mask.nii.gz", "series-001/mean/99999.dcm"):
        (out / name).write_text(name)
    before = contents(out)
    with pytest.raises(KeyboardInterrupt):
        study.reconstruct(sinograms, out, method="dps", progress=stop_at(2))
    assert {name: one for name, one in contents(out).items() if name[0] != "."} == before

    assert study.reconstruct(sinograms, out, method="fbpconvnet").resumed == 0
    study.reconstruct(sinograms, tmp_path / "fresh", method="fbpconvnet")
    own = {
        name: before[name] for name in ("notes.txt", "series-002/mask.nii.gz", "series-001/mean/99999.dcm")
    }
    assert contents(out) == contents(tmp_path / "fresh") | own


def test_work_of_other_weights_is_not_carried_on(study, copied, tmp_path):
    sinogram, weights = measured(study.path)["sinogram"][0], "models/crps/seed-0/weights.pt"
    with pytest.raises(KeyboardInterrupt):
        study.reconstruct(sinogram, tmp_path / "out", progress=stop_at(1))
    (copied / weights).write_bytes((copied / "models/crps/seed-1/weights.pt").read_bytes())
    as_if_made(copied, weights)
    assert ctuq.load_study(copied).reconstruct(sinogram, tmp_path / "out").resumed == 0


@pytest.mark.parametrize("name", ["summary.csv", "reconstruct.json", "series-001/mean.nii.gz"])
def test_a_users_file_of_the_same_name_is_never_replaced(study, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before, source = contents(tmp_path), study.path / "measurements" / "test-0.npy"
    assert "in the way" in refusal("reconstruct", study.path, source, "--out", tmp_path, "--method=fbp")
    assert contents(tmp_path) == before


def test_a_manifest_cannot_reach_outside_its_folder(study, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "mine.txt").write_text("mine")
    manifest = {"command": "ctuq reconstruct", "files": ["../mine.txt", str(tmp_path / "mine.txt")]}
    (tmp_path / "out" / "reconstruct.json").write_text(json.dumps(manifest))
    study.reconstruct(measured(study.path)["sinogram"][0], tmp_path / "out", method="fbp")
    assert (tmp_path / "mine.txt").exists()


def test_results_inside_the_input_folder_are_not_taken_for_scans(study, tmp_path):
    scan_files.save_volume(tmp_path, scan_files.volume(), ".dcm")
    for _ in range(2):
        done = study.reconstruct(tmp_path, tmp_path / "out", method="fbp")
        assert (len(done.summary), len(done.skipped)) == (3, 0)
    with pytest.raises(InputError, match="earlier result"):
        study.reconstruct(tmp_path / "out" / "series-001", tmp_path / "out", method="fbp")


def test_two_runs_do_not_share_a_folder(study, tmp_path):
    sinogram = measured(study.path)["sinogram"][0]

    def meanwhile(done, total):
        with pytest.raises(InputError, match="Another run"):
            study.reconstruct(sinogram, tmp_path, method="fbp")

    study.reconstruct(sinogram, tmp_path, method="fbp", progress=meanwhile)
    assert (tmp_path / "summary.csv").exists()


def test_the_callers_random_stream_and_arithmetic_are_left_alone(study):
    state = torch.get_rng_state()
    ctuq.load_study(study.path).reconstruct(measured(study.path)["sinogram"][0])
    assert torch.equal(torch.get_rng_state(), state)
    assert np.nextafter(0.0, 1.0) * 2 > 0


@pytest.mark.slow
def test_500_slices_take_no_more_memory_than_50_and_neither_snakemake_nor_astra(study, tmp_path):
    for count in (50, 500):
        for number in range(count):
            image = scan_files.dataset(scan_files.body(seed=number), z=number)
            scan_files.save(tmp_path / str(count) / f"{number}.dcm", image)
    code = """
import contextlib, io, sys
from ctuq.cli.main import main
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    main(["reconstruct", "--help"])
assert not {"numpy", "torch"} & {*sys.modules}
import ctuq
study = ctuq.load_study(sys.argv[1])
assert study.tables and "torch" not in sys.modules
for folder in sys.argv[2:]:
    print(len(study.reconstruct(folder, f"{folder}-out", method="fbp", size=128).summary))
    print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
assert not {"snakemake", "astra"} & {*sys.modules}
"""
    run = python(code, study.path, tmp_path / "50", tmp_path / "500")
    assert run.returncode == 0, run.stderr
    few, few_kb, many, many_kb = map(int, run.stdout.split())
    assert (few, many) == (50, 500)
    # Keeping one map of the 450 further slices would take 28,800 kB. Their rows and headers take about 7,000.
    assert many_kb - few_kb < 28_800 / 2


def test_a_result_that_the_user_edited_is_kept(study, tmp_path, capsys):
    sinogram = measured(study.path)["sinogram"][0]
    study.reconstruct(sinogram, tmp_path, method="fbp")
    first = contents(tmp_path)
    (tmp_path / "summary.csv").write_text("with my remarks")
    study.reconstruct(sinogram, tmp_path, method="fbp")
    assert (tmp_path / "kept/1/summary.csv").read_text() == "with my remarks"
    assert "kept/1/summary.csv" in capsys.readouterr().out
    assert {name: one for name, one in contents(tmp_path).items() if name != "kept/1/summary.csv"} == first


def test_an_input_where_a_result_would_go_is_never_replaced(study, tmp_path):
    (tmp_path / "series-001").mkdir()
    scan_files.save_volume(tmp_path / "series-001", scan_files.volume(), ".nii.gz")
    (scan,) = (tmp_path / "series-001").iterdir()
    scan = scan.rename(scan.with_name("mean.nii.gz"))
    before = contents(tmp_path)
    for source, words in ((scan, "holds, an input"), (tmp_path, "in the way")):
        assert words in refusal("reconstruct", study.path, source, "--out", tmp_path, "--method=fbp")
        assert contents(tmp_path) == before


@pytest.mark.slow
@pytest.mark.parametrize("method", ["crps", "crps_shared", "dps"])
@pytest.mark.parametrize("mixed", [False, True])
def test_a_slices_result_depends_on_neither_its_neighbours_nor_the_cores(study, monkeypatch, method, mixed):
    """In bfloat16, the least difference in float32's rounding would grow to about 1 HU."""
    monkeypatch.setattr(predict, "precision", lambda device, _: precision(device, mixed))
    sinograms = np.concatenate([measured(study.path, name)["sinogram"][:3] for name in ("metal", "test")])
    torch.set_num_threads(2)
    try:
        together = study.reconstruct(sinograms, method=method).maps
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    for index in (1, 4):
        for name, alone in study.reconstruct(sinograms[index], method=method).maps.items():
            np.testing.assert_allclose(together[name][index], alone[0], atol=0.01, err_msg=name)
