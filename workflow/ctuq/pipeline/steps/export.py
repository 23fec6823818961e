"""Store the geometry's matrices, so that no later job needs ASTRA."""

import numpy as np

from ctuq.io.storage import atomic
from ctuq.physics.geometry import geometry_of
from ctuq.physics.scanner import scanner_arrays
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    scan = job.settings["scan"]
    views = scan["views"] // {"all": 1, "half": 2}[job.wildcards["views"]]
    geometry = geometry_of(job.settings["data"]["size"], {**scan, "views": views})
    with atomic(job.output("scanner")) as partial:
        np.savez(partial, allow_pickle=False, **scanner_arrays(geometry))
