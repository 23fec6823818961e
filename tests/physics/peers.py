"""ASTRA's own CPU projection and FBP, an image at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import astra
import numpy as np

from ctuq.physics.geometry import Geometry


@contextmanager
def astra_projector(geometry: Geometry) -> Iterator[int]:
    angles = np.linspace(0, np.radians(geometry.arc_degrees), geometry.views, endpoint=False)
    rays = astra.create_proj_geom("parallel", 1.0, geometry.bins, angles)
    projector = astra.create_projector("linear", rays, astra.create_vol_geom(geometry.size, geometry.size))
    try:
        yield projector
    finally:
        astra.projector.delete(projector)


def astra_project(projector: int, image: np.ndarray) -> np.ndarray:
    stored, sinogram = astra.create_sino(image, projector)
    astra.data2d.delete(stored)
    return sinogram


def astra_fbp(projector: int, sinogram: np.ndarray) -> np.ndarray:
    with ExitStack() as stack:
        rays = astra.data2d.create("-sino", astra.projector.projection_geometry(projector), sinogram)
        image = astra.data2d.create("-vol", astra.projector.volume_geometry(projector))
        stack.callback(astra.data2d.delete, [rays, image])
        algorithm = astra.algorithm.create(
            {"type": "FBP", "ProjectorId": projector, "ProjectionDataId": rays, "ReconstructionDataId": image}
        )
        stack.callback(astra.algorithm.delete, algorithm)
        astra.algorithm.run(algorithm)
        return astra.data2d.get(image)
