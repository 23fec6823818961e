"""Tables and sentences in the words of another domain."""

import pandas as pd

from ctuq.io.tables import read_stored, read_table, write_table
from ctuq.io.vocabulary import Vocabulary

LOGS = Vocabulary("_per_mm", {"patient": "log", "body": "trunk"}, ("metal",))


def test_prose_changes_but_settings_paths_and_tags_do_not():
    kept = " data.patients.test patients/a.dcm patient.dcm --slices-per-patient <body> patient_from bodyguard"
    assert LOGS.prose("Patients: a patient's body (patients)." + kept) == "Logs: a log's trunk (logs)." + kept


def test_a_table_is_stored_in_the_domains_unit_and_read_in_the_codes_names(tmp_path):
    columns = {"metric": ["rmse_hu"], "region": ["body"], "body_width_hu": [0.0012345], "metal_ratio": [2.0]}
    write_table(frame := pd.DataFrame(columns), tmp_path / "t", LOGS)
    assert (tmp_path / "t.csv").read_text().split() == [
        "metric,region,body_width_per_mm,metal_ratio",
        "rmse_per_mm,body,0.0012345,2.0",
    ]
    assert (tmp_path / "t.md").read_text().splitlines()[::2] == [
        "| metric | region | trunk_width_per_mm |",
        "| rmse_per_mm | trunk | 0.00123 |",
    ]
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), frame)
    assert "body_width_per_mm" in read_stored(tmp_path / "t.csv")
