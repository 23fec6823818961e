"""A study's scanner in measurements/scanner-*.npz: a few plain values, and the projector's matrices.

A scan with even angles and the default detector is stored by its `views` and `arc_degrees` alone. Its matrix
and its FBP are ASTRA's, as in the paper. Only writing that file needs ASTRA. A pack leaves the matrices out.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctuq.physics.geometry import Geometry, even_angles, from_stored
from ctuq.physics.noise import GaussianNoise, NoiseModel, PoissonNoise
from ctuq.physics.projector import Identity, Operator, Projector
from ctuq.physics.scanner import Scanner
from ctuq.physics.sparse import Rows

_MATRICES, _PARTS = ("forward", "transpose"), ("rows", "columns", "weights")


def make_scanner(spec: Mapping[str, Any], device: torch.device | str = "cpu") -> Scanner:
    """Make the scanner that `Scan.spec` describes. Its matrices are built at their first use."""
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


def scanner_arrays(spec: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Return the content of the file, for numpy.savez."""
    operator = make_scanner(spec).operator
    if operator.geometry and "angles_degrees" not in spec:
        matrix = _astra_matrix(operator.geometry, spec["arc_degrees"])
        operator.matrix.rows = matrix, matrix.transposed(operator.size**2)
    arrays = {name: np.asarray(value) for name, value in spec.items()}
    for name, matrix in zip(_MATRICES, operator.matrix.rows, strict=True):
        arrays |= {f"{name}_{part}": values for part, values in zip(_PARTS, matrix, strict=True)}
    return arrays


def without_matrices(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: arrays[name] for name in arrays if not name.startswith(_MATRICES)}


def scanner_from(arrays: Mapping[str, np.ndarray], device: torch.device | str = "cpu") -> Scanner:
    """Make the scanner of `scanner_arrays`, with or `without_matrices`."""
    spec = {name: value.tolist() for name, value in without_matrices(arrays).items()}
    scanner = make_scanner(spec, device)
    if len(spec) < len(arrays):
        matrix, transpose = (Rows(*(arrays[f"{name}_{part}"] for part in _PARTS)) for name in _MATRICES)
        scanner.operator.matrix.rows = matrix, transpose
    return scanner


def load_scanner(path: Path, device: torch.device | str = "cpu") -> Scanner:
    with np.load(path) as arrays:
        return scanner_from(arrays, device)


def _astra_matrix(geometry: Geometry, arc_degrees: float) -> Rows:
    """Export ASTRA's `linear` projector of the distinct views."""
    import astra
    from scipy import sparse

    angles = [math.radians(arc_degrees) * view / geometry.views for view in range(geometry.distinct_views)]
    rays = astra.create_proj_geom("parallel", 1.0, geometry.bins, angles)
    projector = astra.create_projector("linear", rays, astra.create_vol_geom(geometry.size, geometry.size))
    exported = astra.projector.matrix(projector)
    try:
        matrix = sparse.csr_array(astra.matrix.get(exported), dtype=np.float32)
    finally:
        astra.matrix.delete(exported)
        astra.projector.delete(projector)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return Rows(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data)
