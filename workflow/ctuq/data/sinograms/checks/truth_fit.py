"""Whether a sinogram was measured in another convention than its truth: flipped, turned or scaled.

In a parallel beam, views that run the other way, another first angle and a reversed detector are all flips
and turns of the image. Metal and noise fit no truth, so none of these helps them, and they pass.
"""

from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.optimize only once it is used
from scipy import ndimage

from ctuq.data.sinograms.checks.misfit import NOISE_DRAWS, beyond_noise, noise_like
from ctuq.physics.measure import project
from ctuq.physics.scanner import Scanner

# A reference that misses its sinogram by more is of something else. Of the discs of HTC 2022, an own full
# scan misses by at most 0.7%, and another disc's by at least 3.7%.
WORST_MISFIT = 0.025
# A misfit below _GOOD needs no explanation. A change explains a misfit if it makes it FAR_BETTER times less.
_GOOD, FAR_BETTER = 0.004, 3
# Beam hardening acts like a small factor, so a factor is only blamed for a misfit above this.
_HARDENING = 0.01
# Of two changes that fit about equally well, the simpler is named.
_ABOUT_EQUAL = 1.2
# The share of rays that count. The worst are left out, since they may cross metal.
_RAYS_KEPT = 0.75
# A ray through air reads less than this share of the densest one.
_AIR = 0.02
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
    """The misfit of `truth`, which has had the `change` in words, once it is multiplied by `factor`."""

    misfit: float
    change: str
    factor: float
    truth: np.ndarray


class TruthFit:
    """`expected_scale` describes the study's units, for the message about a factor."""

    def __init__(self, scanner: Scanner, expected_scale: str) -> None:
        self._scanner, self._expected_scale = scanner, expected_scale

    def misfit(self, sinogram: np.ndarray, truth: np.ndarray) -> float:
        """Return the share by which the projection of `truth` misses `sinogram`, beyond its noise."""
        return self._beyond_noise(sinogram, self._closest(sinogram, truth))

    def better(self, sinogram: np.ndarray, truth: np.ndarray, opposite: np.ndarray, frame: int) -> str | None:
        """Return the change by which `truth` would fit far better, in words, or None. This takes seconds.

        `opposite` is the slice that would be the truth if their order were reversed.
        """
        given = self._closest(sinogram, truth)
        if (misfit := self._beyond_noise(sinogram, given)) <= _GOOD:
            return None
        best = self._simplest_fit(sinogram, given.truth, opposite)
        least = self._beyond_noise(sinogram, best)
        if misfit <= max(least * FAR_BETTER, 0 if best.factor == 1 else _HARDENING):
            return None
        scaled = f"multiplied by {best.factor:.3g}, as when the units differ ({self._expected_scale})"
        changes = " and ".join(filter(None, [best.change, "" if best.factor == 1 else scaled]))
        return (
            f"truth would fit far better if it were {changes}; in slice {frame} the misfit would fall from "
            f"{misfit:.1%} to {least:.1%}"
        )

    def _closest(self, sinogram: np.ndarray, truth: np.ndarray) -> _Fit:
        """Fit `truth` as it is or, if that is better, as it may have been before it was clipped at 0."""
        if (given := self._fit(sinogram, truth, 1)).misfit <= _GOOD:
            return given
        restored = self._fit(sinogram, self._unclipped(sinogram, truth), 1)
        return restored if restored.misfit * _ABOUT_EQUAL < given.misfit else given

    def _unclipped(self, sinogram: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Return `truth` with its pixels at 0 lowered, so far that its air projects to what air reads.

        The noise and streaks of a reconstruction cancel along a ray only while their negative half is there.
        """
        clipped = (truth == 0).astype(np.float32)
        measured, expected, lengths = map(
            self._smoothed, (sinogram, project(self._scanner, truth), project(self._scanner, clipped))
        )
        air = sinogram.any(1, keepdims=True) & (lengths > 1) & (np.abs(measured) < _AIR * measured.max())
        depth = np.median((expected - measured)[air] / lengths[air]) if air.any() else 0
        return truth - max(depth, 0) * clipped

    def _simplest_fit(self, sinogram: np.ndarray, truth: np.ndarray, opposite: np.ndarray) -> _Fit:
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
        measured, expected = self._smoothed(sinogram), self._smoothed(project(self._scanner, truth))
        if factor is None:
            counted = _through(measured) & (expected > 0)
            factor = float(np.median(measured[counted] / expected[counted])) if counted.any() else 1.0
        return _Fit(_misfit(measured, factor * expected), change, factor, truth)

    def _beyond_noise(self, sinogram: np.ndarray, fit: _Fit) -> float:
        rays = fit.factor * project(self._scanner, fit.truth) * sinogram.any(1, keepdims=True)
        expected, draws = self._smoothed(rays), self._smoothed(noise_like(sinogram - rays, NOISE_DRAWS))
        return beyond_noise(fit.misfit, np.array([_misfit(expected + noise, expected) for noise in draws]))

    def _smoothed(self, rays: np.ndarray) -> np.ndarray:
        """Take out most of the noise, and the detail in which two projectors differ."""
        return ndimage.gaussian_filter1d(rays.astype(np.float64), self._scanner.size / _SIDES_PER_SIGMA)


def _through(smoothed: np.ndarray) -> np.ndarray:
    """Return which rays pass through the object."""
    return np.abs(smoothed) >= np.abs(smoothed[smoothed.any(1)]).mean() / 2


def _misfit(measured: np.ndarray, expected: np.ndarray) -> float:
    if not measured.any():
        return 0.0
    through = _through(measured)
    errors = np.sort(np.abs(measured - expected)[through])
    return float(errors[: int(_RAYS_KEPT * errors.size) + 1].mean() / np.abs(measured[through]).mean())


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
