"""`ctuq pack`, and its file as a study."""

import io
import json
import pickle
import random
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import ctuq
from ctuq.errors import InputError
from ctuq.study import packed
from tests.api.scenes import as_if_made, ctuq_command, edit_json, measured, refusal


@pytest.fixture(scope="module")
def pack(smoke_study, tmp_path_factory):
    path = tmp_path_factory.mktemp("pack") / "mine.ctuq"
    ctuq_command("pack", smoke_study, "--out", path, "--calibrated-on", "drawn\nchests.")
    return path


def repacked(pack, target, change):
    """With digests that fit, as someone could make on purpose."""
    with zipfile.ZipFile(pack) as archive:
        archive.extractall(folder := target / "files")
    (folder / "pack.json").unlink()
    change(folder)
    packed.write_pack(folder, target / "other.ctuq")
    return target / "other.ctuq"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["crps", "dps", "fbpconvnet", "fbp"])
def test_a_pack_gives_its_studys_maps_and_guarantee(study, pack, method):
    sinogram = measured(study.path)["sinogram"][:2]
    ours, theirs = (one.reconstruct(sinogram, method=method) for one in (ctuq.load_study(pack), study))
    for name, maps in theirs.maps.items():
        np.testing.assert_allclose(ours.maps[name], maps, atol=0.1)
    assert ours.notes[:2] == theirs.notes[:2]
    assert "upper" in ours.maps
    assert "study mine.ctuq, on 40 patients: drawn chests. To set your own" in ours.notes[-2]


@pytest.mark.slow
def test_a_pack_has_its_studys_tables_and_the_same_bytes_each_time(study, pack, tmp_path):
    loaded = ctuq.load_study(pack)
    assert (loaded.path, loaded.methods) == (pack, study.methods)
    np.testing.assert_allclose(loaded.tables["ssim"]["ssim_pred"], study.tables["ssim"]["ssim_pred"])
    shutil.copy(pack, tmp_path / "again")
    before = (tmp_path / "again").stat().st_ino
    ctuq_command("pack", study.path, "--out", tmp_path / "again", "--calibrated-on", "drawn chests.")
    assert (tmp_path / "again").stat().st_ino != before
    assert (tmp_path / "again").read_bytes() == pack.read_bytes()


def test_a_pack_holds_no_image_patient_or_path(copied, tmp_path):
    def private(study):
        study["settings"]["data"] |= {"path": "/secret/scans", "splits": "/secret/splits.csv"}
        study["settings"]["cluster"]["account"] = "secret"
        study["settings"]["methods"]["mine"] = {"sampler": "/secret/mine.py:Mine", "enabled": False}
        study["departures"].append("secret")

    edit_json(copied / "study.json", private)
    ctuq_command("pack", copied, "--out", tmp_path / "pack", "--method", "CRPS")
    assert ctuq.load_study(tmp_path / "pack").methods == ["fbp", "crps"]
    with zipfile.ZipFile(tmp_path / "pack") as archive:
        for name in archive.namelist():
            content = archive.read(name)
            assert not any(word in content for word in (b"secret", b"phantom-", bytes(tmp_path))), name
            if name.endswith(".npz"):
                assert all(values.shape[-2:] != (64, 64) for values in np.load(io.BytesIO(content)).values())


@pytest.mark.slow
def test_a_pack_is_calibrated_on_other_patients_but_not_on_its_own(pack, smoke_study, tmp_path):
    scans = smoke_study / "data/phantoms"
    ctuq.load_study(pack).calibrate(scans, out=tmp_path / "site", method="fbpconvnet", procedure="additive")
    assert len(json.loads((tmp_path / "site/data/left_out.json").read_text())) == 18
    notes = ctuq.load_study(tmp_path / "site").reconstruct(measured(smoke_study)["sinogram"][0]).notes
    assert "study site, on 46 patients: those given to `ctuq calibrate`" in notes[-2]


def test_a_damaged_pack_is_refused_or_unharmed(pack, tmp_path):
    whole, choose, refused = pack.read_bytes(), random.Random(0), 0
    places = [*choose.sample(range(len(whole)), 20), *choose.sample(range(len(whole) - 2500, len(whole)), 40)]
    flipped = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in places]
    for number, content in enumerate([b"", whole[:20], whole[:-30], whole[: len(whole) // 2], *flipped]):
        (path := tmp_path / f"{number}.ctuq").write_bytes(content)
        try:
            folder = packed.unpacked(path)
        except InputError as error:
            refused += "damaged" in str(error)
        else:  # a byte such as a member's date
            assert number >= 4
            with zipfile.ZipFile(pack) as original:
                names = original.namelist()[1:]
                assert all((folder / name).read_bytes() == original.read(name) for name in names)
    assert refused > 30


def test_a_pack_runs_no_code_and_writes_nowhere_else(pack, smoke_study, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    def plug_in(folder):
        edit_json(
            folder / "study.json",
            lambda study: study["settings"]["methods"].update(dps={"sampler": "os:system"}),
        )

    def pickled(folder):
        torch.save(Touch(), folder / "models/crps/seed-0/weights.pt", pickle_module=pickle)
        as_if_made(folder, "models/crps/seed-0/weights.pt")

    source = smoke_study / "measurements/test-0.npy"
    for name, change, cause in [("a", plug_in, "names code to run"), ("b", pickled, "is damaged")]:
        assert cause in refusal(
            "reconstruct", repacked(pack, tmp_path / name, change), source, "--out", tmp_path / "out"
        )
    with zipfile.ZipFile(tmp_path / "escape", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("pack.json", json.dumps({"digests": {"../ran.json": ""}}))
        archive.writestr("../ran.json", "")
    with pytest.raises(InputError, match="is no file of a study"):
        ctuq.load_study(tmp_path / "escape")
    assert not (tmp_path / "ran").exists()


def test_a_pack_of_no_method_with_intervals_is_refused(study, few_patients, tmp_path, tmp_path_factory):
    study.calibrate(few_patients, method="crps", bound="crc", out=(new := tmp_path_factory.mktemp("new")))
    assert "needs a built-in method with intervals" in refusal(
        "pack", new, "--out", tmp_path / "x", "--method=fbp"
    )
    assert not any(tmp_path.iterdir())


def test_a_file_that_is_no_pack_is_not_replaced(smoke_study, tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "in the way" in refusal("pack", smoke_study, "--out", tmp_path / "notes")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_pack_is_read_without_a_temporary_folder(pack, smoke_study, tmp_path, monkeypatch):
    """So a killed run leaves nothing there, and cleaning that folder harms no open study."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    study = ctuq.load_study(shutil.copy(pack, tmp_path / "own.ctuq"))
    descriptors = psutil.Process().num_fds()
    assert len(study.reconstruct(measured(smoke_study)["sinogram"][0], method="dps").summary) == 1
    assert pickle.loads(pickle.dumps(study)).tables.keys() == ctuq.load_study(pack).tables.keys() > {"ssim"}
    assert psutil.Process().num_fds() <= descriptors
    assert [path.name for path in tmp_path.iterdir()] == ["own.ctuq"]
