"""Compute one method's rows of Tables 1 and 2 from its predictions of the test slices."""

from ctuq.domains.choice import domain_of
from ctuq.evaluation.quality.scores import score
from ctuq.io.tables import write_csv
from ctuq.methods.registry import method_spec
from ctuq.models.prediction import read_predictions
from ctuq.pipeline import step_files
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    method, ensemble, domain = job.wildcards["method"], job.settings["ensemble"], domain_of(job.settings)
    test, members, exact_mean = read_predictions(job.inputs["predictions"]), [], False
    if test[0].kind == "samples":
        spec = method_spec(method, job.settings["methods"][method])
        seeds, exact_mean = ensemble["seeds"] if spec.seeded else [0], spec.exact_mean
        heads = len(test[0].extras["member_mean"]) // len(seeds)
        members = [f"{seed}-head-{k}" if heads > 1 else str(seed) for seed in seeds for k in range(heads)]
    tables = score(
        test,
        step_files.patients(job),
        members,
        domain=domain,
        eps=ensemble["eps"],
        exact_mean=exact_mean,
    )
    for name, table in tables.items():
        write_csv(table, job.output(name), domain.vocabulary)
    for member in tables["ssim"].query("collapsed")["member"]:
        job.say(f"member {member} has collapsed: its samples hardly depend on the latents")
