"""Write report.html, and the headline table that a run prints at its end."""

from pathlib import Path

from ctuq.figures.results import Results
from ctuq.receipts import read_receipts
from ctuq.report.overview import headline
from ctuq.report.page import render
from ctuq.steps.job import Job
from ctuq.storage import is_unchanged, write_text


def run(job: Job) -> None:
    write_text(job.output("page"), render(Results(Path())))
    write_text(job.output("headline"), headline(Path()))
    # A figure of earlier settings would pass for one of this study. One that differs is the user's.
    for receipt in read_receipts(Path(), "draw").values():
        for name, digest in receipt.outputs.items():
            if (
                (path := Path(name)) not in job.inputs["figures"]
                and path.exists()
                and is_unchanged(path, digest)
            ):
                path.unlink()
