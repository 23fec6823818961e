"""ASTRA's own CPU projection and FBP, an image at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import astra
import numpy as np

from ctuq.physics.geometry import Geometry


@contextmanager
def astra_projector(geometry: Geometry) -> Iterator[int]:
    angles = np.radians(geometry.angles_degrees)
    rays = astra.create_proj_geom("parallel", 1.0, geometry.bins, angles)
    projector = astra.create_projector("linear", rays, astra.create_vol_geom(geometry.size, geometry.size))
    try:
        yield projector
    finally:
        astra.projector.delete(projector)


def astra_sinogram(beam: Geometry, image: np.ndarray, rays: int = 1) -> np.ndarray:
    """By ASTRA's own angles and shift of the detector. Each bin is the mean of `rays` narrower ones."""
    detector = beam.bin_mm / rays, beam.bins * rays, np.radians(beam.angles_degrees)
    if beam.source_mm is None:
        kernel, geometry = "linear", astra.create_proj_geom("parallel", *detector)
    else:
        distances = beam.source_mm, beam.detector_mm
        kernel, geometry = "line_fanflat", astra.create_proj_geom("fanflat", *detector, *distances)
    shifted = astra.geom_postalignment(geometry, ((beam.bins - 1) / 2 - beam.centre_bin) * rays)
    projector = astra.create_projector(kernel, shifted, astra.create_vol_geom(*image.shape))
    try:
        return astra_project(projector, image).reshape(*beam.shape, rays).mean(-1)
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
