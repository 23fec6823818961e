"""Find where in a chest slice an implant or a lesion belongs. Slices are upright, on the [0, 1] scale.

Places are (row, column) in pixels. Every function gives an answer for any image, even an empty one.
"""

import numpy as np
from scipy import ndimage

from ctuq.domains.chest.hounsfield import to_hu

_SMALLEST_LUNG_MM2 = 1000  # above a windpipe's cross-section
# Lung is denser than gas even this far from its border, over at least this area.
_GAS_HU, _DEPTH_MM, _PARENCHYMA_MM2 = -930, 7, 300


def disc(shape: tuple[int, ...], centre: np.ndarray, radius: float) -> np.ndarray:
    """Mask the pixels within `radius` of `centre`, and always the nearest. The centre stays in the image."""
    row, column = np.clip(centre, 0, np.array(shape) - 1)
    rows, columns = np.indices(shape)
    mask = np.hypot(rows - row, columns - column) <= radius
    mask[round(row), round(column)] = True
    return mask


def trunk(image: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Mask the patient, with the lungs and without the table. An empty image is masked whole."""
    # The blur thins the table's shell to air, which parts it from the patient who lies on it.
    labels, count = ndimage.label(ndimage.gaussian_filter(to_hu(image), 3 / pixel_mm) > -500)
    if count == 0:
        return np.ones(image.shape, bool)
    return ndimage.binary_fill_holes(labels == 1 + np.bincount(labels.ravel())[1:].argmax())


def find_lungs(image: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Mask the large parts of the trunk that are below −500 HU, which leaves out vessels and nodules."""
    return _lungs_in(trunk(image, pixel_mm), image, pixel_mm)


def _lungs_in(body: np.ndarray, image: np.ndarray, pixel_mm: float) -> np.ndarray:
    labels, _ = ndimage.label(body & (to_hu(image) < -500))
    large = np.bincount(labels.ravel()) * pixel_mm**2 >= _SMALLEST_LUNG_MM2
    return large[labels] & (labels > 0) & ~body.all()


def shows_lung(image: np.ndarray, pixel_mm: float) -> bool:
    """Tell whether the slice passes through lung. Gas in the bowel, a sinus or the windpipe is none."""
    body, smooth_hu = trunk(image, pixel_mm), ndimage.gaussian_filter(to_hu(image), 2 / pixel_mm)
    deep = ndimage.distance_transform_edt(body & (smooth_hu < -500)) * pixel_mm > _DEPTH_MM
    parenchyma_mm2 = np.count_nonzero(deep & (smooth_hu > _GAS_HU)) * pixel_mm**2
    return bool(parenchyma_mm2 >= _PARENCHYMA_MM2 and not body.all())


def find_spine(image: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Return the middle of the vertebra: the most bone in one place, near the midline and the back."""
    body = trunk(image, pixel_mm)
    rows, columns = np.mgrid[: image.shape[0], : image.shape[1]]
    midline = columns[body].mean()
    back = rows[body & (np.abs(columns - midline) <= max(15 / pixel_mm, 1))].max()
    aside_mm, deep_mm = (columns - midline) * pixel_mm, (back - rows) * pixel_mm
    expected = np.exp(-((aside_mm / 30) ** 2 + ((deep_mm - 65) / 35) ** 2) / 2)
    # Saturating keeps a wire or a vein full of contrast agent from outweighing a vertebra.
    bone = body * np.clip((to_hu(image) - 100) / 300, 0, 1)
    # The floor lets the expected place win where there is no bone.
    score = (ndimage.gaussian_filter(bone, 13 / pixel_mm) + 1e-3) * expected
    return np.array(np.unravel_index(score.argmax(), score.shape), float)


def lesion_place(
    image: np.ndarray, pixel_mm: float, radius_mm: float, rng: np.random.Generator
) -> np.ndarray:
    """Choose a place with room for a lesion: in a lung, else in the body, else where that is deepest."""
    body = trunk(image, pixel_mm)
    for organ in (_lungs_in(body, image, pixel_mm), body):
        depth_mm = ndimage.distance_transform_edt(np.pad(organ, 1))[1:-1, 1:-1] * pixel_mm
        if depth_mm.max() > radius_mm:
            return rng.choice(np.argwhere(depth_mm > radius_mm))
    return rng.choice(np.argwhere(depth_mm == depth_mm.max()))
