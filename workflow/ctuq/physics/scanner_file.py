"""A study's scanner in measurements/scanner-*.npz: the plain values of `Scan.spec`.

A scan with even angles and the default detector is stored by its `views` and `arc_degrees` alone. Its FBP
then backprojects by the adjoint, as in the paper.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctuq.io.storage import atomic
from ctuq.physics.geometry import Geometry, even_angles, from_stored
from ctuq.physics.noise import GaussianNoise, NoiseModel, PoissonNoise
from ctuq.physics.projector import Identity, Operator, Projector
from ctuq.physics.scanner import Scanner

# Formats 1 and 2 also stored the projector's weights, under these names.
_MATRICES = ("forward", "transpose")


def make_scanner(spec: Mapping[str, Any], device: torch.device | str = "cpu") -> Scanner:
    """Make the scanner that `Scan.spec` describes."""
    operator: Operator
    if spec["kind"] == "denoising":
        operator = Identity(spec["size"])
    elif "angles_degrees" in spec:
        operator = Projector(from_stored(spec))
        operator.even_arc_degrees = None
    else:
        operator = Projector(Geometry(spec["size"], 1.0, even_angles(spec["views"], spec["arc_degrees"])))
        operator.even_arc_degrees = spec["arc_degrees"]
    noise: NoiseModel = GaussianNoise(spec["snr_db"], of_images=operator.geometry is None)
    if "photons" in spec:
        noise = PoissonNoise(spec["photons"], spec["attenuation_per_pixel"])
    return Scanner(operator.to(device), noise, spec.get("oversample", 1), tuple(spec.get("arcs_degrees", ())))


def write_spec(spec: Mapping[str, Any], path: Path) -> None:
    with atomic(path) as partial:
        np.savez(partial, allow_pickle=False, **spec)


def read_spec(path: Path) -> dict[str, Any]:
    with np.load(path) as arrays:
        return {name: arrays[name].tolist() for name in arrays if not name.startswith(_MATRICES)}


def load_scanner(path: Path, device: torch.device | str = "cpu") -> Scanner:
    return make_scanner(read_spec(path), device)
