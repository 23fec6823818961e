"""Measure one job's share of each split: a noisy sinogram and its FBP for each slice."""

from ctuq.io.records import Records, record_writer
from ctuq.physics.measure import measure
from ctuq.physics.scanner import Scanner
from ctuq.pipeline.steps.job import Job
from ctuq.seeds import noise_seed


def run(job: Job) -> None:
    scanner = Scanner.load(job.input("scanner"))
    for source, target in zip(job.inputs["images"], job.outputs["measurements"], strict=True):
        images = Records([source])
        with record_writer(target, len(images)) as append:
            for image in images:
                seed = noise_seed(job.settings["seed"], image["identity"])
                (measured,) = measure(scanner, image["truth"][None], [seed])
                append(measured | {"identity": image["identity"]})
