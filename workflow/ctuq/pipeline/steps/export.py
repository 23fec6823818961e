"""Store the scanner: its matrices, so that no later job needs ASTRA, and its noise."""

import numpy as np

from ctuq.domains.choice import domain_of
from ctuq.io.storage import atomic
from ctuq.physics.scan_settings import half_the_views, study_scanner_arrays
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    scan = job.settings["scan"] if job.wildcards["views"] == "all" else half_the_views(job.settings["scan"])
    arrays = study_scanner_arrays(job.settings["data"]["size"], scan, domain_of(job.settings).attenuation())
    with atomic(job.output("scanner")) as partial:
        np.savez(partial, allow_pickle=False, **arrays)
