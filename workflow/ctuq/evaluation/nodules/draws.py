"""What inference keeps of the draws of a slice with nodules. It runs on a GPU host, so it needs no pandas."""

import numpy as np
from scipy import ndimage

from ctuq.domains.domain import Domain
from ctuq.models.prediction import Prediction
from ctuq.models.region_measures import measure_regions

# Inventions are sought with a disc of this diameter, in so many draws of each member.
_INVENTED_MM, _DRAWS_SEARCHED = 4.0, 4


def observe(prediction: Prediction, domain: Domain, alpha: float) -> dict[str, np.ndarray]:
    """Return each nodule's measures, the number of invented nodules, and two samples to show."""
    samples, pixel_mm = prediction.draws, float(prediction.extras["pixel_mm"])
    draws = samples[:, :_DRAWS_SEARCHED].reshape(-1, *prediction.mean.shape)
    counts = count_invented(np.stack([prediction.mean, *draws]), prediction.truth, pixel_mm, domain)
    return measure_regions(prediction, range(1, len(prediction.extras["kinds"]) + 1), alpha) | {
        "invented": np.array([counts[0], counts[1:].mean() if len(draws) > 1 else np.nan]),
        "shown_samples": draws[[0, -1]],
    }


def count_invented(images: np.ndarray, truth: np.ndarray, pixel_mm: float, domain: Domain) -> np.ndarray:
    """Count in each of (n, H, W) `images` where a small disc is visibly too bright in clear lung.

    The counts are NaN if the slice does not show the organ.
    """
    if not (lesions := domain.lesions) or not (organ := lesions.organ(truth)).any():
        return np.full(len(images), np.nan)
    radius = _INVENTED_MM / 2 / pixel_mm
    offsets = np.arange(-np.ceil(radius), np.ceil(radius) + 1)
    disc = (radius + 0.5 - np.hypot(offsets, offsets[:, None])).clip(0, 1)
    disc /= disc.sum()
    clear = organ & (ndimage.correlate(truth, disc) < domain.to_scale(lesions.clear_below))
    brighter = ndimage.correlate(images - truth, disc[None]) > lesions.visible_contrast / domain.span
    return np.array([ndimage.label(one & clear, np.ones((3, 3)))[1] for one in brighter], float)
