"""Put each patient in a split, and choose the slices."""

from pathlib import Path

from ctuq.data.index.indexing import describe_notices, merge_indexes
from ctuq.data.index.table import COLUMNS, OK, read_index
from ctuq.data.patients.of_scans import describe_patients
from ctuq.data.patients.splits import choose_slices, left_out_patients
from ctuq.domains.choice import domain_of
from ctuq.io.storage import write_json
from ctuq.io.tables import write_csv
from ctuq.layout import SPLITS
from ctuq.pipeline.steps.job import Job
from ctuq.uq.needs import shortage


def run(job: Job) -> None:
    data, domain = job.settings["data"], domain_of(job.settings)
    listed = data["splits"] and Path(data["splits"])
    index = merge_indexes(map(read_index, job.inputs["indexes"]), domain)
    usable = index[index["status"] == OK]
    for note in [*describe_patients(usable, domain.subject), *describe_notices(usable)]:
        job.say(note)
    chosen = choose_slices(
        index[COLUMNS],
        seed=job.settings["seed"],
        patients=data["patients"],
        slices_per_patient=data["slices_per_patient"],
        train_slices=data["train_slices"],
        splits_file=listed,
    )
    left_out = left_out_patients(index, listed)
    write_csv(index, job.output("index_file"), domain.vocabulary)
    for path in job.outputs.get("slices", ()):
        write_csv(chosen, path, domain.vocabulary)
    write_json(job.output("left_out"), left_out)
    for split, path in zip(SPLITS, job.outputs["splits"], strict=True):
        rows = chosen[chosen["split"] == split]
        write_csv(rows, path, domain.vocabulary)
        job.say(f"{split}: {domain.subject}s {rows['patient'].nunique()}, slices {len(rows)}")
    # The check before the run counted every listed patient, also those who now prove unusable.
    calibrating = chosen.loc[chosen["split"] == "calibration", "patient"].nunique()
    if left_out["unusable"]:
        for warning in shortage(calibrating, job.settings["rcps"], domain.subject):
            job.say(warning)
    if skipped := (index["status"] != OK).sum():
        job.say(f"skipped files or slices: {skipped}; data/index.csv gives the reasons")
    for why, patients in left_out.items():
        if patients:
            job.say(f"{why} {domain.subject}s left out: {len(patients)}; data/left_out.json names them")
