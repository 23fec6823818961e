"""Which files of sinograms are one person's."""

from pathlib import Path

import pytest

from ctuq.data.patients.of_sinograms import tell_patients

CASES = {
    "files side by side": ("/data", {"a.npz": None, "b.npz": None}, ["a.npz", "b.npz"]),
    "a file a visit": (
        "/data",
        dict.fromkeys(["x/a.npz", "x/a.h5", "smith/baseline.NPZ", "smith/followup.pt", "top.v2.npy"]),
        ["x", "x", "smith", "smith", "top.v2.npy"],
    ),
    "a name outweighs a folder": ("/data", {"x/a.npz": "P", "x/b.npz": "Q", "y/c.pt": "P"}, ["P", "Q", "P"]),
    "subjects": (
        "/data",
        {"sub-1_a.npz": None, "ct/sub-1/b.npz": None, "ct/sub-12.npz": None},
        ["sub-1", "sub-1", "sub-12"],
    ),
    "a subject joins names": (
        "/data",
        {"sub-1_a.npz": "P", "sub-1_b.npz": None, "sub-1_c.npz": "Q", "d.npz": "Q"},
        ["P", "P", "P", "P"],
    ),
    "a subject's own folder": ("/data/sub-01/ct", {"a.npz": None, "b.npz": None}, ["sub-01", "sub-01"]),
    "no subject": ("/data/sub-sampled", {"a.npz": None, "b.npz": None}, ["a.npz", "b.npz"]),
    "a subject's runs": ("/data", {"sub-02-run2.npz": None, "sub-02.npz": None}, ["sub-02", "sub-02"]),
    "a file a slice": (
        "/data",
        dict.fromkeys([*(f"smith/{k:03d}.npz" for k in range(20)), "jones/040.npz", "jones/041.npz"]),
        ["smith"] * 20 + ["jones"] * 2,
    ),
    "a folder a person": (
        "/data",
        {"pairs/p01/a.npz": None, "pairs/p01/late/b.npz": None, "pairs/p02/a.npz": None},
        ["pairs/p01", "pairs/p01", "pairs/p02"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_files_of_one_person_get_one_name(case):
    root, stated, expected = CASES[case]
    patients = tell_patients(Path(root), {file: {0: name} for file, name in stated.items()})
    assert [patients[file][0].name for file in stated] == expected
