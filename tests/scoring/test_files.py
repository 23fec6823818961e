"""What `ctuq score` reads, says and writes."""

import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch

from ctuq.api.scoring import samples
from ctuq.cli.main import main
from ctuq.io.storage import read_json
from ctuq.io.tables import read_table
from ctuq.models.calibration.procedures import PROCEDURES
from ctuq.uq.bounds import BOUNDS
from tests.conftest import SOURCES
from tests.scoring.posterior import contents, gaussian_set, row, score

LABELS = {"split": np.repeat(["calibration", "test"], 4), "patient": np.arange(8) // 2}


def save_folder(folder, arrays):
    folder.mkdir()
    for image in range(len(arrays["truth"])):
        np.savez(folder / f"scan {image}.npz", **{name: values[image] for name, values in arrays.items()})
    return folder


@pytest.fixture(scope="module")
def plain_tables(tmp_path_factory):
    return contents(score(tmp_path_factory.mktemp("plain"), gaussian_set() | LABELS) / "tables")


@pytest.mark.parametrize(
    "change",
    [
        lambda a: {"samples": np.asfortranarray(a["samples"]), "truth": np.asfortranarray(a["truth"])},
        lambda a: {"samples": a["samples"].astype(">f8"), "truth": a["truth"].astype(">f4")},
        lambda a: {
            "split": np.char.add(np.char.title(a["split"]), " ").astype("S"),
            "patient": a["patient"] * 1.0,
        },
        lambda a: {"fbp": a["truth"], "options": np.array({"never": "loaded"})},
    ],
    ids=["Fortran order", "big-endian", "untidy labels", "other arrays"],
)
def test_arrays_as_users_save_them_give_the_same_tables(tmp_path, plain_tables, change):
    arrays = gaussian_set() | LABELS
    np.savez_compressed(tmp_path / "saved.npz", **arrays | change(arrays))
    assert contents(score(tmp_path, tmp_path / "saved.npz") / "tables") == plain_tables


def test_a_folder_gives_the_same_tables_and_maps_named_as_its_files(tmp_path, plain_tables):
    arrays = gaussian_set() | LABELS
    folder = save_folder(tmp_path / "scans", arrays)
    (folder / "._scan 0.npz").write_text("what macOS leaves")
    out = score(tmp_path, folder)
    assert contents(out / "tables") == plain_tables
    np.testing.assert_allclose(
        np.load(out / "maps/scan 5.npz")["mean"], arrays["samples"][5].mean((0, 1)), 1e-5
    )


def tensors():
    arrays = {name: torch.tensor(values) for name, values in gaussian_set().items()}
    return arrays | {"split": LABELS["split"].tolist(), "patient": torch.tensor(LABELS["patient"])}


def test_a_torch_file_gives_the_same_tables(tmp_path, plain_tables):
    saved = tensors() | {"settings": {"steps": [1, 2]}}
    saved["samples"].requires_grad_()
    torch.save(saved, tmp_path / "samples.pth")
    assert contents(score(tmp_path, tmp_path / "samples.pth") / "tables") == plain_tables


@pytest.mark.slow
def test_a_folder_of_torch_files_gives_the_same_tables_and_npz_maps(tmp_path, plain_tables):
    (folder := tmp_path / "scans").mkdir()
    for image in range(8):
        torch.save({name: values[image] for name, values in tensors().items()}, folder / f"scan {image}.pt")
    out = score(tmp_path, folder)
    assert contents(out / "tables") == plain_tables
    assert sorted(contents(out / "maps")) == [f"scan {image}.npz" for image in range(8)]


@pytest.mark.slow
def test_other_files_among_the_samples_are_left_out_and_named(tmp_path, plain_tables, smoke_study, capsys):
    folder = save_folder(tmp_path / "scans", gaussian_set() | LABELS)
    shutil.copy(score(tmp_path, folder) / "maps/scan 0.npz", folder / "moved.npz")
    for name in ("summary/examples.npz", "measurements/scanner-all.npz", "models/dps/seed-0/weights.pt"):
        shutil.copy(smoke_study / name, folder)
    torch.save(tensors(), folder / "the same again.pt")
    assert contents(score(tmp_path, folder) / "tables") == plain_tables
    assert "Left out 5 of the folder's files" in capsys.readouterr().out
    for own in ("maps", "maps/scan 0.npz"):
        with pytest.raises(SystemExit, match=r"ctuq's own results|maps from `ctuq score`"):
            score(tmp_path, tmp_path / "out" / own, out="again")


@pytest.mark.slow
@pytest.mark.parametrize("values", [10 * 16 * 16, 16 * 16], ids=["a member", "a draw"])
def test_samples_that_are_read_in_smaller_blocks_give_the_same_tables(tmp_path, monkeypatch, values):
    whole = score(tmp_path, gaussian_set() | LABELS, out="whole")
    monkeypatch.setattr(samples, "_BLOCK_VALUES", values)
    parts = score(tmp_path, gaussian_set() | LABELS, out="parts")
    for name in ("ssim", "calibration", "rcps", "decomposition"):
        found, expected = (read_table(out / f"tables/{name}.csv") for out in (parts, whole))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-5)


