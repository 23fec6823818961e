"""Training patients are known again by their pixels, their ids and their series, and nobody else is."""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pydicom
import pytest

from ctuq.data.download import luna16
from ctuq.data.index.locate import index_paths
from ctuq.domains.chest.chest import CHEST
from ctuq.errors import InputError
from ctuq.study.seen import describe_namesakes, leaked_patients, read_seen, seen_in
from ctuq.study.stored import StoredStudy
from tests.api.scenes import ctuq_command, refusal
from tests.api.test_pack import repacked
from tests.data.scan_files import body, dataset, save, save_volume, volume

UID = "1.2.826.0.1.3680043.8.498.7"
LUNA = next(iter(luna16.series().values()))


def index(folder, seed, name="a.dcm", **header):
    """Of one scan, whose pixels depend on `seed`."""
    if name.endswith(".nii"):
        (folder / name).parent.mkdir(parents=True)
        save_volume(folder, volume() + seed, ".nii").rename(folder / name)
    else:
        save(folder / name, dataset(body(seed=seed), **header))
    return index_paths([folder], CHEST)[1]


NO_IDS = dict.fromkeys(["PatientID", "StudyInstanceUID", "SeriesInstanceUID"])
SAME = {
    "a collection's id": [{"PatientID": "TCGA-17-Z013"}, {"PatientID": "tcga-17-z013"}],
    "a record number": [{"PatientID": "4471902"}] * 2,
    "a series, under a new id": [{"PatientID": name, "SeriesInstanceUID": UID} for name in ("P1", "P2")],
    "a study without an id": [NO_IDS | {"StudyInstanceUID": UID, "SeriesNumber": n} for n in (1, 2)],
    "a LUNA16 volume": [{"PatientID": LUNA.patient}, {"name": f"{LUNA.uid}.nii"}],
    "trained on LUNA16": [{"name": f"{LUNA.uid}.nii"}, {"PatientID": LUNA.patient}],
    "a renamed LUNA16 series": [{"PatientID": LUNA.patient}, {"SeriesInstanceUID": LUNA.uid}],
    "a converted scan": [{"PatientID": "STS_011"}, {"name": "nifti/STS_011_ct.nii"}],
}
GENERIC = ["001", "P07", "ANON", "Anonymous12", "CT-Case-0012", "000017", "123456", "phantom-0003", "Smith"]
NAMESAKES = [{"PatientID": name} for name in GENERIC]
NAMESAKES += [{"name": "sub-01_ct.nii"}, {"name": "Oslo/liver_001.nii"}, NO_IDS | {"name": "Oslo_1/a.dcm"}]


@pytest.mark.parametrize("case", SAME)
def test_other_slices_of_a_training_patient_are_leaked(tmp_path, case):
    trained, given = (index(tmp_path / str(n), n, **header) for n, header in enumerate(SAME[case]))
    assert set(trained["digest"]).isdisjoint(given["digest"])
    assert set(leaked_patients(given, seen_in(trained))) == set(given["patient"])


@pytest.mark.parametrize("header", NAMESAKES, ids=lambda header: header.get("name") or header["PatientID"])
def test_an_id_that_anyone_might_have_is_named_but_only_the_pixels_leave_it_out(tmp_path, header):
    trained, given = (index(tmp_path / str(n), n, **header) for n in range(2))
    seen, patient = seen_in(trained), given["patient"][0]
    assert leaked_patients(given, seen) == {}
    assert repr(patient) in describe_namesakes(given, seen)[0]
    assert set(leaked_patients(trained, seen)) == {patient}


def test_neither_a_longer_id_nor_a_uid_that_everyone_has_is_a_match(tmp_path):
    def site(*patients):
        return pd.concat(
            index(tmp_path / name, int(name[4:]), PatientID=name, SeriesInstanceUID=UID) for name in patients
        )

    assert leaked_patients(site("STS_110", "STS_2"), seen_in(site("STS_11", "STS_12"))) == {}


def test_a_leaked_patients_copy_is_left_out_too(tmp_path):
    seen = seen_in(index(tmp_path / "trained", 0, PatientID="STS_011"))
    given = pd.concat([index(tmp_path / name, 1, PatientID=name) for name in ("A", "STS_011")])
    assert set(leaked_patients(given, seen)) == {"A", "STS_011"}


@pytest.mark.slow
def test_the_ids_last_through_calibrating_and_packing(study, scans_of, few_patients, tmp_path):
    study.calibrate(few_patients, out=tmp_path / "site", method="fbp", bound="crc", procedure="additive")
    ctuq_command("pack", tmp_path / "site", "--out", pack := tmp_path / "pack", "--method=fbp")
    for file in (trained := scans_of("validation")).rglob("*.dcm"):
        image = pydicom.dcmread(file)
        image.RescaleIntercept = 1
        image.save_as(file)
    again = ["--data", trained, "--out", tmp_path / "again"]
    assert "holds 0, besides 2 that" in refusal("calibrate", pack, *again)
    with zipfile.ZipFile(pack) as archive:
        listed = archive.read("data/seen.json").decode()
    assert image.PatientID not in listed
    assert image.SeriesInstanceUID not in listed

    # Earlier releases listed only the slices.
    digests = [entry for entry in json.loads(listed) if ":" not in entry]
    earlier = repacked(
        pack, tmp_path / "a", lambda at: (at / "data/seen.json").write_text(json.dumps(digests))
    )
    assert "holds 2, and" in refusal("calibrate", earlier, *again)
    (tmp_path / "site/data/seen.json").write_text('"damaged"')
    with pytest.raises(InputError, match=r"seen\.json is missing or damaged"):
        read_seen(StoredStudy.read(tmp_path / "site"))


def test_chest_knows_its_training_patients_in_slices_that_it_never_saw(test_data, tmp_path):
    firsts = [min(patient.iterdir()) for patient in (test_data / "nodules" / "scans").iterdir()]
    for file in (*firsts, min((test_data / "slabs" / "LIDC-IDRI-0314").iterdir())):
        shutil.copyfile(file, tmp_path / f"{file.parent.name}.dcm")
    scans = index_paths([tmp_path], CHEST)[1]
    leaked = leaked_patients(scans, read_seen(StoredStudy.read(Path("chest"))))
    assert (len(leaked), set(scans["patient"]) - set(leaked)) == (7, {"LIDC-IDRI-0314"})
