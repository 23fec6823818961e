"""Keep the little that figures and the report need from the large files, the logs and the clocks."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.data.index.table import OK, read_index
from ctuq.domains.choice import domain_of
from ctuq.evaluation.examples import collect_examples
from ctuq.io.records import Records
from ctuq.io.storage import atomic, file_digest, read_json, write_json
from ctuq.io.tables import by_method, read_table, stack, write_csv
from ctuq.layout import SPLITS
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.prediction import read_predictions
from ctuq.pipeline.steps.job import Job
from ctuq.study.receipts import benchmark_path, read_receipt, read_receipts
from ctuq.study.result_files import settings_digest
from ctuq.study.stored import StoredStudy


def run(job: Job) -> None:
    slices = pd.concat(map(read_index, job.inputs["splits"]), ignore_index=True)
    test, metal = (
        {method: read_predictions(paths) for method, paths in by_method(job.inputs[name]).items()}
        for name in ("test", "metal")
    )
    rules, reviews = (
        {path.parent.name: read_json(path) for path in job.inputs[name]} for name in ("rules", "reviews")
    )
    patients = slices["patient"][slices["split"] == "test"].tolist()
    domain = domain_of(job.settings)
    examples: Any = collect_examples(
        test,
        patients,
        domain=domain,
        eps=job.settings["ensemble"]["eps"],
        calibrations={method: Calibration.from_json(stored) for method, stored in rules.items()},
        metal=metal,
    )
    with atomic(job.output("examples")) as partial:
        np.savez_compressed(partial, **examples)

    histories = {method: _histories(paths) for method, paths in by_method(job.inputs["histories"]).items()}
    # A history's clock carries on after a resumed training, which a benchmark's does not.
    seconds = {method: rows.groupby("seed")["seconds"].max().sum() for method, rows in histories.items()}
    cost = read_table(job.input("cost"))
    write_csv(stack(histories), job.output("histories"), domain.vocabulary)
    write_csv(cost.assign(training_seconds=cost["method"].map(seconds)), job.output("cost"))
    write_csv(_skipped(read_index(job.input("index_file"))), job.output("skipped"))

    jobs = _jobs_behind(job)
    if "timing" in job.outputs:
        rows = [(method, seconds.get(method, 0.0), _seconds_per_slice(method, list(jobs))) for method in test]
        write_csv(
            pd.DataFrame(rows, columns=["method", "training_seconds", "seconds_per_slice"]),
            job.output("timing"),
        )
    write_csv(_cost_by_rule([name for name in jobs if name != job.name]), job.output("rules"))
    needs: dict[str, set[str]] = defaultdict(set)
    for name, parents in jobs.items():
        needs[_rule(name)] |= set(map(_rule, parents))
    sizes = {split: slices["patient"][slices["split"] == split] for split in SPLITS}
    facts = {
        "splits": {split: {"patients": own.nunique(), "slices": len(own)} for split, own in sizes.items()},
        "left_out": read_json(job.input("left_out")),
        "reviews": reviews,
        "devices": sorted({read_json(path)["device"] for path in job.inputs["models"]}),
        "needs": {rule: sorted(parents - {rule}) for rule, parents in needs.items()},
        "jobs": Counter(map(_rule, jobs)),
    }
    written = [job.output(name) for name in job.outputs if name != "facts"]
    digests = {path.as_posix(): file_digest(path) for path in (*job.inputs["tabulated"], *written)}
    write_json(
        job.output("facts"),
        facts | {"digests": digests, "settings_digest": settings_digest(StoredStudy.read(Path()))},
    )


def _histories(paths: list[Path]) -> pd.DataFrame:
    return pd.concat(read_table(path).assign(seed=path.parent.name.removeprefix("seed-")) for path in paths)


def _skipped(index: pd.DataFrame) -> pd.DataFrame:
    rows = index[index["status"] != OK]
    table = pd.DataFrame({"file": rows["file"], "reason": rows["status"].str.removeprefix("skipped: ")})
    # File names need not be valid UTF-8, and the report must be.
    return table.map(lambda text: text.encode(errors="backslashreplace").decode())


def _rule(job_name: str) -> str:
    return job_name.split("/")[0]


def _jobs_behind(job: Job) -> dict[str, list[str]]:
    """The jobs that this one descends from, parents first, each with its parents.

    Receipts are followed from file to file, so that jobs of earlier settings are not counted.
    """
    receipts = read_receipts(Path())
    makers = {path: name for name, receipt in receipts.items() for path in receipt.outputs}
    found: dict[str, list[str]] = {}

    def visit(name: str, inputs: list[str]) -> None:
        parents = sorted({makers[path] for path in inputs if path in makers})
        for parent in parents:
            if parent not in found:
                visit(parent, list(receipts[parent].inputs))
        found[name] = parents

    visit(job.name, [path.as_posix() for paths in job.inputs.values() for path in paths])
    return found


def _benchmark(job_name: str) -> Any:
    path = Path(benchmark_path(job_name))
    # Snakemake writes NA or a dash for a job that ended before it was measured.
    return pd.read_csv(path, sep="\t", na_values="-").iloc[-1] if path.exists() else {}


def _seconds_per_slice(method: str, jobs: list[str]) -> float:
    """Of its inference jobs, with their start and their statistics, over the slices of all sets."""
    own = [name for name in jobs if name.rpartition("-")[0] == f"infer/{method}"]
    files = [
        Path(path) for name in own if (receipt := read_receipt(Path(), name)) for path in receipt.outputs
    ]
    if not files or not all(path.exists() for path in files):
        return np.nan
    return sum(_benchmark(name).get("s", np.nan) for name in own) / len(Records(files))


def _cost_by_rule(jobs: list[str]) -> pd.DataFrame:
    rows = []
    for name in jobs:
        measured = _benchmark(name)
        rows.append((_rule(name), measured.get("s", np.nan), measured.get("max_rss", np.nan)))
    rules = pd.DataFrame(rows, columns=["rule", "seconds", "mb"]).groupby("rule", sort=False)
    columns = {"jobs": rules.size(), "seconds": rules["seconds"].sum(min_count=1)}
    columns |= {"longest_seconds": rules["seconds"].max(), "peak_mb": rules["mb"].max()}
    return pd.DataFrame(columns).reset_index()
