"""Insert nodules into one job's share of the calibration and test slices."""

from ctuq.data.nodule_slices import with_nodules
from ctuq.domains.choice import domain_of
from ctuq.io.records import Records, record_writer
from ctuq.physics.scanner_file import load_scanner
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    scanner, lesions = load_scanner(job.input("scanner")), domain_of(job.settings).lesions
    assert lesions, "the rule exists only for a domain that has lesions"
    diameters_mm, seed = job.settings["nodules"]["diameters_mm"], job.settings["seed"]
    splits = zip(job.inputs["images"], job.inputs["clean"], job.outputs["sets"], strict=True)
    for images, clean, target in splits:
        with record_writer(target, len(slices := Records([clean]))) as append:
            for image, measured in zip(Records([images]), slices, strict=True):
                append(with_nodules(lesions, scanner, measured, float(image["pixel_mm"]), diameters_mm, seed))
