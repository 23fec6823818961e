"""What a run is about to do, said before any work, and the reasons not to start."""

import math
import re
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from ctuq.errors import InputError
from ctuq.gpus import visible_gpus
from ctuq.launch.plan import Plan
from ctuq.launch.plugins import try_plugins
from ctuq.launch.staleness import is_trained
from ctuq.layout import ROOT
from ctuq.receipts import Order
from ctuq.tomo.geometry import Geometry


def explain(plan: Plan, due: Sequence[Order], reasons: Mapping[str, str]) -> list[str]:
    """Why finished work is redone: each cause once, and then the trainings that it costs."""
    causes = defaultdict(list)
    for order in due:
        if reasons.get(order.name):
            causes[reasons[order.name]].append(order.name)
    lines = [f"Redoing {_listing(names)} and what follows: {reason}." for reason, names in causes.items()]
    trained = [order.name for order in due if is_trained(order, plan.request.study)]
    if trained:
        lines.append(f"These finished trainings run again: {_listing(trained, most=12)}.")
    begun = [o.name for o in due if reasons.get(o.name) and o.has_checkpoint(plan.request.study)]
    if unfinished := [name for name in begun if name not in trained]:
        lines.append(f"These unfinished trainings start again: {_listing(unfinished, most=12)}.")
    if begun:
        lines.append("Their checkpoints are set aside, and come back with the earlier settings and code.")
    if any(reasons.get(name, "").startswith("the code") for name in trained + unfinished):
        lines.append("--accept-models keeps models in spite of changed code, if they have not started again.")
    return lines


def announce(plan: Plan, due: Sequence[Order], local: bool) -> list[str]:
    lines = [f"Study: {plan.request.study} (preset {plan.request.preset})."]
    if download := _download_bytes(plan, due):
        count = len(plan.scans.missing)
        archives = f"{count} archive{'s' * (count > 1)}"
        lines.append(f"Download: {_size(download)} in {archives}, to {plan.scans.root}.")
    for place, size in _disk_needs(plan, due):
        lines.append(f"Disk: about {_size(size)} at {place}, where {_size(_free(place))} are free.")
    if trainings := Counter(order.wildcards["method"] for order in due if order.step == "train"):
        what = ", ".join(f"{count} × {method}" for method, count in trainings.items())
        lines.append(f"Training: {what}, on {_where(plan, local)}.")
    return lines


def check(plan: Plan, due: Sequence[Order], local: bool) -> None:
    compute = plan.settings.compute
    if not local:
        _check_paths_for_cluster(plan.request.study)
    if compute.require_gpu and local and any(order.step == "train" for order in due) and not visible_gpus():
        raise InputError(
            "This machine has no GPU, and these networks would take months on a CPU. Run `ctuq run cpu` or "
            "`ctuq run demo`, submit to a cluster with --slurm, or insist with "
            "--set compute.require_gpu=false."
        )
    for place, size in _disk_needs(plan, due) if compute.check_disk else ():
        if size > _free(place):
            raise InputError(
                f"The run needs about {_size(size)} at {place}, where {_size(_free(place))} are free. "
                "Choose other disks with --out and --set download.folder=DIR, use scans that you have with "
                "--data, run a smaller preset, or insist with --set compute.check_disk=false."
            )
    if local:  # a cluster's login node is no place to train
        try_plugins(due, plan.settings.model_dump_json())


def _check_paths_for_cluster(study: Path) -> None:
    """Snakemake quotes these paths so loosely in a job's script that the shell would act on them."""
    for path, unsafe in [(study, r'["$`\\]'), (ROOT, r'["$`\\]'), (sys.executable, r"[^\w/.+@:,=-]")]:
        if found := re.search(unsafe, str(path)):
            raise InputError(
                f"Snakemake cannot submit jobs with the character {found[0]!r} in {path}. "
                "Use a folder without it."
            )


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{math.ceil(count / 1e6)} MB"


def _listing(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def _where(plan: Plan, local: bool) -> str:
    if not local:
        return f"the cluster's {'GPUs' if plan.settings.cluster.gpus else 'CPUs'}"
    gpus = len(visible_gpus())
    return f"this machine's {f'{gpus} GPUs' if gpus > 1 else 'GPU' if gpus else 'CPU'}"


def _download_bytes(plan: Plan, due: Sequence[Order]) -> int:
    return (
        sum(archive.bytes for archive in plan.scans.missing) if any(o.step == "download" for o in due) else 0
    )


def _study_bytes(plan: Plan, due: Sequence[Order]) -> float:
    """Of the arrays and weights that the due jobs add. A splits file or uncapped counts make it a guess."""
    data, scan = plan.settings.data, plan.settings.scan
    image = 4 * data.size**2
    views, bins = Geometry(data.size, scan.views, scan.arc_degrees, scan.snr_db, scan.kind).shape
    test, calibration = (
        count * (data.slices_per_patient or 100) for count in (data.patients.test, data.patients.calibration)
    )
    slices = (data.train_slices or 10_000) + test + calibration
    if plan.scans.kind == "phantoms":
        slices = min(slices, data.phantoms.patients * data.phantoms.slices)
    maps = 6 * calibration + (6 + 2 * len(plan.settings.ensemble.seeds) + 6 * len(plan.shifts)) * test
    total = 0.0
    for order in due:
        if all((plan.request.study / paths[0]).exists() for paths in order.outputs.values() if paths):
            continue
        widths = order.reads.get(f"methods.{order.wildcards.get('method')}.widths")
        total += {
            "generate": data.phantoms.patients * data.phantoms.slices * 2 * data.phantoms.size**2,
            "extract": slices * image / len(plan.data_parts),
            "simulate": slices * (2 * image + 4 * views * bins) / len(plan.data_parts),
            "infer": (maps if order.wildcards.get("method") in plan.samplers else 4 * test)
            * image
            / len(plan.inference_parts),
            # About 30 w² weights a level, and a checkpoint holds three numbers for each.
            "train": 30 * 4 * 4 * sum(width**2 for width in widths) if isinstance(widths, list) else 0,
        }.get(order.step, 0)
    return total


def _disk_needs(plan: Plan, due: Sequence[Order]) -> list[tuple[Path, float]]:
    """A folder on each disk that is written to, with the bytes that go to that disk."""
    disks: dict[int, tuple[Path, float]] = {}
    for place, size in [
        (plan.request.study, _study_bytes(plan, due)),
        (plan.scans.root, _download_bytes(plan, due)),
    ]:
        if size:
            first, before = disks.get(disk := _existing(place).stat().st_dev, (place, 0))
            disks[disk] = first, before + size
    return list(disks.values())


def _existing(place: Path) -> Path:
    return next(folder for folder in (place, *place.parents) if folder.exists())


def _free(place: Path) -> int:
    return shutil.disk_usage(_existing(place)).free
