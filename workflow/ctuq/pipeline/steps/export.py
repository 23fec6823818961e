"""Store the scanner: its rays and its noise."""

from ctuq.domains.choice import domain_of
from ctuq.physics.scan_settings import Scan
from ctuq.physics.scanner_file import write_spec
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    scan = Scan(**job.settings["scan"])
    scan = scan if job.wildcards["views"] == "all" else scan.with_half_the_views()
    spec = scan.spec(job.settings["data"]["size"], domain_of(job.settings).attenuation())
    write_spec(spec, job.output("scanner"))
