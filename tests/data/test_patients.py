"""Who counts as a patient. Each scene is of known people, whose ids a tool has mangled."""

import itertools
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from ctuq.cli.inspect import inspect
from ctuq.data.index.folders import list_files, shard_files
from ctuq.data.index.indexing import index_files, merge_indexes
from ctuq.data.index.locate import index_paths
from ctuq.data.index.table import read_index
from ctuq.domains.chest.chest import CHEST
from ctuq.io.tables import write_csv
from ctuq.layout import SPLITS
from ctuq.pipeline.steps import split
from ctuq.pipeline.steps.job import Job
from tests.data.scan_files import body, dataset, load, save

NO_IDS = dict.fromkeys(["PatientID", "PatientName", "StudyInstanceUID", "SeriesInstanceUID"])
NO_IDS["FrameOfReferenceUID"] = None
_numbers = itertools.count(1)


def pixels(person, number):
    """People differ in their mean HU, and the slices of one hardly do."""
    hu = body(seed=100 * person + number)
    return np.where(hu > -1000, hu + 90 * person, hu).astype(np.int16)


def uids():
    return {"StudyInstanceUID": f"1.2.{next(_numbers)}", "SeriesInstanceUID": f"1.3.{next(_numbers)}"}


def random_ids():
    return uids() | {"PatientID": f"R{next(_numbers)}"}


def scan(folder, person, zs=(0, 2.5, 5, 7.5), per_file=dict, **header):
    for z in zs:
        number = next(_numbers)
        image = dataset(pixels(person, number), z, **(NO_IDS | header | per_file()))
        save(folder / f"person{person}-{number:04d}.dcm", image)


def nifti(folder, person, zs, one_file_a_slice=True):
    folder.mkdir(parents=True, exist_ok=True)
    for piece in [[z] for z in zs] if one_file_a_slice else [zs]:
        image = sitk.GetImageFromArray(np.stack([pixels(person, next(_numbers)) for _ in piece]))
        image.SetOrigin((0.0, 0.0, float(piece[0])))
        sitk.WriteImage(image, folder / f"person{person}-{next(_numbers):04d}.nii.gz")


def each(count, write):
    return lambda root: [write(root, person) for person in range(count)]


def fields(person):
    return {"PixelSpacing": [2 + person / 10] * 2}


