"""Draw one figure, as PNG and PDF."""

import gc
from pathlib import Path

from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    # The process ends with the figure, and collecting garbage on the way would add a fifth to its time.
    gc.disable()
    from ctuq.report.figures.drawing import draw, save
    from ctuq.report.results import Results

    save(draw(job.wildcards["figure"], Results(Path())), job.output("png").with_suffix(""))
