"""Predict one job's share of every set of slices with all of a method's members."""

from ctuq.evaluation.predict import Predictor
from ctuq.models.building import load_trained
from ctuq.models.devices import choose_device
from ctuq.records import Records, record_writer, share
from ctuq.steps.job import Job
from ctuq.tomo.scanner import Scanner


def run(job: Job) -> None:
    method, compute, device = job.wildcards["method"], job.settings["compute"], choose_device()
    models = [
        load_trained(method, job.settings["methods"][method], weights, device, compute["compile"])
        for weights in job.inputs.get("weights", [])
    ]
    predictor = Predictor.of(models, job.settings)
    for name, (target,) in job.outputs.items():
        scanner = Scanner.load(job.input("half" if name == "views" else "scanner"), device)
        records = Records(job.inputs[name])
        mine = share(len(records), int(job.wildcards["part"]), compute["inference_jobs"])
        # The figure of the metal experiment shows a single member, and only scored records keep those.
        scored = name in ("test", "metal")
        with record_writer(target, len(mine)) as append:
            for record in predictor.predict(scanner, (records[index] for index in mine), scored=scored):
                append(record)