SCENES = {
    "per-file uids": (lambda root: scan(root, 0, per_file=uids), "stack"),
    "per-file uids, uneven": (lambda root: scan(root, 0, (0, 7, 90), per_file=uids), "stack"),
    "per-file uids, a folder a file": (
        lambda root: [scan(root / str(z), 0, [z], per_file=uids) for z in range(4)],
        "stack",
    ),
    "per-file uids, a folder a person": (each(3, lambda at, p: scan(at / str(p), p, per_file=uids)), "stack"),
    "per-file uids, one folder": (each(3, lambda at, p: scan(at, p, per_file=uids, **fields(p))), "stack"),
    "random ids": (lambda root: scan(root, 0, per_file=random_ids), "stack"),
    "random ids, uneven": (lambda root: scan(root, 0, [n**2 for n in range(8)], random_ids), "stack"),
    "random ids in one series": (
        lambda root: scan(root, 0, (0, 90), lambda: {"PatientID": f"R{next(_numbers)}"}, **uids()),
        "stack",
    ),
    "random ids, two scans a person": (
        each(2, lambda at, p: [scan(at / str(p), p, per_file=random_ids, **fields(n)) for n in (0, 1)]),
        "stack",
    ),
    "shared uids, one folder": (each(3, lambda at, p: scan(at, p, **uids())), "UID"),
    "one slice a study, at one position": (each(3, lambda at, p: scan(at, p, [0], **uids())), "UID"),
    "several studies in a person's folder": (
        each(3, lambda at, p: [scan(at / "export" / str(p) / year, p, **uids()) for year in ("a", "b")]),
        "folder",
    ),
    "several studies under one name": (
        each(2, lambda at, p: [scan(at, p, PatientName=f"Case^{p + 1}", **uids()) for _ in range(2)]),
        "shared header",
    ),
    "a placeholder name": (each(3, lambda at, p: scan(at, p, PatientName="Anonymous^", **uids())), "UID"),
    "one frame of reference": (
        lambda root: [scan(root, 0, FrameOfReferenceUID="1.9", **uids()) for _ in range(2)],
        "shared header",
    ),
    "a volume in two studies": (
        lambda root: [scan(root, 0, zs, **uids()) for zs in ((0, 2), (4, 6))],
        "stack",
    ),
    "an id lost in some files": (
        lambda root: [
            scan(root, 0, [z, z + 1], PatientID=id_, StudyInstanceUID="1.5") for z, id_ in ((0, "P"), (7, ""))
        ],
        "shared header",
    ),
    "no ids, a folder a person": (each(3, lambda at, p: scan(at / str(p), p)), "folder"),
    "ids, one slice each": (each(4, lambda at, p: scan(at, p, [2.5 * p], random_ids)), "PatientID"),
    "ids, one slice each, alike": (
        lambda root: [save(root / f"person{p}-", dataset(body(seed=p), PatientID=f"P{p}")) for p in range(9)],
        "PatientID",
    ),
    "a file a slice": (lambda root: nifti(root, 0, range(4)), "stack"),
    "a file a slice, no positions": (each(3, lambda at, p: nifti(at / str(p), p, [0] * 4)), "stack"),
    "a file a slab": (lambda root: [nifti(root, 0, zs, False) for zs in ((0, 1), (2, 3))], "stack"),
    "a volume a person": (each(3, lambda at, p: nifti(at, p, range(4), False)), "file name"),
    "volumes in a folder a person": (
        each(2, lambda at, p: [nifti(at / f"p0{p}", p, range(4), False) for _ in range(2)]),
        "folder",
    ),
    "volumes in train and test": (
        each(4, lambda at, p: nifti(at / ("train", "test")[p % 2], p, range(4), False)),
        "file name",
    ),
    "a volume beside its person's DICOM": (
        each(
            2, lambda at, p: [nifti(at / str(p), p, range(4), False), scan(at / str(p), p, PatientID=f"P{p}")]
        ),
        "folder",
    ),
    "no ids, a folder a person in train and test": (
        each(4, lambda at, p: scan(at / ("train", "test")[p % 2] / str(p), p)),
        "folder",
    ),
    "a slice a person": (each(4, lambda at, p: nifti(at, p, [0])), "file name"),
}


@pytest.mark.parametrize("scene", SCENES)
def test_each_person_is_one_patient_however_the_files_are_shared_among_jobs(tmp_path, scene):
    write, source = SCENES[scene]
    write(root := tmp_path / "scans")
    index = index_paths([root], CHEST)[1]
    assert set(index["status"]) == {"ok"}
    assert set(index["patient_from"]) == {source}
    person = index["file"].str.extract(r"(person\d+)-")[0]
    assert index["patient"].nunique() == person.nunique() == (index["patient"] + person).nunique()
    for shard in range(3):
        write_csv(
            index_files(root, shard_files(list_files(root), shard, 3), CHEST), tmp_path / f"{shard}.csv"
        )
    parts = [read_index(tmp_path / f"{shard}.csv") for shard in (2, 0, 1)]
    pd.testing.assert_frame_equal(merge_indexes(parts, CHEST), index)


@pytest.mark.parametrize("per_file", [uids, random_ids])
@pytest.mark.parametrize("offset_mm", [0, 0.7])
def test_people_who_cannot_be_told_apart_count_once_and_keep_their_slices(tmp_path, per_file, offset_mm):
    for person in range(3):
        scan(tmp_path, person, 2.5 * np.arange(8) + offset_mm * person, per_file)
    index = index_paths([tmp_path], CHEST)[1]
    assert (index["patient"].nunique(), set(index["status"])) == (1, {"ok"})


