"""How well a reconstruction tells material from air, as the Helsinki Tomography Challenge 2022 scores it."""

import math

import numpy as np
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from ctuq.domains.domain import Domain
from ctuq.evaluation.coverage.shifts import auroc
from ctuq.models.prediction import Prediction


def segment(image: np.ndarray, size: int) -> np.ndarray:
    """Find the material on a grid of `size` by the organisers' rule: clip at 0, then Otsu's threshold."""
    enlarged = _enlarged(image, size, order=3).clip(0)
    return sitk.GetArrayFromImage(sitk.OtsuThreshold(sitk.GetImageFromArray(enlarged), 0, 1, 256)) > 0


def matthews(found: np.ndarray, truth: np.ndarray) -> float:
    """Return the Matthews correlation (MCC) of two masks. It is 0 if either is all of one kind."""
    both, first, second, pixels = *(int(mask.sum()) for mask in (found & truth, found, truth)), found.size
    spread = first * second * (pixels - first) * (pixels - second)
    return (pixels * both - first * second) / math.sqrt(spread) if spread else 0.0


def segmentation_scores(prediction: Prediction, mask: np.ndarray, domain: Domain) -> dict[str, float]:
    """Return `mcc`, and within the object's outline `wrong_share` and, for a sampler, `auroc`.

    That is the chance that a wrongly segmented pixel has a higher predictive spread than a right one.
    """
    found = segment(prediction.mean, len(mask))
    within = domain.foreground(ideal_object(mask, len(mask), domain))
    wrong = (found != mask)[within]
    scores = {"mcc": matthews(found, mask), "wrong_share": wrong.mean() if wrong.size else np.nan}
    if prediction.kind != "samples" or not wrong.any():
        return scores | {"auroc": np.nan}
    spread = _enlarged(prediction.std(), len(mask), order=1)[within]
    return scores | {"auroc": auroc(spread[wrong], spread[~wrong])}


def ideal_object(mask: np.ndarray, size: int, domain: Domain) -> np.ndarray:
    """Fill the mask evenly with the domain's material, on a grid of `size`. That is a truth without noise."""
    filled = Image.fromarray(mask.astype(np.float32) * np.float32(domain.to_scale(domain.bulk[1])))
    return np.asarray(filled.resize((size, size), Image.Resampling.BOX))


def _enlarged(image: np.ndarray, size: int, order: int) -> np.ndarray:
    zoom = size / len(image)
    return ndimage.zoom(image.astype(np.float64), zoom, order=order, mode="nearest", grid_mode=True)