def test_patients_named_after_files_that_are_not_utf8_are_kept(tmp_path):
    out = score(tmp_path, gaussian_set(2) | {"patient": ["caf\udce9", "b"]})
    assert read_table(out / "summary/images.csv")["patient"].tolist() == ["caf\\udce9", "b"]


@pytest.mark.slow
@pytest.mark.parametrize("as_folder", [False, True])
def test_memory_holds_a_small_part_of_the_samples(tmp_path, as_folder):
    arrays = gaussian_set(24, 1, 600, 24) | {"split": np.array(["test"] * 24)}
    np.savez(source := tmp_path / "large.npz", **arrays)
    source = save_folder(tmp_path / "scans", arrays) if as_folder else source
    score(tmp_path, gaussian_set())  # the imports are not to be counted
    tracemalloc.start()
    try:
        score(tmp_path, source)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < arrays["samples"].nbytes / 3


@pytest.mark.slow
def test_without_a_split_the_seed_divides_whole_patients_and_the_user_is_told(tmp_path, capsys):
    arrays, divisions = gaussian_set(24) | {"patient": np.arange(24) % 12}, []
    for seed in ("0", "0", "1"):
        images = read_table(score(tmp_path, arrays, "--seed", seed) / "summary/images.csv")
        assert f"divided at random with the seed {seed}: 6 for calibration" in capsys.readouterr().out
        assert (images.groupby("patient")["split"].nunique() == 1).all()
        divisions.append(images["split"].tolist())
    assert divisions[0] == divisions[1] != divisions[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda a: {}, "the guarantee is about images"),
        (lambda a: {"samples": a["samples"][:, 0]}, "one member, so the epistemic variance is 0"),
        (lambda a: {"samples": a["samples"][:, :, :3]}, "6 samples an image are too few"),
        (lambda a: {"samples": a["samples"][:, :, [0] * 10]}, "Collapsed"),
        (lambda a: {"samples": a["samples"][::-1] / 4}, "further from the truth than a flat image"),
        (lambda a: {name: values - 0.11 for name, values in a.items()}, "not cut to the range"),
        (lambda a: {name: values / 100 for name, values in a.items()}, "Too wide a --range"),
        (lambda a: {"split": ["test"] * 8}, "no calibration images"),
    ],
)
def test_what_was_assumed_or_looks_wrong_is_said_and_kept(tmp_path, capsys, change, note):
    arrays = gaussian_set()
    out = score(tmp_path, arrays | change(arrays))
    assert note in capsys.readouterr().out
    assert any(note in kept for kept in read_json(out / "score.json")["notes"])


def test_good_labelled_samples_get_only_the_note_on_their_unit(tmp_path):
    (note,) = read_json(score(tmp_path, gaussian_set() | LABELS) / "score.json")["notes"]
    assert "-1000 to 3000 HU" in note


@pytest.mark.slow
def test_a_second_run_replaces_the_first_and_keeps_the_users_files(tmp_path):
    out = score(tmp_path, gaussian_set())
    (out / "tables/mine.txt").write_text("mine")
    score(tmp_path, gaussian_set(2) | {"split": ["test"] * 2})
    assert sorted(path.name for path in (out / "maps").iterdir()) == ["000000.npz", "000001.npz"]
    assert not (out / "tables/rcps.csv").exists()
    assert (out / "tables/mine.txt").read_text() == "mine"


@pytest.mark.slow
def test_figures_are_drawn_for_one_member_of_oblong_images_too_few_to_calibrate(tmp_path, monkeypatch):
    drawn = {}
    monkeypatch.setattr(
        "ctuq.report.figures.drawing.save", lambda figure, stem: drawn.update({stem.name: figure})
    )
    arrays = {name: values[..., :12] for name, values in gaussian_set(3, members=1).items()}
    out = score(tmp_path, arrays, "--method", "=my $net$-v2/b", figures=True)
    assert {"calibration", "uncertainty", "risk"} <= set(drawn)
    for figure in drawn.values():
        figure.draw_without_rendering()
    assert row(out, "ssim", member="ensemble")["method"] == "=my $net$-v2/b"


def test_the_options_offer_every_bound_and_procedure(capsys):
    with pytest.raises(SystemExit):
        main(["score", "--help"])
    shown = capsys.readouterr().out
    assert all("{" + ",".join(names) + "}" in shown for names in (BOUNDS, PROCEDURES))


@pytest.mark.slow
def test_help_loads_no_numpy_and_scoring_loads_no_torch(tmp_path):
    np.savez(tmp_path / "samples.npz", **gaussian_set())
    script = (
        f"import sys; sys.path.insert(0, {str(SOURCES)!r}); from ctuq.cli.main import main\n"
        "assert 'numpy' not in sys.modules\n"
        "main(['score', 'samples.npz', '--out', 'out', '--no-figures'])\n"
        "assert not {'torch', 'astra', 'snakemake'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
