"""A study whose folder of scans holds a table of real nodules."""

from ctuq.data.index.table import read_index
from ctuq.io.tables import read_table, select

NODULES = [
    "--set",
    "nodules={enabled: true, diameters_mm: [24]}",
    "--set",
    "methods.fbpconvnet.enabled=false",
]


def test_the_test_patients_annotations_are_scored_and_an_edit_is_noticed(finished, scans):
    test, train = (read_index(finished.study / f"data/splits/{split}.csv") for split in ("test", "train"))
    rows = [f"{row.series},-80,0,{row.z},22" for row in (*test[:2].itertuples(), *train[:1].itertuples())]
    rows.append(f"{test['series'][2]},-80,0,{test['z'][2] + 40},22")
    table = scans / "annotations.csv"
    table.write_text("\n".join(["seriesuid,coordX,coordY,coordZ,diameter_mm", *rows]))
    run = finished.run("tables", *NODULES)
    assert "of a test patient: 2 of 4" in run.out
    assert not any(job.startswith("train") for job in run.jobs)
    real = select(read_table(finished.study / "tables/nodules.csv"), kind="annotated")
    assert real[["method", "diameter_mm", "n"]].to_numpy().tolist() == [["fbp", 22, 2], ["dps", 22, 2]]
    assert real["miss_rate"].iloc[-1] <= 1

    table.write_text(table.read_text().replace(",22", ",20"))
    assert finished.due("tables", *NODULES)["annotate"] == "content"
