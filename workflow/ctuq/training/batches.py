"""Training slices, read from disk a batch at a time in an order that a seed fixes."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import torch

from ctuq.models.sampler import Batch
from ctuq.records import Record
from ctuq.seeds import derive_seed
from ctuq.tomo.scanner import Scanner


def collate(records: Sequence[Record], scanner: Scanner) -> Batch:
    """Stack stored slices on the scanner's device."""
    sinogram, fbp, truth = (
        torch.from_numpy(np.stack([record[name] for record in records])).to(scanner.device, non_blocking=True)
        for name in ("sinogram", "fbp", "truth")
    )
    return Batch(sinogram, fbp[:, None], scanner, truth[:, None])


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng(derive_seed(seed, "batches", epoch)).permutation(count)


class Batches:
    """An endless run of shuffled epochs. `position`, the slices served so far, is its whole state."""

    def __init__(self, records: Sequence[Record], scanner: Scanner, seed: int) -> None:
        self.records, self.scanner, self.seed = records, scanner, seed
        self.position = 0

    def __len__(self) -> int:
        return len(self.records)

    def take(self, count: int) -> Batch:
        self.position += count
        return self.at(range(self.position - count, self.position))

    def at(self, places: Iterable[int]) -> Batch:
        count = len(self.records)
        chosen = [_order(self.seed, place // count, count)[place % count] for place in places]
        return collate([self.records[index] for index in chosen], self.scanner)
