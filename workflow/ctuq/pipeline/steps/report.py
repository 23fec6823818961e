"""Write report.html, and the headline table that a run prints at its end."""

from pathlib import Path

from ctuq.io.storage import is_unchanged, write_text
from ctuq.pipeline.steps.job import Job
from ctuq.report.overview import headline
from ctuq.report.page import render
from ctuq.report.results import Results
from ctuq.study.receipts import read_receipts


def run(job: Job) -> None:
    write_text(job.output("page"), render(Results(Path())))
    write_text(job.output("headline"), headline(Path()))
    # A figure of earlier settings would pass for one of this study. One that differs is the user's.
    for receipt in read_receipts(Path(), "draw").values():
        for name, digest in receipt.outputs.items():
            path = Path(name)
            if path not in job.inputs["figures"] and path.exists() and is_unchanged(path, digest):
                path.unlink()
