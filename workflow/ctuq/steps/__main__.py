"""`python -m ctuq.steps ORDER`: run one job, keep its log, and leave its receipt."""

import gc
import json
import os
import sys
import traceback
from contextlib import ExitStack, redirect_stdout, suppress
from importlib import import_module
from io import TextIOBase
from pathlib import Path
from typing import Any, TextIO

from filelock import FileLock

from ctuq.errors import PREFIX, InputError
from ctuq.gpus import lease_gpu
from ctuq.receipts import Order, Receipt, read_receipt, receipt_path, write_receipt
from ctuq.steps.job import Job
from ctuq.storage import file_digest


class _Tee(TextIOBase):
    def __init__(self, *streams: TextIO) -> None:
        self._streams = streams

    def write(self, text: str) -> int:
        for stream in self._streams:
            with suppress(OSError):  # a closed terminal or a full disk must not stop a training here
                os.write(stream.fileno(), text.encode(errors="backslashreplace"))
        return len(text)


def _nest(flat: dict[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        section = nested
        for part in sections:
            section = section.setdefault(part, {})
        section[name] = value
    return nested


def _clear_partial_files(order: Order) -> None:
    """Those that a killed attempt at this job left, which may be as large as its outputs."""
    receipts = [receipt_path(Path(), name) for name in (order.name, order.begun)]
    for path in [*map(Path, order.terms().outputs), *receipts]:
        # A model's folder is its job's alone, and also holds the checkpoint.
        name = "*" if path.is_relative_to("models") else path.name
        for partial in path.parent.glob(f".partial-????????-{name}"):
            partial.unlink()


def _begin_training(order: Order, receipt: Receipt) -> None:
    """Record what the checkpoint will be of. One whose changed code was accepted keeps its key."""
    earlier = read_receipt(Path(), order.name) or read_receipt(Path(), order.begun)
    if earlier and earlier.key == receipt.key and order.has_checkpoint(Path()):
        receipt.accepted, receipt.first_key = earlier.accepted, earlier.first_key
    write_receipt(Path(), order.begun, receipt)


def _run(order: Order) -> None:
    _clear_partial_files(order)
    receipt = order.terms()
    receipt.inputs = {path: file_digest(Path(path)) for path in receipt.inputs}
    if order.step == "train":
        _begin_training(order, receipt)
    receipt_path(Path(), order.name).unlink(missing_ok=True)
    inputs, outputs = (
        {name: [Path(path) for path in paths] for name, paths in files.items()}
        for files in (order.inputs, order.outputs)
    )
    key = receipt.first_key or receipt.key
    job = Job(order.name, _nest(order.reads | order.uses), order.wildcards, inputs, outputs, key)
    # Imports make many objects and no garbage: searching them is a fifth of a small job's time.
    gc.disable()
    step = import_module(f"ctuq.steps.{order.step}")
    gc.freeze()
    gc.enable()
    step.run(job)
    receipt.outputs = {path: file_digest(Path(path)) for path in receipt.outputs}
    write_receipt(Path(), order.name, receipt)


def main(order: Order) -> int:
    log_path = Path("logs", f"{order.name}.log")
    with ExitStack() as stack:
        # A job that outlived a killed run may still be at work.
        stack.enter_context(FileLock(Path(".snakemake", "jobs", f"{order.name}.lock")))
        log = stack.enter_context(log_path.open("w"))
        terminal = stack.enter_context(os.fdopen(os.dup(2), "w"))
        os.dup2(log.fileno(), 2)
        stack.enter_context(redirect_stdout(_Tee(log, sys.stdout)))
        try:
            if order.gpu:
                stack.enter_context(lease_gpu(lambda news: print(f"{order.name}: {news}", flush=True)))
            else:  # or FBP would take memory on a card that another job has leased
                os.environ["CUDA_VISIBLE_DEVICES"] = ""
            _run(order)
        except InputError as error:
            message = f"{order.name}: {error}" if order.wildcards else str(error)
        except OSError as error:
            traceback.print_exc()
            message = (
                f"{order.name}: {error.filename or 'A file'} cannot be used: {error.strerror or error}. "
                "Put that right, and the same command carries on."
            )
        except Exception as error:
            traceback.print_exc()
            message = f"{order.name} failed with {type(error).__name__}: {error}. See {log_path.absolute()}."
        else:
            return 0
        _Tee(log, terminal).write(PREFIX + message.replace("\n", " ") + "\n")
        return 1


if __name__ == "__main__":
    status = main(Order(**json.loads(sys.argv[1])))
    # Every file is closed, and unloading torch or pandas politely would take longer than most small jobs.
    os._exit(status)
