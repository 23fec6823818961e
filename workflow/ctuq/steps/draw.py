"""Draw one figure, as PNG and PDF."""

import gc
from pathlib import Path

from ctuq.steps.job import Job


def run(job: Job) -> None:
    # The process ends with the figure, and collecting garbage on the way would add a fifth to its time.
    gc.disable()
    from ctuq.figures.drawing import draw
    from ctuq.figures.results import Results
    from ctuq.figures.style import save

    save(draw(job.wildcards["figure"], Results(Path())), job.output("png").with_suffix(""))
