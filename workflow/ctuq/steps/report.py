"""Write report.html, and the headline table that a run prints at its end."""

from pathlib import Path

from ctuq.figures.results import Results
from ctuq.receipts import receipt_path
from ctuq.report.overview import headline
from ctuq.report.page import render
from ctuq.steps.job import Job
from ctuq.storage import write_text


def run(job: Job) -> None:
    write_text(job.output("page"), render(Results(Path())))
    write_text(job.output("headline"), headline(Path()))
    # A figure of earlier settings would pass for one of this study. Files that no job drew are the user's.
    for path in Path("figures").glob("*.p[nd][gf]"):
        if path not in job.inputs["figures"] and receipt_path(Path(), f"draw/{path.stem}").exists():
            path.unlink()
