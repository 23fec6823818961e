"""An acrylic disc's sizes, and its parts: acrylic, holes and edges. Images are on the [0, 1] scale."""

import numpy as np

ACRYLIC_PER_MM = 0.033
# What 1 stands for on the [0, 1] scale. 0 is air.
HIGHEST_PER_MM = 0.05
DIAMETER_MM = 69.75
FIELD_MM = 75.94

# A pixel's label is the index of its name.
PARTS = {"acrylic": "Acrylic", "hole": "Holes", "edge": "Edges"}
_HALF_ACRYLIC = ACRYLIC_PER_MM / HIGHEST_PER_MM / 2


def disc_mask(image: np.ndarray) -> np.ndarray:
    """Return the (H, W) mask of the disc with its holes filled.

    A disc is convex, so all that lies between two of its pixels in a row or a column belongs to it. That
    also fills a hole whose outer wall is too thin to show.
    """
    from scipy import ndimage

    labels, count = ndimage.label(image > _HALF_ACRYLIC)
    if count == 0:
        return np.zeros(image.shape, bool)
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    solid = (areas > areas.max() / 20)[labels]  # without specks of noise
    return _between(solid) | _between(solid.T).T


def part_labels(image: np.ndarray) -> np.ndarray:
    """Label the disc's pixels. An edge pixel has both acrylic and air among its 3 × 3 neighbours."""
    from scipy import ndimage

    solid = image > _HALF_ACRYLIC
    edge = ndimage.maximum_filter(solid, 3) & ~ndimage.minimum_filter(solid, 3)
    return np.where(disc_mask(image), np.where(edge, 2, ~solid), len(PARTS))


def _between(mask: np.ndarray) -> np.ndarray:
    """Fill each row from its first true value to its last."""
    return np.logical_or.accumulate(mask, 1) & np.logical_or.accumulate(mask[:, ::-1], 1)[:, ::-1]
