"""Hounsfield units: map -1000 to 3000 HU to [0, 1], check that values are HU, and handle padding."""

import numpy as np

HU_MIN = -1000.0
HU_MAX = 3000.0
HU_PER_UNIT = HU_MAX - HU_MIN

# Air and lung, but not the padding of -2000 and below, which data on other scales can hold too.
AIR_HU = (-1100.0, -400.0)
MIN_AIR_SHARE = 0.001
# Where soft tissue lies in stored values that have lost their intercept of -1024.
SHIFTED_TISSUE = (850.0, 1200.0)
TISSUE_HU, LUNG_HU = (-200.0, 200.0), (-900.0, -400.0)
# Noise does not take air below this.
PADDING_BELOW_HU = -1400.0
# The top of the scanners' 12-bit scale, and the padding that they most often write.
_TOP_HU, _PADDING_HU = 3071.0, -3024.0


def from_hu(hu: np.ndarray | float) -> np.ndarray:
    """Clip to [-1000, 3000] HU and map to [0, 1], as float32."""
    return (np.clip(np.asarray(hu, np.float32), HU_MIN, HU_MAX) - HU_MIN) / HU_PER_UNIT


def to_hu(image: np.ndarray) -> np.ndarray:
    """Map the [0, 1] scale to HU. For a difference or a spread, multiply by HU_PER_UNIT instead."""
    return image * HU_PER_UNIT + HU_MIN


def lower_padding(hu: np.ndarray, declared: np.ndarray) -> np.ndarray:
    """Move declared padding below air, where clipping makes it air and no check takes it for real air."""
    from scipy import ndimage

    padding = declared & (hu > HU_MIN)
    if not padding.any():
        return hu
    # A wrong tag can name a value of tissue. Such a value is padding only where it reaches a corner.
    regions = ndimage.label(padding)[0]
    outside = np.isin(regions, regions[[0, 0, -1, -1], [0, -1, 0, -1]])
    return np.where(padding & (outside | (hu > _TOP_HU)), _PADDING_HU, hu)


def hu_fault(hu: np.ndarray) -> str:
    """Return the reason to skip a slice whose finite values are not HU, or "" if they are."""
    # A narrow field of view may hold only tissue inside its padding, and that must then be near 0.
    inside = hu >= AIR_HU[0]
    if _share(hu, AIR_HU) < MIN_AIR_SHARE and (
        inside.all() or _share(hu, SHIFTED_TISSUE) > 0.05 * inside.mean()
    ):
        return f"values are not HU: they run from {hu.min():g} to {hu.max():g} with no air near -1000"
    return intercept_fault(hu)


def intercept_fault(hu: np.ndarray) -> str:
    """Return the reason to skip a slice whose values are 1024 too high or too low, or else ""."""
    if _tissue_is_raised(hu):
        return "values are not HU: soft tissue lies near +1000, as if the rescale intercept was lost"
    if _tissue_is_lowered(hu):
        return "values are not HU: soft tissue lies near -1000, as if the rescale intercept was applied twice"
    return ""


def _tissue_is_raised(hu: np.ndarray) -> bool:
    """Tell whether soft tissue lies near +1000.

    Values near -1000 do not rule this out: resampling blurs padding into them, or fills corners with them.
    """
    from scipy import ndimage

    low, high = SHIFTED_TISSUE
    peak, body = _share(hu, SHIFTED_TISSUE), _share(hu, (AIR_HU[1], np.inf))
    if peak <= 0.05 * body:
        return False
    # Bone is as common just below and above the range, and real lungs are darker than any raised value.
    flanks = _share(hu, (2 * low - high, 2 * high - low)) - peak
    if peak < 1.5 * flanks or peak < 2 * _share(hu, LUNG_HU):
        return False
    blurred_padding = ndimage.maximum_filter(hu < PADDING_BELOW_HU, 5 + max(hu.shape) // 50)
    air = _within(hu, AIR_HU) & ~blurred_padding
    if air.mean() < MIN_AIR_SHARE:
        return True
    # This air may be a fill value, which has no noise, but also the air around a phantom's skull or rod.
    if peak < 0.15 * body or np.median(np.abs(hu[air] - np.median(hu[air]))) > 0.5:
        return False
    # Unlike those, a raised body has bone above the peak, or lies in a wide field of raised air.
    around = _within(hu, TISSUE_HU) & ~ndimage.binary_fill_holes(hu > low / 2)
    return bool(_share(hu, (high + 100, np.inf)) > 0.002 * body or around.mean() > 0.25 * body)


def _tissue_is_lowered(hu: np.ndarray) -> bool:
    """Tell whether soft tissue lies near -1000. Air and lung are then as low as padding, but noisy."""
    noisy = (hu[:, 1:] < PADDING_BELOW_HU) & (hu[:, 1:] != hu[:, :-1])
    return bool(noisy.mean() > 0.1) and _share(hu, TISSUE_HU) < 0.1 * _share(hu, AIR_HU)


def _within(hu: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return (hu >= limits[0]) & (hu <= limits[1])


def _share(hu: np.ndarray, limits: tuple[float, float]) -> float:
    return np.count_nonzero(_within(hu, limits)) / hu.size
