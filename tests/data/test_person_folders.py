"""Layouts of volumes as archives and challenges have them. Each inner list is one person's files."""

from collections import defaultdict

import pytest

from ctuq.data.patients.folders import ScanFile, person_folders


def one_each(*paths):
    return [[path] for path in paths]


def within(folders, names):
    return [[f"{folder}/{name.format(folder)}" for name in names] for folder in folders]


LAYOUTS = {
    "visits": within(["p01", "p02"], ["baseline", "followup"]),
    "a single person": within(["p01"], ["a", "b"]),
    "names": within(["smith", "jones ct"], ["lung", "soft"]),
    "numbered scans": within(["17", "18"], ["ct_001", "ct_002"]),
    "the id in each name": within(["A12", "A13", "100234"], ["{}_001", "{}_002"]),
    "dates": [["a/20190301", "a/20200502"], ["b/ct_2018", "b/ct_2021"], ["c/190301_x", "c/200502_y"]],
    "a folder a study": within(["LIDC-IDRI-0001", "LIDC-IDRI-0002"], ["2019/ct", "2021/ct"]),
    "series numbers": [["LUNG1-001/201", "LUNG1-001/301"], ["LUNG1-002/202", "LUNG1-002/401"]],
    "many series": within(["A-01", "A-02"], [*"abcdefghijklm"]),
    "many phases": within(["a", "b"], [f"phase_{n}" for n in range(20)]),
    "many scans": within(["Patient 1", "Patient 2"], [f"p{n}" for n in range(20)]),
    "a zip a person": within(["a.zip", "b.zip"], ["x", "y"]),
    "below a shared folder": within(["export/a", "export/b"], ["x", "y"]),
    "below splits": within(["train/a", "train/b", "test/c"], ["x", "y"]),
    "below sites": within(["Oslo/case1", "Oslo/case2", "Rome/case1", "Rome/case2"], ["x", "y"]),
    "named after their split": within(["train/train_1", "train/train_2", "valid/valid_1"], ["a/1", "b/1"]),
    "a folder a visit": [[f"baseline/{name}", f"follow-up/{name}"] for name in ("a", "b", "c")],
    "flat": one_each("a", "b", "baseline"),
    "flat, in a zip": one_each("x.zip/a", "x.zip/b"),
    "subsets": one_each("subset0/1.2.3", "subset0/1.2.4", "subset1.zip/subset1/a", "subset1.zip/subset1/b"),
    "decathlon": one_each("imagesTr/lung_1", "imagesTr/lung_3", "imagesTs/lung_2", "imagesTs/lung_4"),
    "splits": one_each("Train/images/a", "Train/images/b", "test_set/a", "test_set/b", "val/a", "val/b"),
    "sites": one_each("site-a/x", "site-a/y", "siteB/x", "siteB/y", "Hospital 3/x", "Hospital 3/y"),
    "cases": one_each("Oslo/case1", "Oslo/case2", "Rome/P01_ct", "Rome/P02_ct"),
    "serial numbers": one_each("Oslo/lung_001", "Oslo/lung_003", "Rome/lung_002/ct", "Rome/lung_004/ct"),
    "too many for one": one_each(
        *(f"{city}/{name}" for city in ("Oslo", "Rome") for name in "abcdefghijklm")
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_persons_volumes_are_found_together(layout):
    files = [ScanFile(f"{path}.nii.gz", "", True) for person in LAYOUTS[layout] for path in person]
    found = defaultdict(list)
    for path, key in person_folders(files).items():
        found[key].append(path.removesuffix(".nii.gz"))
    assert sorted(found.values()) == sorted(LAYOUTS[layout])


def test_a_folder_with_two_named_patients_is_a_collection():
    named = [ScanFile(f"a/{patient}.dcm", patient, False) for patient in "PQ"]
    keys = person_folders([*named, *(ScanFile(path, "", True) for path in ("a/x.nii", "a/y.nii", "b/z.nii"))])
    assert len(set(keys.values())) == 3
