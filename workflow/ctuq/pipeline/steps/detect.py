"""How a sampler's uncertainty answers each shift, its threshold for review, and its probe."""

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.evaluation.coverage.intervals import chosen_fit
from ctuq.evaluation.coverage.shifts import assess_shifts
from ctuq.io.records import Records
from ctuq.io.storage import read_json, write_json
from ctuq.io.tables import write_csv
from ctuq.models.probe import write_probe
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    shift, domain = job.settings["shift"], domain_of(job.settings)
    fit = chosen_fit(read_json(job.input("rules")), job.settings["rcps"]["procedure"])
    tables, review = assess_shifts(
        Records(job.inputs["calibration"]),
        read_index(job.input("calibration_slices"))["patient"].tolist(),
        Records(job.inputs["test"]),
        read_index(job.input("test_slices"))["patient"].tolist(),
        {kind: Records(job.inputs[kind]) for kind in shift["kinds"] if kind in job.inputs},
        domain=domain,
        fit=fit,
        false_alarm=shift["false_alarm"],
    )
    write_json(job.output("review"), review)
    write_probe(job.output("probe"), Records(job.inputs["probe"])[0], fit, domain)
    for name, table in tables.items():
        write_csv(table, job.output(name))
