import numpy as np
import pandas as pd
import pytest

from ctuq.data.download import luna16
from ctuq.data.patients.splits import choose_slices, left_out_patients
from ctuq.data.patients.splits_file import read_splits
from ctuq.errors import InputError
from ctuq.io.tables import write_csv

PAPER = {"validation": 100, "test": 100, "calibration": 256}
ONE_EACH = {"validation": 1, "test": 1, "calibration": 1}
FOUR = "patient,split\n001,train\n002,validation\n003,calibration\n004,test\n"


def make_index(scans):
    """From (patient, series, slices)."""
    patients, series, counts = zip(*scans, strict=True)
    index = pd.DataFrame({"patient": np.repeat(patients, counts), "series": np.repeat(series, counts)})
    z = np.concatenate([np.arange(count, dtype=float) for count in counts])
    return index.assign(z=z, file=index["series"], status="ok", digest=index.index.astype(str))


def small(patients=5, slices=3):
    return make_index([(f"{n:03d}", f"s{n}", slices) for n in range(1, patients + 1)])


def choose(index, seed=0, patients=ONE_EACH, slices_per_patient=1, train_slices=None, splits_file=None):
    return choose_slices(
        index,
        seed=seed,
        patients=patients,
        slices_per_patient=slices_per_patient,
        train_slices=train_slices,
        splits_file=splits_file,
    )


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "splits.csv").write_bytes(text.encode(encoding))
        return tmp_path / "splits.csv"

    return write


def test_the_papers_split_at_full_size():
    index = make_index([(scan.patient, scan.uid, scan.slices) for scan in luna16.series().values()])
    chosen = choose(index, patients=PAPER, train_slices=11_220)
    assert chosen["split"].value_counts().to_dict() == {"train": 11_220, **PAPER}
    assert chosen.groupby("split")["patient"].nunique().to_dict() == {"train": 887 - 456, **PAPER}
    assert chosen.groupby("patient")["split"].nunique().max() == 1
    assert chosen["digest"].is_unique
    assert index.loc[index["patient"] == "LIDC-IDRI-0332", "series"].nunique() == 2
    assert chosen.loc[chosen["patient"] == "LIDC-IDRI-0332", "split"].nunique() == 1
    shuffled = index.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(choose(shuffled, patients=PAPER, train_slices=11_220), chosen)
    # Held-out slices come from every level of the chest alike.
    held_out = chosen[chosen["split"] != "train"]
    level = held_out["z"] / held_out["series"].map(lambda uid: luna16.series()[uid].slices)
    assert np.histogram(level, 4, (0, 1))[0] == pytest.approx([114] * 4, abs=35)


def test_both_scans_of_a_patient_are_in_one_split_whichever_that_is():
    index = make_index([("twice", "a", 2), ("twice", "b", 2), *[(name, name, 2) for name in "xyz"]])
    seen = set()
    for seed in range(16):
        rows = choose(index, seed, slices_per_patient=None).query("patient == 'twice'")
        assert (len(rows), rows["split"].nunique()) == (4, 1)
        seen |= set(rows["split"])
    assert len(seen) == 4


def test_short_scans_leave_their_share_to_the_others(write):
    index = make_index(
        [("001", "a", 2), ("005", "b", 50), ("006", "c", 50), *[(f"00{n}", str(n), 1) for n in (2, 3, 4)]]
    )
    chosen = choose(index, train_slices=22, splits_file=write(FOUR + "005,train\n006,train\n"))
    assert chosen.query("split == 'train'")["patient"].value_counts().to_dict() == {
        "001": 2,
        "005": 10,
        "006": 10,
    }
    assert set(np.diff(chosen.query("patient == '005'")["z"])) == {5}


def test_too_few_patients_names_the_settings():
    with pytest.raises(InputError, match=r"hold 3, but data\.patients\.validation=1.*need 4"):
        choose(small(3))


def test_one_image_under_two_ids_in_two_splits_is_an_error(write):
    index = small()
    index.loc[index["patient"] == "004", "digest"] = list(index.loc[index["patient"] == "001", "digest"])
    with pytest.raises(InputError, match=r"patient 001, train.*patient 004, test"):
        choose(index, splits_file=write(FOUR))


def test_patients_who_are_left_out_are_reported(write):
    index = small(6)
    index.loc[index["patient"] == "006", "status"] = "skipped: blank"
    file = write(FOUR + "006,test\n")
    assert set(choose(index, splits_file=file)["patient"]) == {"001", "002", "003", "004"}
    assert left_out_patients(index, file) == {"unlisted": ["005"], "unusable": ["006"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FOUR + "001,test\n", "line 6: patient 001 is in both train and test"),
        (FOUR + "05,test\n", r"match no scan: 05 \(the scans have 005\)"),
        (FOUR + "005,holdout\n", "line 6: the split of patient 005 is 'holdout'"),
        (FOUR + ",test\n", "line 6: the patient is empty"),
        (FOUR.replace("calibration", "train"), "no patient in calibration"),
        (FOUR.replace("patient,", "name,"), "no header"),
        (FOUR.replace("split", "split,split"), "two columns"),
        ("", "no header"),
    ],
    ids=range(8),
)
def test_a_wrong_splits_file_names_the_cause(write, text, cause):
    with pytest.raises(InputError, match=cause):
        choose(small(), splits_file=write(text))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FOUR.replace("\n", "\r\n"),
        FOUR.replace("\n", "\r"),
        FOUR.replace(",", ";"),
        FOUR.replace(",", "\t"),
        FOUR.replace(",", " , ").upper(),
        "Splits for the study\n\n" + FOUR.replace("\n", ",,\n,,\n") + "# end\n",
        FOUR + FOUR,
        'Split,note,Patient ID\ntraining,"a, b",001\nval,,"002"\ncal,,003\ntest,,004',
    ],
    ids=range(8),
)
def test_splits_files_as_people_save_them_give_the_same_splits(write, text):
    assert read_splits(write(text)) == {
        "001": "train",
        "002": "validation",
        "003": "calibration",
        "004": "test",
    }


def test_another_encoding_gets_the_cure(write):
    with pytest.raises(InputError, match="Save it as CSV UTF-8"):
        read_splits(write(FOUR, "utf-16"))


def test_a_studys_list_of_slices_is_a_splits_file(tmp_path):
    index = make_index([(name, name, 2) for name in ("=1+1", "-7", "NA", "007", "#3")])
    chosen = choose(index)
    write_csv(chosen, tmp_path / "slices.csv")
    pd.testing.assert_frame_equal(choose(index, splits_file=tmp_path / "slices.csv"), chosen)


def test_one_image_under_two_ids_may_be_trained_on_but_not_calibrate_twice(write):
    index = small()
    index.loc[index["patient"] == "005", "digest"] = list(index.loc[index["patient"] == "001", "digest"])
    assert choose(index, splits_file=write(FOUR + "005,train\n"))["patient"].nunique() == 5
    twice = "patient,split\n003,train\n002,validation\n001,calibration\n004,test\n005,calibration\n"
    with pytest.raises(InputError, match="count twice"):
        choose(index, splits_file=write(twice))
