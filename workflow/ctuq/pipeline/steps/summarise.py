"""Keep the little that figures and the report need from the large files, the logs and the clocks."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ctuq.data.index.table import OK, read_index
from ctuq.domains.choice import domain_of
from ctuq.evaluation.examples import collect_examples
from ctuq.io.records import Records
from ctuq.io.storage import file_digest, read_json, write_json
from ctuq.io.tables import read_table, stack, write_csv
from ctuq.layout import SPLITS
from ctuq.pipeline import step_files
from ctuq.pipeline.steps.job import Job
from ctuq.study.receipts import Receipt, benchmark_path, read_receipts
from ctuq.study.result_files import settings_digest
from ctuq.study.stored import StoredStudy


def run(job: Job) -> None:
    domain, eps = domain_of(job.settings), job.settings["ensemble"]["eps"]
    slices = pd.concat(map(read_index, job.inputs["splits"]))
    patients = {split: slices["patient"][slices["split"] == split].tolist() for split in SPLITS}
    test, metal = (step_files.predictions(job, name) for name in ("test", "metal"))
    examples = collect_examples(
        test, patients["test"], domain=domain, eps=eps, calibrations=step_files.calibrations(job), metal=metal
    )
    step_files.write_arrays(job, "examples", examples)

    histories = {name: _histories(paths) for name, paths in step_files.by_method(job, "histories").items()}
    # A history's clock carries on after a resumed training, which a benchmark's does not.
    seconds = {method: rows.groupby("seed")["seconds"].max().sum() for method, rows in histories.items()}
    cost, receipts = read_table(job.input("cost")), read_receipts(Path())
    jobs = _jobs_behind(job, receipts)
    tables = {
        "histories": stack(histories),
        "cost": cost.assign(training_seconds=cost["method"].map(seconds)),
        "skipped": _skipped(read_index(job.input("index_file"))),
        "rules": _cost_by_rule([name for name in jobs if name != job.name]),
    }
    if "timing" in job.outputs:
        rows = [(name, seconds.get(name, 0.0), _seconds_per_slice(name, jobs, receipts)) for name in test]
        tables["timing"] = pd.DataFrame(rows, columns=["method", "training_seconds", "seconds_per_slice"])
    for name, table in tables.items():
        write_csv(table, job.output(name), domain.vocabulary)

    needs: dict[str, set[str]] = defaultdict(set)
    for name, parents in jobs.items():
        needs[_rule(name)] |= set(map(_rule, parents))
    written = [job.output(name) for name in job.outputs if name != "facts"]
    facts = {
        "splits": {split: {"patients": len(set(own)), "slices": len(own)} for split, own in patients.items()},
        "left_out": read_json(job.input("left_out")),
        "reviews": {path.parts[1]: read_json(path) for path in job.inputs["reviews"]},
        "devices": sorted({read_json(path)["device"] for path in job.inputs["models"]}),
        "needs": {rule: sorted(parents - {rule}) for rule, parents in needs.items()},
        "jobs": Counter(map(_rule, jobs)),
        "digests": {path.as_posix(): file_digest(path) for path in (*job.inputs["tabulated"], *written)},
        "settings_digest": settings_digest(StoredStudy.read(Path())),
    }
    write_json(job.output("facts"), facts)


def _histories(paths: list[Path]) -> pd.DataFrame:
    return pd.concat(read_table(path).assign(seed=path.parent.name.removeprefix("seed-")) for path in paths)


def _skipped(index: pd.DataFrame) -> pd.DataFrame:
    rows = index[index["status"] != OK]
    table = pd.DataFrame({"file": rows["file"], "reason": rows["status"].str.removeprefix("skipped: ")})
    # File names need not be valid UTF-8, and the report must be.
    return table.map(lambda text: text.encode(errors="backslashreplace").decode())


def _rule(job_name: str) -> str:
    return job_name.split("/")[0]


def _jobs_behind(job: Job, receipts: dict[str, Receipt]) -> dict[str, list[str]]:
    """Return the jobs that this one descends from, parents first, each with its parents.

    Receipts are followed from file to file, so that jobs of earlier settings are not counted.
    """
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


def _benchmark(job_name: str) -> tuple[float, float]:
    """Return a job's seconds and its peak memory in MB, or NaN for what was not measured."""
    if not (path := Path(benchmark_path(job_name))).exists():
        return np.nan, np.nan
    # Snakemake writes NA or a dash for a job that ended before it was measured.
    last = pd.read_csv(path, sep="\t", na_values="-").iloc[-1]
    return last["s"], last["max_rss"]


def _seconds_per_slice(method: str, jobs: Iterable[str], receipts: dict[str, Receipt]) -> float:
    """Divide the time of its inference jobs, with their start and statistics, by the slices of all sets."""
    own = [name for name in jobs if name.rpartition("-")[0] == f"infer/{method}"]
    files = [Path(path) for name in own for path in receipts[name].outputs]
    if not files or not all(path.exists() for path in files):
        return np.nan
    return sum(_benchmark(name)[0] for name in own) / len(Records(files))


def _cost_by_rule(jobs: list[str]) -> pd.DataFrame:
    rows = [(_rule(name), *_benchmark(name)) for name in jobs]
    rules = pd.DataFrame(rows, columns=["rule", "seconds", "mb"]).groupby("rule", sort=False)
    columns = {"jobs": rules.size(), "seconds": rules["seconds"].sum(min_count=1)}
    columns |= {"longest_seconds": rules["seconds"].max(), "peak_mb": rules["mb"].max()}
    return pd.DataFrame(columns).reset_index()
