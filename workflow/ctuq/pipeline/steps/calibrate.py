"""Set a sampler's intervals on the calibration patients, and judge them on the test patients."""

from dataclasses import asdict

import pandas as pd

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.domains.domain import Domain
from ctuq.evaluation.coverage.intervals import assess, calibrate, lesion_risks
from ctuq.evaluation.coverage.leave_one_out import assess_left_out
from ctuq.io.records import Records
from ctuq.io.storage import write_json
from ctuq.io.tables import write_csv
from ctuq.layout import NODULE_SETS
from ctuq.methods.registry import CONSTANT_WIDTH
from ctuq.models.calibration.scope import SCOPE, Scope, mostly_show_organ, pixel_sizes_mm
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    slices = {split: read_index(job.input(f"{split}_slices")) for split in ("calibration", "test")}
    patients = {split: rows["patient"].tolist() for split, rows in slices.items()}
    domain, seed, rcps = domain_of(job.settings), job.settings["seed"], job.settings["rcps"]
    nodules = {split: Records(job.inputs[name]) for split, name in NODULE_SETS.items() if name in job.inputs}
    calibration = Records(job.inputs["calibration"])
    if calibration and "lower" not in calibration[0]:
        rcps = rcps | {
            "procedures": [one for one in CONSTANT_WIDTH if one in ("additive", *rcps["procedures"])]
        }
    fitted = calibrate(
        calibration,
        patients["calibration"],
        domain=domain,
        seed=seed,
        with_nodules=nodules.get("calibration"),
        **rcps,
    )
    test = Records(job.inputs["test"]), patients["test"], domain
    if "rays" in job.inputs:  # the measured discs are too few to divide
        fitted[SCOPE] = asdict(Scope.of_stored_sinograms(job.settings, Records(job.inputs["rays"])))
        tables = assess_left_out(*test, seed, **rcps)
    else:
        fitted[SCOPE] = asdict(_simulated_scope(job, slices["calibration"], calibration, domain))
        tables = assess(fitted, *test)
    if nodules:
        tables["rcps"]["miss_lesion"] = lesion_risks(fitted, nodules["test"], patients["test"], domain)
    write_json(job.output("rules"), fitted)
    for name, table in tables.items():
        write_csv(table, job.output(name), domain.vocabulary)


def _simulated_scope(job: Job, slices: pd.DataFrame, records: Records, domain: Domain) -> Scope:
    images = zip(records, pixel_sizes_mm(slices, job.settings["data"]["size"]), strict=True)
    shown = [domain.shows_organ(record["truth"], pixel_mm) for record, pixel_mm in images]
    return Scope.of_simulation(job.settings, slices, mostly_show_organ(shown, slices["patient"].tolist()))
