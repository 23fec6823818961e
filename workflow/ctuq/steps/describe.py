"""Write study.json once the scores exist, so that it describes the settings that they come from."""

from pathlib import Path

from ctuq.provenance import SUMMARISED, describe
from ctuq.receipts import read_receipt
from ctuq.steps.job import Job
from ctuq.storage import write_json


def run(job: Job) -> None:
    accepted = {}
    for facts in job.inputs["models"]:
        receipt = read_receipt(Path(), f"train/{facts.parts[1]}-{facts.parts[2].removeprefix('seed-')}")
        if receipt and receipt.accepted:
            accepted[facts.parent.as_posix()] = receipt.accepted
    settings = dict(job.settings)
    # Until they are made again, a redraw would show the old tables under the new settings.
    Path(SUMMARISED).unlink(missing_ok=True)
    write_json(job.output("study"), describe(settings.pop("preset"), settings, accepted))
