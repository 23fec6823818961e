"""`python -m ctuq.pipeline.steps SPEC`: run one job, keep its log, and leave its receipt."""

import gc
import json
import os
import sys
import traceback
from contextlib import ExitStack, redirect_stdout, suppress
from importlib import import_module
from io import TextIOBase
from pathlib import Path
from typing import TextIO

from filelock import FileLock

from ctuq.errors import PREFIX, InputError
from ctuq.io.full_disk import DiskFull, writing_to
from ctuq.io.gpus import lease_gpu
from ctuq.io.storage import file_digest
from ctuq.pipeline.orphans import stop_with_parent
from ctuq.pipeline.steps.job import Job
from ctuq.study.receipts import JobSpec, Receipt, log_files, receipt_path, write_receipt
from ctuq.study.settings.layers import nest


class _Tee(TextIOBase):
    def __init__(self, *streams: TextIO) -> None:
        self._streams = streams

    def write(self, text: str) -> int:
        for stream in self._streams:
            with suppress(OSError):  # a closed terminal or a full disk must not stop a training here
                os.write(stream.fileno(), text.encode(errors="backslashreplace"))
        return len(text)


def _clear_partial_files(job: JobSpec) -> None:
    """Delete the files that a killed attempt at this job left, which may be as large as its outputs."""
    for path in map(Path, [*job.output_files, *job.side_files]):
        for partial in path.parent.glob(f".partial-????????-{path.name}"):
            partial.unlink()


def _run(spec: JobSpec) -> None:
    _clear_partial_files(spec)
    digests = {path: file_digest(Path(path)) for path in spec.input_files}
    receipt = Receipt(
        spec.result_settings, spec.code, spec.content, digests, dict.fromkeys(spec.output_files, "")
    )
    inputs, outputs = (
        {name: [Path(path) for path in paths] for name, paths in files.items()}
        for files in (spec.inputs, spec.outputs)
    )
    settings = nest(spec.result_settings | spec.runtime_settings)
    # Imports make many objects and no garbage: searching them is a fifth of a small job's time.
    gc.disable()
    step = import_module(f"ctuq.pipeline.steps.{spec.step}")
    gc.freeze()
    gc.enable()
    if spec.step == "train":
        from ctuq.pipeline.resuming import begin_training  # torch, which most steps do without

        begin_training(spec, receipt, Path())
    receipt_path(Path(), spec.name).unlink(missing_ok=True)
    step.run(Job(spec.name, settings, spec.wildcards, inputs, outputs, receipt.checkpoint))
    receipt.outputs = {path: file_digest(Path(path)) for path in receipt.outputs}
    write_receipt(Path(), spec.name, receipt)


def main(spec: JobSpec) -> int:
    log_path = Path(log_files(spec.name)["log"])
    with ExitStack() as stack:
        # A job that outlived a killed run may still be at work.
        stack.enter_context(FileLock(Path(".snakemake", "jobs", f"{spec.name}.lock")))
        log = stack.enter_context(log_path.open("w"))
        terminal = stack.enter_context(os.fdopen(os.dup(2), "w"))
        os.dup2(log.fileno(), 2)
        stack.enter_context(redirect_stdout(_Tee(log, sys.stdout)))
        try:
            if spec.gpu:
                stack.enter_context(lease_gpu(lambda news: print(f"{spec.name}: {news}", flush=True)))
            else:  # or FBP would take memory on a card that another job has leased
                os.environ["CUDA_VISIBLE_DEVICES"] = ""
            with writing_to(Path()):
                _run(spec)
        except (InputError, DiskFull) as error:
            message = f"{spec.name}: {error}" if spec.wildcards else str(error)
        except OSError as error:
            traceback.print_exc()
            message = (
                f"{spec.name}: {error.filename or 'A file'} cannot be used: {error.strerror or error}. "
                "Put that right, and the same command carries on."
            )
        except MemoryError:
            traceback.print_exc()
            message = f"{spec.name} ran out of memory. Give it more, or lower data.size or a batch size."
        except Exception as error:
            traceback.print_exc()
            message = f"{spec.name} failed with {type(error).__name__}: {error}. See {log_path.absolute()}."
        else:
            return 0
        _Tee(log, terminal).write(PREFIX + message.replace("\n", " ") + "\n")
        return 1


if __name__ == "__main__":
    stop_with_parent()
    status = main(JobSpec(**json.loads(sys.argv[1])))
    # Every file is closed, and unloading torch or pandas politely would take longer than most small jobs.
    os._exit(status)
