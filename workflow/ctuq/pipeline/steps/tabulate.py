"""Join the methods' scores into the study's tables. Nothing here depends on a clock."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ctuq.domains.choice import domain_of
from ctuq.evaluation.quality.differences import differences
from ctuq.evaluation.quality.maps import map_statistics
from ctuq.io.storage import read_json
from ctuq.io.tables import (
    ENSEMBLE,
    by_method,
    read_table,
    select,
    stack,
    whole_methods,
    write_csv,
    write_table,
)
from ctuq.methods.registry import method_spec
from ctuq.models.prediction import read_predictions
from ctuq.pipeline.steps.job import Job
from ctuq.report.claims.evidence import Evidence
from ctuq.report.claims.published import papers_methods
from ctuq.report.claims.statements import judge


def run(job: Job) -> None:
    eps, rcps, domain = job.settings["ensemble"]["eps"], job.settings["rcps"], domain_of(job.settings)
    scores: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for path in job.inputs["scores"]:
        scores[path.stem][path.parent.name] = read_table(path)
    samplers = by_method(job.inputs["predictions"])
    for method, paths in samplers.items():
        patients = select(scores["slices"][method], member=ENSEMBLE)["patient"].tolist()
        scores["maps"][method] = map_statistics(read_predictions(paths), patients, domain=domain, eps=eps)
    # A table that no method has, such as rcps without a sampler, is written empty.
    tables = defaultdict(lambda: stack({}), {name: stack(frames) for name, frames in scores.items()})
    tables["differences"] = differences(tables["slices"], domain)
    specs = {name: method_spec(name, job.settings["methods"].get(name, {})) for name in scores["ssim"]}
    tables["claims"] = judge(
        Evidence(name, tables, rcps["epsilon"], rcps["procedure"], papers_methods(specs))
        for name in samplers
        if domain.in_sources
    )
    tables["cost"] = _cost(by_method(job.inputs["models"]), tables)
    for path in job.outputs["tables"]:
        if path.suffix == ".csv":
            write_table(tables[path.stem], path.with_suffix(""), domain.vocabulary)
    for path in job.outputs["summary"]:
        write_csv(tables[path.stem], path, domain.vocabulary)


def _cost(models: Mapping[str, list[Path]], tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Each trained method's parameters and steps, summed over its trainings, beside its quality."""
    facts = {method: pd.DataFrame(map(read_json, paths)) for method, paths in models.items()}
    cost = pd.DataFrame(
        [(method, len(one), one["parameters"].sum(), one["steps"].sum()) for method, one in facts.items()],
        columns=["method", "trainings", "parameters", "steps"],
    )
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