@pytest.mark.parametrize("ids", [{}, {"PatientID": "P"}, {"PatientID": "P", "StudyInstanceUID": "1.5"}])
@pytest.mark.parametrize("offset_mm", [0, 1])
@pytest.mark.parametrize("sign", ["SeriesNumber", "SeriesDescription", "folder"])
def test_two_series_without_their_uids_stay_two(tmp_path, ids, offset_mm, sign):
    for n in range(2):
        folder, header = (str(n), {}) if sign == "folder" else ("", {sign: str(n + 1)})
        scan(tmp_path / "p01" / folder, n, 2.5 * np.arange(4) + offset_mm * n, **ids, **header)
    index = index_paths([tmp_path], CHEST)[1]
    assert (set(index["status"]), index["patient"].nunique()) == ({"ok"}, 1)
    series = index["file"].str.extract(r"person(\d)")[0].groupby(index["series"]).sum()
    assert sorted(series) == ["0000", "1111"]


@pytest.mark.parametrize(
    ("header", "per_file"),
    [
        (lambda n: {"SeriesInstanceUID": "1.1", "SeriesNumber": n + 1}, dict),
        (lambda n: {"SeriesNumber": n + 1}, uids),
        (lambda n: {}, dict),
    ],
    ids=["one uid for all", "a uid for each file", "only the pixels differ"],
)
def test_two_series_at_the_same_positions_lose_no_slice(tmp_path, header, per_file):
    for n in range(2):
        scan(tmp_path, n, per_file=per_file, **header(n))
    index = index_paths([tmp_path], CHEST)[1]
    assert set(index["status"]) == {"ok"}
    assert sorted(index["file"].str[6].groupby(index["series"]).sum()) == ["0000", "1111"]


def test_slices_carry_the_patient_and_series_of_the_index(tmp_path):
    scan(tmp_path, 0, per_file=uids)
    index, found = index_paths([tmp_path], CHEST)[1], defaultdict(list)
    for piece in load(tmp_path):
        found[piece.patient, piece.series].append(piece.origin[2])
    assert found == {(index["patient"][0], index["series"][0]): [0, 2.5, 5, 7.5]}


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (SCENES["per-file uids"][0], "1 patient is inferred from slices that stack into one volume"),
        (SCENES["shared uids, one folder"][0], "3 patients are inferred from the study or series UID"),
        (each(3, lambda at, p: scan(at, p, PatientID="ANON", **uids())), "3 series count as one patient"),
    ],
)
def test_inspect_says_from_what_patients_are_inferred(tmp_path, capsys, write, words):
    write(tmp_path)
    inspect([tmp_path], as_csv=False)
    assert words in capsys.readouterr().out
    inspect([tmp_path], as_csv=True)
    assert words in capsys.readouterr().err


def test_a_studys_split_step_says_so_too_and_keeps_each_stack_in_one_split(tmp_path, capsys):
    each(4, lambda at, p: scan(at / str(p), p, per_file=uids))(root := tmp_path / "scans")
    write_csv(index_files(root, list_files(root), CHEST), tmp_path / "part.csv")
    data = {
        "splits": None,
        "patients": dict.fromkeys(SPLITS, 1),
        "slices_per_patient": None,
        "train_slices": None,
    }
    outputs = {name: [tmp_path / name] for name in ("index_file", "slices", "left_out")}
    outputs["splits"] = [tmp_path / name for name in SPLITS]
    inputs = {"indexes": [tmp_path / "part.csv"]}
    split.run(
        Job(
            name="split",
            settings={"seed": 0, "data": data},
            wildcards={},
            inputs=inputs,
            outputs=outputs,
            checkpoint_key="",
        )
    )
    assert "4 patients are inferred from slices that stack" in capsys.readouterr().out
    assert sorted("".join(read_index(path)["file"].str[0]) for path in outputs["splits"]) == [
        "0000",
        "1111",
        "2222",
        "3333",
    ]


def test_a_patient_id_with_a_backslash_is_kept_as_stored(tmp_path):
    save(tmp_path / "a", dataset(body(), PatientID="site\\007"))
    assert [piece.patient for piece in load(tmp_path)] == ["site\\007"]
