"""Have Uncertainty Toolbox check each sampler's Table 2, and recalibrate its variance as a baseline."""

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.evaluation.quality.toolbox import compare_metrics, recalibrate_variance, sample_pixels
from ctuq.io.tables import by_method, stack, write_table
from ctuq.models.prediction import read_predictions
from ctuq.pipeline.steps.job import Job
from ctuq.seeds import derive_seed


def run(job: Job) -> None:
    domain, patients = domain_of(job.settings), read_index(job.input("test_slices"))["patient"].tolist()
    count, seed = job.settings["comparison"]["toolbox_pixels"], derive_seed(job.settings["seed"], "toolbox")
    calibration, checks, scaled = by_method(job.inputs["calibration"]), {}, {}
    for method, paths in by_method(job.inputs["test"]).items():
        test = read_predictions(paths)
        checks[method] = compare_metrics(method, sample_pixels(test, count, seed))
        # In the body, since no Gaussian fits air that is cut at 0.
        fitting = sample_pixels(read_predictions(calibration[method]), count, seed, domain)
        scaled[method] = recalibrate_variance(
            fitting, test, patients, job.settings["rcps"]["epsilon"], domain
        )
    tables = {"toolbox": stack(checks), "recalibration": stack(scaled)}
    for path in job.outputs["tables"]:
        if path.suffix == ".csv":
            write_table(tables[path.stem], path.with_suffix(""), domain.vocabulary)
