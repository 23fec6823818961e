"""Set a method's intervals on the calibration patients, and judge them on the test patients."""

from dataclasses import replace

import pandas as pd

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.domains.domain import Domain
from ctuq.evaluation.coverage.leave_one_out import assess_left_out
from ctuq.evaluation.coverage.tally import assess, lesion_risks
from ctuq.io.records import Records
from ctuq.io.storage import write_json
from ctuq.io.tables import write_csv
from ctuq.layout import NODULE_SETS
from ctuq.methods.registry import CONSTANT_WIDTH
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.fitting import RiskControl
from ctuq.models.calibration.scope import Scope, pixel_sizes_mm
from ctuq.models.prediction import Predictions, read_predictions
from ctuq.physics.scan_settings import Scan
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    slices = {split: read_index(job.input(f"{split}_slices")) for split in ("calibration", "test")}
    patients = {split: rows["patient"].tolist() for split, rows in slices.items()}
    domain, seed, risk = domain_of(job.settings), job.settings["seed"], RiskControl(**job.settings["rcps"])
    held_out = {split: read_predictions(job.inputs[split]) for split in slices}
    nodules = {
        split: read_predictions(job.inputs[name]) for split, name in NODULE_SETS.items() if name in job.inputs
    }
    if held_out["calibration"] and held_out["calibration"][0].kind == "image":
        risk = replace(
            risk, procedures=[one for one in CONSTANT_WIDTH if one in ("additive", *risk.procedures)]
        )
    calibration = Calibration.fit(
        held_out["calibration"],
        patients["calibration"],
        risk,
        domain,
        seed=seed,
        with_nodules=nodules.get("calibration"),
    )
    calibration = replace(
        calibration, scope=_scope(job, slices["calibration"], held_out["calibration"], domain)
    )
    if "rays" in job.inputs:  # the measured discs are too few to divide
        tables = assess_left_out(held_out["test"], patients["test"], risk, domain, seed)
    else:
        tables = assess(calibration, held_out["test"], patients["test"], domain)
    if nodules:
        tables["rcps"]["miss_lesion"] = lesion_risks(calibration, nodules["test"], patients["test"], domain)
    write_json(job.output("rules"), calibration.to_json())
    for name, table in tables.items():
        write_csv(table, job.output(name), domain.vocabulary)


def _scope(job: Job, rows: pd.DataFrame, predictions: Predictions, domain: Domain) -> Scope:
    scan, size = Scan(**job.settings["scan"]), job.settings["data"]["size"]
    if "rays" in job.inputs:
        return Scope.of_stored_sinograms(Records(job.inputs["rays"]), scan.field_mm / size, domain)
    slices = zip(predictions, pixel_sizes_mm(rows, size), strict=True)
    shows_organ = [domain.shows_organ(one.truth, pixel_mm) for one, pixel_mm in slices]
    return Scope.of_simulation(rows, shows_organ, scan, size, domain)
