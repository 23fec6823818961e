"""Parts of a chest slice: the body and its tissues. Images are on the [0, 1] scale."""

import numpy as np

from ctuq.domains.chest.units import from_hu

# A pixel's label is the index of its name.
TISSUES = ("lung", "soft_tissue", "bone")
OUTSIDE = len(TISSUES)

_SOLID = from_hu(-500)
_BONE = from_hu(200)


def body_mask(image: np.ndarray) -> np.ndarray:
    """The patient's outline with the lungs filled in, as booleans of the shape (H, W) of `image`.

    It is the largest connected part above −500 HU, with all that it encloses.
    """
    from scipy import ndimage

    labels, count = ndimage.label(image > _SOLID)
    if count == 0:
        return np.zeros(image.shape, bool)
    largest = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
    # One labelling of the background is several times faster than ndimage.binary_fill_holes.
    background, _ = ndimage.label(np.pad(~largest, 1, constant_values=True))
    return background[1:-1, 1:-1] != background[0, 0]


def tissue_labels(image: np.ndarray) -> np.ndarray:
    """(H, W) labels: within the body, lung up to −500 HU, soft tissue up to 200 HU and bone above it."""
    tissue = (image > _SOLID).astype(np.intp) + (image > _BONE)
    return np.where(body_mask(image), tissue, OUTSIDE)
