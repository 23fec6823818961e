"""ASTRA's projector, exported as a sparse matrix. The only module that imports ASTRA."""

from dataclasses import asdict

import astra
import numpy as np
from scipy import sparse

from ctuq.physics.geometry import Geometry


def system_matrix(geometry: Geometry) -> sparse.csr_array:
    """(rays, pixels) weights of the `linear` projector. A mirrored scan keeps only its first half."""
    if geometry.kind == "denoising":
        return sparse.eye_array(geometry.size**2, dtype=np.float32, format="csr")
    angles = geometry.angles[: geometry.views // 2] if geometry.mirrored else geometry.angles
    rays = astra.create_proj_geom("parallel", 1.0, geometry.bins, np.array(angles))
    projector = astra.create_projector("linear", rays, astra.create_vol_geom(geometry.size, geometry.size))
    exported = astra.projector.matrix(projector)
    try:
        matrix = sparse.csr_array(astra.matrix.get(exported), dtype=np.float32)
    finally:
        astra.matrix.delete(exported)
        astra.projector.delete(projector)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def scanner_arrays(geometry: Geometry) -> dict[str, np.ndarray]:
    """All that `Scanner` needs, ready for numpy.savez: the geometry, the matrix and its transpose."""
    arrays = {name: np.asarray(value) for name, value in asdict(geometry).items()}
    matrix = system_matrix(geometry)
    for name, part in {"forward": matrix, "transpose": matrix.T.tocsr()}.items():
        arrays[f"{name}_rows"] = part.indptr.astype(np.int32)
        arrays[f"{name}_columns"] = part.indices.astype(np.int32)
        arrays[f"{name}_weights"] = part.data
    return arrays
