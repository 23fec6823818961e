"""Set a sampler's intervals on the calibration patients, and judge them on the test patients."""

from ctuq.data.index import read_index
from ctuq.evaluation.intervals import assess, calibrate
from ctuq.records import Records
from ctuq.steps.job import Job
from ctuq.storage import write_json
from ctuq.tables import write_csv


def run(job: Job) -> None:
    patients = {
        split: read_index(job.input(f"{split}_slices"))["patient"].tolist()
        for split in ("calibration", "test")
    }
    fitted = calibrate(
        Records(job.inputs["calibration"]),
        patients["calibration"],
        seed=job.settings["seed"],
        **job.settings["rcps"],
    )
    write_json(job.output("rules"), fitted)
    for name, table in assess(fitted, Records(job.inputs["test"]), patients["test"]).items():
        write_csv(table, job.output(name))
