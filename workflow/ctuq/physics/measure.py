"""From true slices to what the scanner gives: a noisy sinogram and its FBP."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ctuq.physics.scanner import Scanner
from ctuq.seeds import noise_seed

Measurement = dict[str, np.ndarray]


def measure(scanner: Scanner, truths: np.ndarray, seeds: Sequence[int]) -> list[Measurement]:
    """Float32 `truth`, `sinogram` and `fbp` for each of the (n, H, W) slices. Its seed decides its noise."""
    # A slice at a time: a batched product would round differently with each batch size.
    return [_measure_slice(scanner, truth, seed) for truth, seed in zip(truths, seeds, strict=True)]


def _measure_slice(scanner: Scanner, truth: np.ndarray, seed: int) -> Measurement:
    noisy = scanner.noise.add(scanner.project(_batch(scanner, truth)), np.random.default_rng(seed))
    return with_fbp(scanner, truth, noisy[0].cpu().numpy())


def simulate(scanner: Scanner, truth: np.ndarray, identity: int | np.ndarray, study_seed: int) -> Measurement:
    """A slice as a study measures it. Its noise depends on its `identity`, which the result carries on."""
    measured = _measure_slice(scanner, truth, noise_seed(study_seed, int(identity)))
    return measured | {"identity": np.asarray(identity)}


def project(scanner: Scanner, image: np.ndarray) -> np.ndarray:
    """The noiseless float32 sinogram of one (H, W) image."""
    return scanner.project(_batch(scanner, image))[0].cpu().numpy()


def with_fbp(scanner: Scanner, truth: np.ndarray, sinogram: np.ndarray) -> Measurement:
    """One slice and its sinogram, joined by the sinogram's FBP."""
    fbp = scanner.fbp(_batch(scanner, sinogram))[0].cpu().numpy()
    return {"truth": truth.astype(np.float32), "sinogram": sinogram.astype(np.float32), "fbp": fbp}


def _batch(scanner: Scanner, array: np.ndarray) -> Tensor:
    # A copy, since torch refuses read-only and flipped arrays.
    return torch.from_numpy(np.array(array[None], np.float32, order="C")).to(scanner.device)
