"""Training slices, read from disk a batch at a time in an order that a seed fixes."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ctuq.io.records import Record
from ctuq.methods.sampler import Batch
from ctuq.physics.scanner import Scanner
from ctuq.seeds import derive_seed


def _stack(records: Iterable[Record], pinned: bool = False) -> list[Tensor]:
    parts = zip(*((record["sinogram"], record["fbp"], record["truth"]) for record in records), strict=True)
    tensors = [torch.from_numpy(np.stack(part)) for part in parts]
    return [tensor.pin_memory() for tensor in tensors] if pinned else tensors


def _send(tensors: Sequence[Tensor], scanner: Scanner) -> Batch:
    sinogram, fbp, truth = (tensor.to(scanner.device, non_blocking=True) for tensor in tensors)
    return Batch(sinogram, fbp[:, None], scanner, truth[:, None])


def collate(records: Iterable[Record], scanner: Scanner) -> Batch:
    """Stack stored slices on the scanner's device."""
    return _send(_stack(records), scanner)


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng(derive_seed(seed, "batches", epoch)).permutation(count)


class Batches:
    """An endless run of shuffled epochs. `position`, the slices served so far, is its whole state.

    With `prefetch`, a thread reads the next batch while this one is in use, so that a GPU need not wait.
    """

    def __init__(
        self, records: Sequence[Record], scanner: Scanner, seed: int, prefetch: bool = False
    ) -> None:
        self.records, self.scanner, self.seed = records, scanner, seed
        self.position = 0
        self._reader = ThreadPoolExecutor(1) if prefetch else None
        self._ahead: dict[range, Future[list[Tensor]]] = {}

    def __len__(self) -> int:
        return len(self.records)

    def take(self, count: int) -> Batch:
        places = range(self.position, self.position + count)
        self.position += count
        tensors = self._ahead[places].result() if places in self._ahead else self._read(places)
        if self._reader is not None:
            following = range(self.position, self.position + count)
            self._ahead = {following: self._reader.submit(self._read, following)}
        return _send(tensors, self.scanner)

    def at(self, places: Iterable[int]) -> Batch:
        return _send(self._read(places), self.scanner)

    def _read(self, places: Iterable[int]) -> list[Tensor]:
        count = len(self.records)
        chosen = [_order(self.seed, place // count, count)[place % count] for place in places]
        return _stack((self.records[index] for index in chosen), pinned=self.scanner.device.type == "cuda")
