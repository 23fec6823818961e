"""Store the scanner: its matrices, so that no later job needs ASTRA, and its noise."""

import numpy as np

from ctuq.domains.choice import domain_of
from ctuq.io.storage import atomic
from ctuq.physics.scan_settings import Scan
from ctuq.physics.scanner_file import scanner_arrays
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    scan = Scan(**job.settings["scan"])
    scan = scan if job.wildcards["views"] == "all" else scan.with_half_the_views()
    arrays = scanner_arrays(scan.spec(job.settings["data"]["size"], domain_of(job.settings).attenuation()))
    with atomic(job.output("scanner")) as partial:
        np.savez(partial, allow_pickle=False, **arrays)
