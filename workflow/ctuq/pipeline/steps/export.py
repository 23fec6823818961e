"""Export ASTRA's projector, so that no later job needs ASTRA."""

import numpy as np

from ctuq.io.storage import atomic
from ctuq.physics.astra_matrix import scanner_arrays
from ctuq.physics.geometry import Geometry
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    scan = job.settings["scan"]
    views = scan["views"] // {"all": 1, "half": 2}[job.wildcards["views"]]
    geometry = Geometry(
        job.settings["data"]["size"], views, scan["arc_degrees"], scan["snr_db"], scan["kind"]
    )
    with atomic(job.output("scanner")) as partial:
        np.savez(partial, allow_pickle=False, **scanner_arrays(geometry))
