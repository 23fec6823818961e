"""Projection and FBP of a batch at the paper's geometry, beside ASTRA, scikit-image and deepinv.

Building an operator is timed on neither side. Each peer measures all 72 views, as its users would ask.
"""

import sys
import warnings
from collections.abc import Callable
from importlib.util import find_spec

import astra
import numpy as np
import torch
from scipy import ndimage
from skimage.transform import iradon, radon

from ctuq.physics.geometry import Geometry
from tests.benchmarks.comparison import Comparison, timed
from tests.physics.peers import astra_fbp, astra_project, astra_projector
from tests.physics.scenes import phantom, scanner, study_scanner

SIZE, VIEWS, ARC_DEGREES = 256, 72, 360
DEGREES = np.arange(VIEWS) * ARC_DEGREES / VIEWS
TARGET = 3
# scikit-image and deepinv interpolate along other rays than ASTRA, so their streaks differ pixel by pixel.
# With them the FBPs are compared after a blur of this many pixels, which still shows a flip or a wrong scale.
BLUR = 4
BLURRED_TOLERANCE = 0.002


def comparisons(count: int = 16) -> list[Comparison]:
    images = np.stack([phantom(seed, SIZE)[0] for seed in range(count)])
    ct = scanner(SIZE, VIEWS, ARC_DEGREES)

    def ours() -> tuple[np.ndarray, np.ndarray]:
        sinograms = ct.project(torch.from_numpy(images))
        return sinograms.numpy(), ct.fbp(sinograms).numpy()

    seconds, (sinograms, fbps) = timed(ours, 10)
    work = f"projection and FBP of {count} images of {SIZE}×{SIZE}, {VIEWS} views"

    peer_seconds, gap = _astra(ct.geometry, images, sinograms, fbps)
    rows = [Comparison(work, "a loop over ASTRA's CPU calls", seconds, peer_seconds, gap, TARGET, 1e-4)]

    peers = {"scikit-image": _scikit_image}
    if find_spec("deepinv"):
        peers["deepinv's Tomography"] = _deepinv()
    else:
        print("deepinv is not installed, so its row is left out. See docs/performance.md.", file=sys.stderr)
    for name, peer in peers.items():
        peer_seconds, theirs = timed(lambda peer=peer: peer(images), 2)
        gap = float(np.abs(ndimage.gaussian_filter(theirs - fbps, BLUR, axes=(1, 2))).max())
        rows.append(Comparison(work, name, seconds, peer_seconds, gap, TARGET, BLURRED_TOLERANCE))
    return [*rows, fan_beam(images)]


def fan_beam(images: np.ndarray) -> Comparison:
    """ASTRA weighs a pixel by the ray's length in it, and we interpolate, so the two agree only to 1%."""
    ct = study_scanner(SIZE, beam="fan")
    beam = ct.geometry

    def ours() -> tuple[np.ndarray, np.ndarray]:
        sinograms = ct.project(torch.from_numpy(images))
        return sinograms.numpy(), ct.backproject(sinograms).numpy()

    def loop() -> tuple[np.ndarray, np.ndarray]:
        sinograms, backprojections = [astra_project(projector, image) for image in images], []
        for sinogram in sinograms:
            stored, image = astra.create_backprojection(sinogram, projector)
            astra.data2d.delete(stored)
            backprojections.append(image)
        return np.stack(sinograms), np.stack(backprojections)

    detector = beam.bin_mm, beam.bins, np.radians(beam.angles_degrees)
    rays = astra.create_proj_geom("fanflat", *detector, beam.source_mm, beam.detector_mm)
    projector = astra.create_projector("line_fanflat", rays, astra.create_vol_geom(SIZE, SIZE))
    (seconds, found), (peer_seconds, theirs) = timed(ours, 10), timed(loop)
    astra.projector.delete(projector)
    # The ripple of either's backprojection differs from pixel to pixel.
    gaps = [found[0] - theirs[0], ndimage.gaussian_filter(found[1] - theirs[1], BLUR, axes=(1, 2))]
    gap = max(np.linalg.norm(one) / np.linalg.norm(size) for one, size in zip(gaps, theirs, strict=True))
    work = f"fan-beam projection and backprojection of {len(images)} images, {beam.views} views"
    return Comparison(work, "a loop over ASTRA's CPU calls", seconds, peer_seconds, gap, 10, 0.01)


def _astra(
    geometry: Geometry, images: np.ndarray, sinograms: np.ndarray, fbps: np.ndarray
) -> tuple[float, float]:
    """Seconds, and the larger difference from ours: of the FBPs, or of the sinograms over their peak."""
    with astra_projector(geometry) as projector:

        def loop() -> tuple[list[np.ndarray], list[np.ndarray]]:
            projected = [astra_project(projector, image) for image in images]
            return projected, [astra_fbp(projector, sinogram) for sinogram in projected]

        seconds, (their_sinograms, their_fbps) = timed(loop)
    gaps = np.abs(sinograms - their_sinograms).max() / sinograms.max(), np.abs(fbps - their_fbps).max()
    return seconds, float(max(gaps))


def _scikit_image(images: np.ndarray) -> np.ndarray:
    sinograms = [radon(image, DEGREES, circle=False) for image in images]
    return np.stack([iradon(sinogram, DEGREES, SIZE, circle=False) for sinogram in sinograms])


def _deepinv() -> Callable[[np.ndarray], np.ndarray]:
    with warnings.catch_warnings(action="ignore"):  # torchvision's, about image codecs that nothing here uses
        from deepinv.physics import Tomography

    # On a CPU it is faster with these two options off.
    options = {"adjoint_via_backprop": False, "parallel_computation": False}
    physics = Tomography(torch.tensor(DEGREES).float(), SIZE, normalize=False, **options)
    return lambda images: physics.fbp(physics.A(torch.from_numpy(images)[:, None]))[:, 0].numpy()
