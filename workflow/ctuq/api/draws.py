"""A sampler's draws for the user's own analysis, in the domain's unit: as one array, or a file a slice."""

import shutil
from pathlib import Path

import numpy as np
import psutil

from ctuq.api.loaded_method import Method
from ctuq.api.workers import Task, Workers
from ctuq.data.inputs import Inputs, Item
from ctuq.data.output_unit import output_domain
from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.io.own_arrays import STATED_RANGE
from ctuq.io.records import Record
from ctuq.io.text import as_text

FOLDER = "samples"


def check_sampler(method: Method) -> None:
    if not method.spec.samples:
        others = ", ".join(method.study.settings.samplers) or "another study"
        raise InputError(f"{method.name} gives one answer, and so no samples. Choose from {others}.")


def as_array(method: Method, inputs: Inputs) -> np.ndarray:
    """(slices, members, draws, H, W) in float32."""
    check_sampler(method)
    cure = "Give fewer slices, or write them to files with `ctuq reconstruct --save-samples`."
    _check_room(method, len(inputs), psutil.virtual_memory().available, "memory", cure)
    inputs.warn_of_skipped()
    domain = output_domain(method.domain, inputs)
    draws = np.empty((len(inputs), *method.samples_shape), np.float32)
    tasks = (Task(item.scanner, item.measured) for item in inputs.items(method))
    with Workers(method) as workers:
        for row, result in enumerate(workers.predict(method, tasks, len(inputs), keep_samples=True)):
            draws[row] = domain.to_unit(result.record["samples"])
    return draws


def check_disk(method: Method, slices: int, scratch: Path) -> None:
    """Until a run ends, `scratch` holds the draws as well, so that it can resume."""
    room = shutil.disk_usage(scratch).free + sum(path.stat().st_size for path in scratch.iterdir())
    _check_room(method, slices, room // 2, "disk", "Give fewer slices, or another --out.")


def write_draws(out: Path, row: int, domain: Domain, item: Item, record: Record) -> None:
    """As `ctuq score` reads them. `row` is the slice's in the summary, from 0."""
    arrays = {name: domain.to_unit(record[name]) for name in ("samples", "truth") if name in record}
    facts = {
        "patient": np.array(as_text(item.place.patient)),
        STATED_RANGE: np.array([domain.low, domain.high]),
    }
    (out / FOLDER).mkdir(exist_ok=True)
    np.savez(out / FOLDER / f"{row:06d}.npz", allow_pickle=False, **arrays, **facts)


def _check_room(method: Method, slices: int, room: int, where: str, cure: str) -> None:
    if (needed := 4 * slices * int(np.prod(method.samples_shape))) > room:
        raise InputError(
            f"The samples of {slices:,} slices take {needed / 1e9:.3g} GB, and the {where} has room for "
            f"{room / 1e9:.3g} GB of them. {cure}"
        )
