"""Table 2, SSIM and the search for λ, each beside its peer on the same 256 × 256 images."""

import math

import numpy as np
from scipy import ndimage

import ctuq
from ctuq.domains.chest.hounsfield import HU_PER_UNIT
from ctuq.evaluation.quality.toolbox import toolbox_metrics
from tests.benchmarks.comparison import Comparison, timed
from tests.uq.peers import skimage_ssim

SIZE = 256
EPSILON, DELTA = 0.1, 0.05
GRID_STEP = 0.1 / HU_PER_UNIT
GRID_TOP = 100 / HU_PER_UNIT


def comparisons() -> list[Comparison]:
    return [table_two(), similarity(), pairs(), lambda_search()]


def table_two(images: int = 2) -> Comparison:
    random = np.random.default_rng(0)
    mean, std = _scene(random)
    truths = mean + 1.3 * std * random.standard_normal((images, SIZE, SIZE), np.float32)
    seconds, ours = timed(lambda: [ctuq.calibration_metrics(mean, std, truth) for truth in truths], 10)
    peer_seconds, theirs = timed(lambda: [toolbox_metrics(mean, std, truth) for truth in truths], 2)
    gap = max(abs(one[name] - other[name]) for one, other in zip(ours, theirs, strict=True) for name in one)
    work = f"all of Table 2 on {images} images of {SIZE}×{SIZE}"
    return Comparison(work, "uncertainty-toolbox", seconds, peer_seconds, gap, target=100)


def similarity(count: int = 640) -> Comparison:
    random = np.random.default_rng(1)
    truth, std = _scene(random)
    samples = truth + std * random.standard_normal((count, SIZE, SIZE), np.float32)
    seconds, ours = timed(lambda: ctuq.ssim(samples, truth), 5)
    peer_seconds, theirs = timed(lambda: [skimage_ssim(sample, truth) for sample in samples], 2)
    work = f"SSIM of {count} samples against one truth"
    return Comparison(work, "scikit-image", seconds, peer_seconds, np.abs(ours - theirs).max(), target=5)


def pairs(count: int = 64, runs: int = 5) -> Comparison:
    """The run in which we lead by least."""
    random = np.random.default_rng(3)
    truths, spreads = map(np.stack, zip(*(_scene(random) for _ in range(count)), strict=True))
    images, rows = truths + spreads * random.standard_normal(truths.shape, np.float32), []
    for _ in range(runs):
        seconds, ours = timed(lambda: ctuq.ssim(images, truths), 1)
        peer_seconds, theirs = timed(lambda: [*map(skimage_ssim, images, truths)], 1)
        work, gap = f"SSIM of {count} distinct pairs, the worst of {runs} runs", np.abs(ours - theirs).max()
        rows.append(Comparison(work, "scikit-image", seconds, peer_seconds, gap, target=3))
    return min(rows, key=lambda row: row.speedup)


def lambda_search(images: int = 256) -> Comparison:
    """Under Hoeffding's bound, which costs the grid search least. The two may differ by one step."""
    random = np.random.default_rng(2)
    mean, std = _scene(random)
    truth = mean + 1.3 * std * random.standard_normal((images, SIZE, SIZE), np.float32)
    lower, upper = (np.tile(mean + side * 1.645 * std, (images, 1, 1)) for side in (-1, 1))
    seconds, ours = timed(lambda: ctuq.calibrate_rcps(lower, upper, truth, EPSILON, DELTA, "hoeffding").lam)
    peer_seconds, theirs = timed(lambda: _grid_search(lower, upper, truth), 1)
    work, peer = f"the λ search, {images} images", "a grid search from 100 HU down, in steps of 0.1 HU"
    return Comparison(work, peer, seconds, peer_seconds, abs(ours - theirs), target=50, tolerance=GRID_STEP)


def _grid_search(lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> float:
    """Lower λ until the bound first exceeds ε."""
    margin = math.sqrt(math.log(1 / DELTA) / (2 * len(truth)))
    lam = GRID_TOP
    while True:
        # An image at a time stays in the cache, which is faster than one expression over the whole stack.
        misses = sum(
            np.count_nonzero((one < low - lam) | (one > high + lam))
            for low, high, one in zip(lower, upper, truth, strict=True)
        )
        if misses / truth.size + margin > EPSILON:
            return lam + GRID_STEP
        lam -= GRID_STEP


def _scene(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An image with the levels of lung and soft tissue, and a spread from 20 HU to 60 HU at its edges."""
    blobs = ndimage.gaussian_filter(random.standard_normal((SIZE, SIZE)), 8) > 0
    image = ndimage.gaussian_filter(np.where(blobs, 0.26, 0.05), 1)
    edges = ndimage.gaussian_gradient_magnitude(image, 2)
    return image.astype(np.float32), (0.005 + 0.01 * edges / edges.max()).astype(np.float32)
