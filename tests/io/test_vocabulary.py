"""Tables in the unit and with the labels of another domain."""

import pandas as pd

from ctuq.io.tables import read_stored, read_table, write_table
from ctuq.io.vocabulary import Vocabulary

LOGS = Vocabulary("_per_mm", {"body": "trunk", "body_width_hu": "trunk_width_hu"}, hidden=("metal_",))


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


def test_a_users_names_are_never_changed(tmp_path):
    names = {"method": ["body"], "file": ["body_hu"], "status": ["the body of a patient"], "data.body": [1]}
    write_table(pd.DataFrame(names), tmp_path / "t", LOGS)
    assert read_stored(tmp_path / "t.csv").to_dict("list") == names
    assert (tmp_path / "t.md").read_text().splitlines()[::2] == [
        "| method | file | status | data.body |",
        "| body | body_hu | the body of a patient | 1 |",
    ]
