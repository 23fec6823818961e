"""How a sampler's uncertainty answers each shift, its threshold for review, and its probe."""

from dataclasses import asdict

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.evaluation.coverage.shifts import assess_shifts
from ctuq.io.storage import read_json, write_json
from ctuq.io.tables import write_csv
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.prediction import read_predictions
from ctuq.models.probe import write_probe
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    shift, domain = job.settings["shift"], domain_of(job.settings)
    fit = Calibration.from_json(read_json(job.input("rules")), job.settings["rcps"]["procedure"]).usable_fit
    tables, review = assess_shifts(
        read_predictions(job.inputs["calibration"]),
        read_index(job.input("calibration_slices"))["patient"].tolist(),
        read_predictions(job.inputs["test"]),
        read_index(job.input("test_slices"))["patient"].tolist(),
        {kind: read_predictions(job.inputs[kind]) for kind in shift["kinds"] if kind in job.inputs},
        domain=domain,
        fit=fit,
        false_alarm=shift["false_alarm"],
    )
    write_json(job.output("review"), asdict(review))
    write_probe(job.output("probe"), read_predictions(job.inputs["probe"])[0], fit, domain)
    for name, table in tables.items():
        write_csv(table, job.output(name))
