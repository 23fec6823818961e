"""Whether a sinogram was measured in another convention than its truth: flipped, turned or scaled.

In a parallel beam, views that run the other way, another first angle and a reversed detector are all flips
and turns of the image. Metal and noise fit no truth, so none of these helps them, and they pass.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.optimize only once it is used
from scipy import ndimage

from ctuq.io.arrays import Stack
from ctuq.physics.measure import project
from ctuq.physics.scanner import Scanner

# A reference that misses its sinogram by more is of something else. Of the discs of HTC 2022, an own full
# scan misses by at most 0.7%, and another disc's by at least 3.7%.
WORST_MISFIT = 0.025
# A misfit below _GOOD needs no explanation. A change explains a misfit if it makes it _FAR_BETTER times less.
_GOOD, _FAR_BETTER = 0.004, 3
# Beam hardening acts like a small factor, so a factor is only blamed for a misfit above this.
_HARDENING = 0.01
# Of two changes that fit about equally well, the simpler is named.
_ABOUT_EQUAL = 1.2
# The share of rays that count. The worst are left out, since they may cross metal.
_RAYS_KEPT = 0.75
_SIDES_PER_SIGMA = 32
_STEP_DEGREES, _TURNS_REFINED = 10, 4

# By whether the truth is flipped upside down, and the anticlockwise turn that follows.
_NAMED = {
    (False, 0): "",
    (True, 0): "flipped upside down, as when the views run clockwise",
    (True, 180): "flipped left to right, as when the views run clockwise and the detector is reversed",
    (False, 180): "turned by 180 degrees, as when the detector is reversed",
    (True, -90): "transposed",
}


class _Fit(NamedTuple):
    """The misfit of the truth after `change`, in words, and after it is multiplied by `factor`."""

    misfit: float
    change: str
    factor: float


class TruthFit:
    """`expected_scale` describes the study's units, for the message about a factor."""

    def __init__(self, scanner: Scanner, expected_scale: str) -> None:
        self._scanner, self._expected_scale = scanner, expected_scale

    def misfits(
        self, sinograms: Iterable[np.ndarray], truths: Stack, frames: Collection[int]
    ) -> dict[int, float]:
        pairs = enumerate(zip(sinograms, truths.entries(), strict=True))
        return {frame: self._fit(*pair, factor=1).misfit for frame, pair in pairs if frame in frames}

    def better(
        self, sinograms: Callable[[], Iterable[np.ndarray]], truths: Stack, misfits: Mapping[int, float]
    ) -> str | None:
        """The change by which the truth of a slice with these `misfits` would fit far better, or None."""
        poor = sorted((frame for frame in misfits if misfits[frame] > _GOOD), key=misfits.__getitem__)
        # The search is slow, and the slices of a file share their conventions.
        for frame in dict.fromkeys([poor[len(poor) // 2], poor[-1], poor[0]] if poor else []):
            sinogram, truth = _entry(sinograms(), frame), _entry(truths.entries(), frame)
            opposite = _entry(truths.entries(), truths.count - 1 - frame)
            best = self._simplest_fit(sinogram, truth, opposite)
            if misfits[frame] > max(best.misfit * _FAR_BETTER, 0 if best.factor == 1 else _HARDENING):
                scaled = f"multiplied by {best.factor:.3g}, as when the units differ ({self._expected_scale})"
                changes = " and ".join(filter(None, [best.change, scaled * (best.factor != 1)]))
                return (
                    f"truth would fit far better if it were {changes}; in slice {frame} the misfit would "
                    f"fall from {misfits[frame]:.1%} to {best.misfit:.1%}"
                )
        return None

    def _simplest_fit(self, sinogram: np.ndarray, truth: np.ndarray, opposite: np.ndarray) -> _Fit:
        """`opposite` is the slice that would be the truth if their order were reversed."""

        def misfit(degrees: float, flipped: bool) -> float:
            return self._fit(sinogram, _moved(truth, flipped, degrees)).misfit

        grid = [(degrees, flipped) for flipped in (False, True) for degrees in range(0, 360, _STEP_DEGREES)]
        moves: list[tuple[bool, float]] = [*_NAMED, (False, 90), (False, -90), (True, 90)]
        refined = []
        for start, flipped in sorted(grid, key=lambda move: misfit(*move))[:_TURNS_REFINED]:
            bounds = start - _STEP_DEGREES, start + _STEP_DEGREES
            found = scipy.optimize.minimize_scalar(
                misfit, bounds=bounds, args=(flipped,), options={"xatol": 0.1}
            )
            refined += [(flipped, (round(found.x, digits) + 180) % 360 - 180) for digits in (0, 1)]
        images = [(_in_words(*move), _moved(truth, *move)) for move in moves + sorted(refined, key=_digits)]
        images.insert(1, ("in the reverse order of slices", opposite))
        fits = [self._fit(sinogram, image, factor, words) for words, image in images for factor in (1, None)]
        least = min(fit.misfit for fit in fits)
        return next(fit for fit in fits if fit.misfit <= _ABOUT_EQUAL * least + _GOOD / 8)

    def _fit(
        self, sinogram: np.ndarray, truth: np.ndarray, factor: float | None = None, change: str = ""
    ) -> _Fit:
        """The misfit is Σ|y − factor × Ax| / Σ|y| over rays through the object. None finds the factor."""
        sigma = self._scanner.geometry.size / _SIDES_PER_SIGMA  # smoothing takes out most of the noise
        measured, expected = (
            ndimage.gaussian_filter1d(rays.astype(np.float64), sigma)
            for rays in (sinogram, project(self._scanner, truth))
        )
        through = np.abs(measured) >= np.abs(measured[sinogram.any(1)]).mean() / 2
        measured, expected = measured[through], expected[through]
        if factor is None:
            ratios = measured[expected > 0] / expected[expected > 0]
            factor = float(np.median(ratios)) if ratios.size else 1.0
        errors = np.sort(np.abs(measured - factor * expected))[: int(_RAYS_KEPT * measured.size) + 1]
        return _Fit(float(errors.mean() / np.abs(measured).mean()), change, factor)


def _entry(arrays: Iterable[np.ndarray], index: int) -> np.ndarray:
    return next(islice(arrays, index, None))


def _moved(image: np.ndarray, flipped: bool, degrees: float) -> np.ndarray:
    upright = np.asarray(image[::-1] if flipped else image, np.float32)
    return ndimage.rotate(upright, degrees, reshape=False, order=1, mode="grid-constant")


def _digits(move: tuple[bool, float]) -> tuple[bool, bool]:
    return move[1] != round(move[1]), move[0]


def _in_words(flipped: bool, degrees: float) -> str:
    if (flipped, degrees) in _NAMED:
        return _NAMED[flipped, int(degrees)]
    turn = f"turned by {abs(degrees):g} degrees {'anticlockwise' if degrees > 0 else 'clockwise'}"
    if flipped:
        return (
            f"flipped upside down and then {turn}, as when the views run clockwise from {degrees:g} degrees"
        )
    return f"{turn}, as when the first view is at {-degrees:g} degrees"
