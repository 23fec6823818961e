"""Predict a stream of slices on all cores, and hand the records back in order.

Each worker is a thread that computes alone. So a core that another program holds slows one worker, where it
would stall all the threads of one operation. The caller reads and writes slices meanwhile.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch

from ctuq.api.loaded_method import Method
from ctuq.io.records import Record, Records, record_writer
from ctuq.methods.isolation import single_threaded
from ctuq.physics.scanner import Scanner

# Each holds a batch, which takes about 400 MB for the preset cpu.
_MOST_WORKERS = 8


class Task(NamedTuple):
    """`scanner` measured the slice. `item` is the caller's own, and comes back with the result."""

    scanner: Scanner
    measured: Record
    item: Any = None


class Result(NamedTuple):
    """`path` is the record's file, if records are kept, and `resumed` says that an earlier run left it."""

    task: Task
    record: Record
    path: Path | None
    resumed: bool


class Workers(ExitStack):
    """A context manager. A plug-in may not be safe in threads, so with one the caller's thread does all."""

    def __init__(self, *methods: Method) -> None:
        super().__init__()
        self._threaded = all(one.built_in and one.scanner.device.type == "cpu" for one in methods)
        self._count = min(torch.get_num_threads(), _MOST_WORKERS) if self._threaded else 1

    def __enter__(self) -> Self:
        if self._threaded:
            self._pool = ThreadPoolExecutor(self._count)
            self.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def predict(
        self,
        method: Method,
        tasks: Iterable[Task],
        total: int,
        keep_samples: bool = False,
        folder: Path | None = None,
    ) -> Iterator[Result]:
        """For about `total` `tasks`. Records are kept in `folder`, where a later run finds them."""
        probed = self._start(lambda: method.changed or (folder and method.probe))
        if resuming := bool(folder and any(folder.iterdir())):
            probed.result()

        def kept(task: Task) -> Path | None:
            return folder and folder / method.record_name(task.scanner, task.measured, keep_samples)

        def work(batch: Sequence[Task]) -> list[tuple[Task, Record, bool]]:
            found = [path if (path := resuming and kept(task)) and path.exists() else None for task in batch]
            missing = [task.measured for task, path in zip(batch, found, strict=True) if not path]
            new = iter(method.predict(batch[0].scanner, missing, keep_samples))
            return [
                (task, Records([path])[0] if path else next(new), bool(path))
                for task, path in zip(batch, found, strict=True)
            ]

        # Batches of equal size, and equally many for each worker, so that all finish together.
        rounds = math.ceil(total / self._count / method.batch_slices(keep_samples))
        batches = _batches(tasks, math.ceil(total / self._count / rounds) if total else 1)
        ahead = self._count if self._threaded else 0
        running: deque[Future[Any]] = deque()
        while True:
            # Making the tasks computes too, and the other cores are the workers'.
            with single_threaded() if self._threaded else nullcontext():
                running.extend(self._start(work, one) for one in islice(batches, ahead + 1 - len(running)))
            probed.result()
            if not running:
                return
            for task, record, resumed in running.popleft().result():
                if (path := kept(task)) and not resumed:
                    with record_writer(path, 1) as append:
                        append(record)
                yield Result(task, record, path, resumed)

    def _start(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if self._threaded:
            return self._pool.submit(_on_one_core, work, *arguments)
        done: Future[Any] = Future()
        done.set_result(work(*arguments))
        return done


def _on_one_core(work: Callable[..., Any], *arguments: Any) -> Any:
    with single_threaded():
        return work(*arguments)


def _batches(tasks: Iterable[Task], size: int) -> Iterator[list[Task]]:
    for _, same_scanner in groupby(tasks, key=lambda task: task.scanner):
        while batch := list(islice(same_scanner, size)):
            yield batch
