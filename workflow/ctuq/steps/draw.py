"""Draw one figure, as PNG and PDF."""

from pathlib import Path

from ctuq.figures.drawing import draw
from ctuq.figures.results import Results
from ctuq.figures.style import save
from ctuq.steps.job import Job


def run(job: Job) -> None:
    save(draw(job.wildcards["figure"], Results(Path())), job.output("png").with_suffix(""))
