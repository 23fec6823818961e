"""The one place that reaches into Snakemake: receipts take the place of its rules for rerunning a job.

Snakemake reruns on modification times, which a copy or a checkout changes, and no setting turns that off.
"""

import fcntl
import json
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psutil
from snakemake.cli import parse_args
from snakemake.dag import DAG
from snakemake.io import _IOFile

from ctuq.errors import PREFIX, InputError
from ctuq.gpus import visible_gpus
from ctuq.launch import preflight
from ctuq.launch.plan import Plan
from ctuq.launch.request import DATA_FIRST, from_snakemake, lacking
from ctuq.launch.staleness import review
from ctuq.provenance import describe
from ctuq.receipts import Order, receipt_path
from ctuq.storage import write_json

_DATA_STEPS = {"download", "generate", "index", "split", "extract", "export", "simulate"}


@contextmanager
def _one_message() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        print(PREFIX + str(error), file=sys.stderr, flush=True)
        os._exit(1)  # Snakemake would wrap any exception in a traceback


def start(workflow: Any, config: Mapping[str, Any]) -> Plan:
    """The plan for the Snakefile, once `workflow` is set to follow receipts."""
    with _one_message():
        plan = Plan(from_snakemake(config, _targets))
        if workflow.is_main_process:
            if workflow.overwrite_workdir:
                raise InputError("Name the study folder with --out or --config out=DIR, not --directory.")
            plan.request.check()
            _follow_receipts(plan)
    return plan


def require(plan: Plan, files: Iterable[str]) -> None:
    """Stop a redraw that lacks any of `files`, since it has no rule that makes them."""
    with _one_message():
        if message := lacking(plan.request.study, files):
            raise InputError(message)


def _targets() -> Collection[str]:
    """From the command line: Snakemake learns its targets only after it has read the Snakefile."""
    return parse_args(sys.argv[1:])[1].targets or ()


def _follow_receipts(plan: Plan) -> None:
    build, update = DAG.init, DAG.update_needrun

    async def build_without_triggers(dag: Any, progress: bool = False) -> None:
        dag.workflow.dag_settings.rerun_triggers = frozenset()
        dag.workflow.dag_settings.force_incomplete = True
        await build(dag, progress)

    async def never_newer(*_: object) -> bool:
        return False

    async def first_update(dag: Any, create_inventory: bool = False) -> None:
        DAG.update_needrun = update
        with _one_message():
            await _decide(dag, plan)

    DAG.init, DAG.update_needrun, _IOFile.is_newer = build_without_triggers, first_update, never_newer


async def _decide(dag: Any, plan: Plan) -> None:
    workflow, study = dag.workflow, plan.request.study
    executing = workflow.executor_plugin is not None and not workflow.dryrun
    if executing:
        _lock(plan)
    orders = {job: Order(**json.loads(job.params.order)) for job in dag.jobs if job.params.get("order")}
    plan.code.save()
    found = review(list(orders.values()), study, plan.request.accept_models)
    if executing:
        found.record_accepted(study)

    async def force(names: Collection[str]) -> list[Order]:
        dag.forcefiles.update(
            file for job, order in orders.items() if order.name in names for file in job.output
        )
        await dag.update_needrun()
        return sorted(
            (orders[job] for job in dag.needrun_jobs() if job in orders), key=lambda order: order.name
        )

    due = await force({order.name for order in orders.values()} if plan.redraw else found.reasons)
    if any(order.step in ("index", "extract") for order in due):
        due = await force({f"download/{archive.file.removesuffix('.zip')}" for archive in plan.scans.missing})
    if not due or workflow.executor_plugin is None:
        return
    if plan.request.staged and executing and _models_may_survive(plan, due, found.reasons):
        os._exit(DATA_FIRST)
    local = workflow.local_exec and not plan.request.slurm
    if plan.redraw:
        print(f"Redrawing {study}.", flush=True)
    else:
        lines = preflight.announce(plan, due, local) + preflight.explain(plan, due, found.reasons)
        print(*lines, sep="\n", flush=True)
    if executing:
        preflight.check(plan, due, local)
        if local:
            _limit_to_this_machine(dag)
        if not (study / "study.json").exists():
            _mark_as_study(plan)


def _limit_to_this_machine(dag: Any) -> None:
    """Snakemake counts only cores by itself. A job that asks for more memory than there is runs alone."""
    asked = [job.resources.get("mem_mb", 0) for job in dag.needrun_jobs()]
    limits = {"gpu": len(visible_gpus()), "mem_mb": max(psutil.virtual_memory().total // 10**6, *asked)}
    for name, limit in limits.items():
        if limit and name not in dag.workflow.global_resources:
            dag.workflow.register_resource(name, limit)


def _mark_as_study(plan: Plan) -> None:
    """A first study.json, so that even an unfinished folder shows its format. `describe` replaces it."""
    receipt_path(plan.request.study, "describe").unlink(missing_ok=True)
    study = describe(plan.request.preset, plan.settings.model_dump(mode="json"), {})
    write_json(plan.request.study / "study.json", study)


def _models_may_survive(plan: Plan, due: list[Order], reasons: Mapping[str, str]) -> bool:
    """Whether finished work is due only because data jobs are, which may well write the same bytes again."""
    finished = (o for o in due if o.name not in reasons and receipt_path(plan.request.study, o.name).exists())
    return any(o.step in _DATA_STEPS for o in due) and any(o.step == "train" for o in finished)


def _lock(plan: Plan) -> None:
    """The kernel frees this lock however the run ends, so one that Snakemake left behind is stale."""
    hidden = plan.request.study / ".snakemake"
    descriptor = os.open(hidden / "run.lock", os.O_CREAT | os.O_RDWR, 0o666)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError) as error:
        raise InputError(
            f"Another run is at work in {plan.request.study}. Wait for it, or give another folder with --out."
        ) from error
    for stale in (hidden / "locks").glob("*"):
        stale.unlink()
