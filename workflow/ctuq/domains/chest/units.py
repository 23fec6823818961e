"""Where Hounsfield units meet the [0, 1] scale: 0 is -1000 HU and 1 is 3000 HU."""

import numpy as np

HU_MIN = -1000.0
HU_MAX = 3000.0
HU_PER_UNIT = HU_MAX - HU_MIN


def from_hu(hu: np.ndarray | float) -> np.ndarray:
    """Clip to [-1000, 3000] HU and map to [0, 1], as float32."""
    return (np.clip(np.asarray(hu, np.float32), HU_MIN, HU_MAX) - HU_MIN) / HU_PER_UNIT


def to_hu(image: np.ndarray) -> np.ndarray:
    """Map the [0, 1] scale to HU. For a difference or a spread, multiply by HU_PER_UNIT instead."""
    return image * HU_PER_UNIT + HU_MIN
