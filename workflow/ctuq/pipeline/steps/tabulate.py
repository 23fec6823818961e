"""Join the methods' scores into the study's tables. Nothing here depends on a clock."""

from collections import defaultdict
from collections.abc import Mapping

import pandas as pd

from ctuq.domains.choice import domain_of
from ctuq.evaluation.quality.differences import differences
from ctuq.evaluation.quality.maps import map_statistics
from ctuq.io.storage import read_json
from ctuq.io.tables import ENSEMBLE, select, stack, whole_methods, write_csv
from ctuq.methods.registry import method_spec
from ctuq.pipeline import step_files
from ctuq.pipeline.steps.job import Job
from ctuq.report.claims.published import papers_methods
from ctuq.report.claims.statements import judge
from ctuq.report.claims.verdicts import Evidence


def run(job: Job) -> None:
    eps, rcps, domain = job.settings["ensemble"]["eps"], job.settings["rcps"], domain_of(job.settings)
    scores, samplers = step_files.scores(job), step_files.predictions(job, "predictions")
    for method, test in samplers.items():
        patients = select(scores["slices"][method], member=ENSEMBLE)["patient"].tolist()
        scores["maps"][method] = map_statistics(test, patients, domain=domain, eps=eps)
    # A table that no method has, such as rcps without a sampler, is written empty.
    tables = defaultdict(lambda: stack({}), {name: stack(frames) for name, frames in scores.items()})
    tables["differences"] = differences(tables["slices"], domain)
    specs = {name: method_spec(name, job.settings["methods"].get(name, {})) for name in scores["ssim"]}
    tables["claims"] = judge(
        Evidence(name, tables, rcps["epsilon"], rcps["procedure"], papers_methods(specs))
        for name in samplers
        if domain.in_sources
    )
    tables["cost"] = _cost(job, tables)
    step_files.write_tables(job, tables)
    for path in job.outputs["summary"]:
        write_csv(tables[path.stem], path, domain.vocabulary)


def _cost(job: Job, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Sum each trained method's parameters and steps over its trainings, and put its quality beside them."""
    trainings = [read_json(path) | {"method": path.parts[1], "trainings": 1} for path in job.inputs["models"]]
    cost = pd.DataFrame(trainings, columns=["method", "trainings", "parameters", "steps"])
    cost = cost.groupby("method", sort=False, as_index=False).sum()
    metal = select(tables["shift"], shift="metal", uncertainty="epistemic")
    quality = {
        "ssim_pred": (whole_methods(tables["ssim"]), "ssim_pred"),
        "body_mace": (select(tables["calibration"], member=ENSEMBLE, region="body"), "mace"),
        "metal_ratio": (metal, "ratio"),
        "metal_auroc": (metal, "auroc"),
    }
    for name, (rows, column) in quality.items():
        values = {row["method"]: row[column] for row in rows.to_dict("records")}
        cost[name] = cost["method"].map(values).astype(float)
    return cost
