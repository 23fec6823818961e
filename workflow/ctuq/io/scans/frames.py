"""A slice in HU with its place in the patient, as every reader delivers it.

Positions are in DICOM's patient coordinates (LPS, mm): x to the patient's left, y to the back, z to the head.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ctuq.domains.chest.units import HU_MAX, HU_MIN

MAX_SIDE = 4096
MAX_FRAMES = 20_000
MAX_BYTES = 2 * 2**30
# Gantries tilt by up to 30 degrees.
MAX_TILT_DEGREES = 31.0
# Air and lung, but not the padding of -2000 and below, which data on other scales can hold too.
AIR_HU = (-1100.0, -400.0)
MIN_AIR_SHARE = 0.001
# Where soft tissue lies in stored values that have lost their intercept of -1024.
SHIFTED_TISSUE = (850.0, 1200.0)
TISSUE_HU, LUNG_HU = (-200.0, 200.0), (-900.0, -400.0)
# Noise does not take air below this.
PADDING_BELOW_HU = -1400.0


class Unusable(Exception):
    """A file or slice that is skipped. The message is the reason."""

    def __init__(self, reason: str, patient: str = "", series: str = "") -> None:
        super().__init__(reason)
        self.patient, self.series = patient, series


@dataclass(frozen=True)
class Frame:
    """The centre of pixel hu[row, col] lies at origin + col × col_step + row × row_step."""

    hu: np.ndarray
    origin: np.ndarray
    col_step: np.ndarray
    row_step: np.ndarray

    @property
    def spacing_mm(self) -> np.ndarray:
        """The distances between rows and between columns."""
        return np.linalg.norm([self.row_step, self.col_step], axis=1)

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self.col_step, self.row_step)
        return normal / np.linalg.norm(normal)

    @property
    def z(self) -> float:
        """The position along the normal."""
        return float(self.origin @ self.normal)

    @property
    def digest(self) -> str:
        # Adding zero turns -0.0, which has other bytes, into 0.0.
        values = np.ascontiguousarray(self.hu + 0.0, "<f4")
        return hashlib.sha256(repr(values.shape).encode() + values.tobytes()).hexdigest()[:16]


@dataclass(frozen=True)
class Scan:
    """An open file. `read(i)` gives frame i as it is stored, for i below `frames`.

    `notice` is what the user should know about a file that is used all the same.
    """

    patient: str
    series: str
    frames: int
    read: Callable[[int], Frame]
    study_uid: str = ""
    frame_of_reference_uid: str = ""
    notice: str = ""


def check_size(rows: int, cols: int, frames: int, bytes_per_pixel: int) -> None:
    """Refuse a header before any memory is taken for its pixels."""
    claim = f"the header claims {cols} x {rows} x {frames} pixels"
    if min(rows, cols) < 2 or frames < 1:
        raise Unusable(f"not an image: {claim}")
    if (
        max(rows, cols) > MAX_SIDE
        or frames > MAX_FRAMES
        or rows * cols * frames * bytes_per_pixel > MAX_BYTES
    ):
        raise Unusable(
            f"too large: {claim}; the limit is {MAX_SIDE} a side, "
            f"{MAX_FRAMES} slices and {MAX_BYTES // 2**30} GiB a file"
        )


def check_axial(col_step: np.ndarray, row_step: np.ndarray) -> None:
    lengths = np.linalg.norm([col_step, row_step], axis=1)
    if not (np.isfinite(lengths).all() and lengths.min() > 0):
        raise Unusable("invalid geometry: the pixel spacing or orientation is zero or not a number")
    if abs(col_step @ row_step) > 0.01 * lengths.prod():
        raise Unusable("invalid geometry: rows and columns are not at right angles")
    normal = np.abs(np.cross(col_step, row_step)) / lengths.prod()
    if normal[2] < np.cos(np.radians(MAX_TILT_DEGREES)):
        plane = ("sagittal", "coronal")[normal[:2].argmax()] if normal[2] < 0.5 else "oblique"
        raise Unusable(f"not axial: the slice is {plane}")


def standard_frame(frame: Frame) -> Frame:
    """Clip to [-1000, 3000] HU and turn so that the back is at the bottom and the left on the right."""
    check_axial(frame.col_step, frame.row_step)
    if not np.isfinite(frame.origin).all():
        raise Unusable("invalid geometry: the position is not a number")
    _check_hu(frame.hu)
    hu = np.clip(frame.hu, HU_MIN, HU_MAX).astype(np.float32, copy=False)
    if hu.min() == hu.max():
        raise Unusable("blank: every pixel has the same value")
    return _upright(replace(frame, hu=hu))


def _check_hu(hu: np.ndarray) -> None:
    if not np.isfinite(hu).all():
        raise Unusable("values are not HU: some are NaN or infinite")
    # A narrow field of view may hold only tissue inside its padding, and that must then be near 0.
    inside = hu >= AIR_HU[0]
    if _share(hu, AIR_HU) < MIN_AIR_SHARE and (
        inside.all() or _share(hu, SHIFTED_TISSUE) > 0.05 * inside.mean()
    ):
        raise Unusable(
            f"values are not HU: they run from {hu.min():g} to {hu.max():g} with no air near -1000"
        )
    if fault := intercept_fault(hu):
        raise Unusable(fault)


def intercept_fault(hu: np.ndarray) -> str:
    """The reason to skip a slice whose values are 1024 too high or too low. Empty for any other."""
    if _tissue_is_raised(hu):
        return "values are not HU: soft tissue lies near +1000, as if the rescale intercept was lost"
    if _tissue_is_lowered(hu):
        return "values are not HU: soft tissue lies near -1000, as if the rescale intercept was applied twice"
    return ""


def _tissue_is_raised(hu: np.ndarray) -> bool:
    """Air near -1000 does not rule this out: resampling blurs padding into it, or fills corners with it."""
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
    """Air and lung then lie where only padding should, but unlike padding they are noisy."""
    noisy = (hu[:, 1:] < PADDING_BELOW_HU) & (hu[:, 1:] != hu[:, :-1])
    return bool(noisy.mean() > 0.1) and _share(hu, TISSUE_HU) < 0.1 * _share(hu, AIR_HU)


def _within(hu: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return (hu >= limits[0]) & (hu <= limits[1])


def _share(hu: np.ndarray, limits: tuple[float, float]) -> float:
    return np.count_nonzero(_within(hu, limits)) / hu.size


def _upright(frame: Frame) -> Frame:
    hu, origin, col_step, row_step = frame.hu, frame.origin, frame.col_step, frame.row_step
    if abs(col_step[1]) > abs(col_step[0]):
        hu, col_step, row_step = hu.T, row_step, col_step
    if col_step[0] < 0:
        hu, origin, col_step = hu[:, ::-1], origin + (hu.shape[1] - 1) * col_step, -col_step
    if row_step[1] < 0:
        hu, origin, row_step = hu[::-1], origin + (hu.shape[0] - 1) * row_step, -row_step
    return Frame(np.ascontiguousarray(hu), origin, col_step, row_step)
