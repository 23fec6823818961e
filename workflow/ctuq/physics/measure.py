"""From true slices to what the scanner gives: a noisy sinogram and its FBP."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ctuq.physics.angles import middle_views
from ctuq.physics.geometry import Geometry
from ctuq.physics.scanner import Scanner
from ctuq.seeds import derive_seed, noise_seed

Measurement = dict[str, np.ndarray]


def measure(scanner: Scanner, truths: np.ndarray, seeds: Sequence[int]) -> list[Measurement]:
    """`measure_slice` for each of the (n, H, W) slices, on their own grid."""
    # A slice at a time: a batched product would round differently with each batch size.
    return [measure_slice(scanner, truth, seed) for truth, seed in zip(truths, seeds, strict=True)]


def measure_slice(
    scanner: Scanner, truth: np.ndarray, seed: int, fine: np.ndarray | None = None
) -> Measurement:
    """Float32 `truth`, `sinogram` and `fbp`. The `seed` decides the noise and the arc.

    The rays pass through `fine`, if it is given: the same slice on the scanner's finer grid.
    """
    noiseless = cut_to_arc(scanner, project(scanner, truth if fine is None else fine), seed)
    noisy = scanner.noise.add(_batch(scanner, noiseless), np.random.default_rng(seed))
    return with_fbp(scanner, truth, noisy[0].cpu().numpy())


def simulate(
    scanner: Scanner,
    truth: np.ndarray,
    identity: int | np.ndarray,
    study_seed: int,
    fine: np.ndarray | None = None,
) -> Measurement:
    """A slice as a study measures it. Its noise depends on its `identity`, which the result carries on."""
    measured = measure_slice(scanner, truth, noise_seed(study_seed, int(identity)), fine)
    return measured | {"identity": np.asarray(identity)}


def project(scanner: Scanner, image: np.ndarray) -> np.ndarray:
    """The noiseless float32 sinogram of one (H, W) image, which is on the scanner's grid or its finer one."""
    operator = scanner.project if len(image) == scanner.geometry.size else scanner.project_fine
    return operator(_batch(scanner, image))[0].cpu().numpy()


def cut_to_arc(scanner: Scanner, sinogram: np.ndarray, seed: int) -> np.ndarray:
    """With zeros outside the arc that `seed` draws, if the scanner has a choice of arcs."""
    if not (arcs := scanner.simulation.arcs_degrees):
        return sinogram
    return np.where(_kept(scanner.geometry, arcs[derive_seed(seed, "arc") % len(arcs)]), sinogram, 0)


def with_fbp(scanner: Scanner, truth: np.ndarray, sinogram: np.ndarray) -> Measurement:
    """One slice and its sinogram, joined by the sinogram's FBP."""
    fbp = scanner.fbp(_batch(scanner, sinogram))[0].cpu().numpy()
    return {"truth": truth.astype(np.float32), "sinogram": sinogram.astype(np.float32), "fbp": fbp}


@lru_cache
def _kept(geometry: Geometry, arc_degrees: float) -> np.ndarray:
    return np.array(middle_views(geometry.beam.angles_degrees, arc_degrees))[:, None]


def _batch(scanner: Scanner, array: np.ndarray) -> Tensor:
    # A copy, since torch refuses read-only and flipped arrays.
    return torch.from_numpy(np.array(array[None], np.float32, order="C")).to(scanner.device)
