"""Means over square regions, whose spread shows whether samples are coherent or only pixel noise."""

import numpy as np

PATCH = 8


def patch_means(images: np.ndarray) -> np.ndarray:
    """Map (..., H, W) to the means (..., H // 8, W // 8) of its whole 8 × 8 patches."""
    *leading, height, width = images.shape
    rows, columns = height // PATCH, width // PATCH
    whole = images[..., : rows * PATCH, : columns * PATCH]
    strips = whole.reshape(*leading, rows, PATCH, columns * PATCH).sum(axis=-2)
    return strips.reshape(*leading, rows, columns, PATCH) @ np.full(PATCH, 1 / PATCH**2)
