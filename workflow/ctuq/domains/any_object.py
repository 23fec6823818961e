"""An object of which nothing is known, in any unit, as a `Domain`."""

import math
from typing import NoReturn

import numpy as np
from scipy import ndimage

from ctuq.domains.domain import Domain
from ctuq.io.vocabulary import Vocabulary

# A pixel is of the object if it lies this share of the way from the image's darkest to its typical value.
_FOREGROUND = 0.25


def object_mask(image: np.ndarray) -> np.ndarray:
    """Mark what is brighter than the background, with its holes filled. Unit and offset do not matter."""
    smooth = ndimage.gaussian_filter(image.astype(np.float64), 1)
    values, dark = np.sort(smooth, axis=None), np.percentile(smooth, 1)
    # Half of the mass lies below this value, so that a dense speck does not set it.
    mass = np.cumsum((values - dark).clip(0))
    typical = values[mass.searchsorted(mass[-1] / 2)]
    return ndimage.binary_fill_holes(smooth > dark + _FOREGROUND * (typical - dark))


def object_domain(largest: float) -> Domain:
    """Return the domain of images whose values are about as large as `largest`, with no limits.

    Its scale is a power of two, so that converting values to it and back rounds nothing.
    """
    return Domain(
        name="object",
        unit="",
        low=0.0,
        high=2.0 ** math.ceil(math.log2(largest)) if largest else 1.0,
        bulk=("the object", largest),
        foreground=object_mask,
        regions={"object": "The object"},
        region_labels=_labels,
        windows={},
        viewer_windows=(),
        alike_within=0.0,
        fill_padding=_unknown,
        value_fault=_unknown,
        intercept_fault=_unknown,
        draw_phantom=_unknown,
        shift=_unknown,
        remarks={},
        subject="group",
        body="object",
        bounded=False,
        vocabulary=Vocabulary(""),
    )


def _labels(image: np.ndarray) -> np.ndarray:
    return (~object_mask(image)).astype(np.intp)


def _unknown(*_: object) -> NoReturn:
    raise TypeError("Only a study's domain can read scans, draw phantoms or shift a slice.")
