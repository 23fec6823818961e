"""ASTRA's projectors, exported as sparse matrices. The only module that imports ASTRA."""

from typing import Any

import astra
import numpy as np
from scipy import sparse


def astra_matrix(projector_type: str, size: int, *beam: Any) -> sparse.csr_array:
    """(rays, pixels) weights for a size × size image. `beam` is the arguments of astra.create_proj_geom."""
    rays, pixels = astra.create_proj_geom(*beam), astra.create_vol_geom(size, size)
    projector = astra.create_projector(projector_type, rays, pixels)
    exported = astra.projector.matrix(projector)
    try:
        matrix = sparse.csr_array(astra.matrix.get(exported), dtype=np.float32)
    finally:
        astra.matrix.delete(exported)
        astra.projector.delete(projector)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
