"""Assess a method under each shift, set its threshold for review, and store its probe."""

from dataclasses import asdict

from ctuq.domains.choice import domain_of
from ctuq.evaluation.coverage.shifts import assess_shifts
from ctuq.io.storage import write_json
from ctuq.io.tables import write_csv
from ctuq.models.prediction import read_predictions
from ctuq.models.probe import write_probe
from ctuq.pipeline import step_files
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    shift, domain = job.settings["shift"], domain_of(job.settings)
    (calibration,) = step_files.calibrations(job).values()
    tables, review = assess_shifts(
        read_predictions(job.inputs["calibration"]),
        step_files.patients(job, "calibration"),
        read_predictions(job.inputs["test"]),
        step_files.patients(job, "test"),
        {kind: read_predictions(job.inputs[kind]) for kind in shift["kinds"] if kind in job.inputs},
        domain=domain,
        fit=calibration.usable_fit,
        false_alarm=shift["false_alarm"],
    )
    write_json(job.output("review"), asdict(review))
    write_probe(job.output("probe"), read_predictions(job.inputs["probe"])[0], calibration.usable_fit, domain)
    for name, table in tables.items():
        write_csv(table, job.output(name))
