"""Set a sampler's intervals on the calibration patients, and judge them on the test patients."""

from ctuq.datasets.index_table import read_index
from ctuq.domains.choice import domain_of
from ctuq.evaluation.intervals import assess, calibrate
from ctuq.io.records import Records
from ctuq.io.storage import write_json
from ctuq.io.tables import write_csv
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    patients = {
        split: read_index(job.input(f"{split}_slices"))["patient"].tolist()
        for split in ("calibration", "test")
    }
    domain = domain_of(job.settings)
    fitted = calibrate(
        Records(job.inputs["calibration"]),
        patients["calibration"],
        domain=domain,
        seed=job.settings["seed"],
        **job.settings["rcps"],
    )
    write_json(job.output("rules"), fitted)
    for name, table in assess(fitted, Records(job.inputs["test"]), patients["test"], domain).items():
        write_csv(table, job.output(name), domain.vocabulary)
