"""Set a sampler's intervals on the calibration patients, and judge them on the test patients."""

from ctuq.datasets.index_table import read_index
from ctuq.datasets.measured_record import RECORD, read_measured, record_beams
from ctuq.domains.choice import domain_of
from ctuq.evaluation.intervals import assess, calibrate, lesion_risks
from ctuq.evaluation.leave_one_out import assess_left_out
from ctuq.io.records import Records
from ctuq.io.storage import write_json
from ctuq.io.tables import write_csv
from ctuq.layout import NODULE_SETS
from ctuq.methods.registry import CONSTANT_WIDTH
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    patients = {
        split: read_index(job.input(f"{split}_slices"))["patient"].tolist()
        for split in ("calibration", "test")
    }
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
        beams = [read_measured(record)[0] for record in Records(job.inputs["rays"])]
        fitted[RECORD] = record_beams(beams, any_start=not domain.orientation)
        tables = assess_left_out(*test, seed, **rcps)
    else:
        tables = assess(fitted, *test)
    if nodules:
        tables["rcps"]["miss_lesion"] = lesion_risks(fitted, nodules["test"], patients["test"], domain)
    write_json(job.output("rules"), fitted)
    for name, table in tables.items():
        write_csv(table, job.output(name), domain.vocabulary)
