"""Have Uncertainty Toolbox check each sampler's Table 2, and recalibrate its variance as a baseline."""

from ctuq.domains.choice import domain_of
from ctuq.evaluation.quality.toolbox import compare_metrics, recalibrate_variance, sample_pixels
from ctuq.io.tables import stack
from ctuq.pipeline import step_files
from ctuq.pipeline.steps.job import Job
from ctuq.seeds import derive_seed


def run(job: Job) -> None:
    domain, patients = domain_of(job.settings), step_files.patients(job)
    count, seed = job.settings["comparison"]["toolbox_pixels"], derive_seed(job.settings["seed"], "toolbox")
    calibration, epsilon = step_files.predictions(job, "calibration"), job.settings["rcps"]["epsilon"]
    checks, scaled = {}, {}
    for method, test in step_files.predictions(job, "test").items():
        checks[method] = compare_metrics(method, sample_pixels(test, count, seed))
        # In the body, since no Gaussian fits air that is cut at 0.
        fitting = sample_pixels(calibration[method], count, seed, domain)
        scaled[method] = recalibrate_variance(fitting, test, patients, epsilon, domain)
    step_files.write_tables(job, {"toolbox": stack(checks), "recalibration": stack(scaled)})
