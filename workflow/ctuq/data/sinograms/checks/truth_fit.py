"""Check a sinogram against its true image, which may be flipped, turned, scaled or of another slice.

In a parallel beam, views that run the other way, another first angle and a reversed detector are all flips
and turns of the image. Metal and noise fit no truth, so no such change helps them, and they pass.
"""

from functools import partial

import numpy as np
from scipy import ndimage

from ctuq.data.sinograms.checks.geometry import argmin
from ctuq.data.sinograms.checks.misfit import NOISE_DRAWS, beyond_noise
from ctuq.physics.measure import project
from ctuq.physics.noise_floor import bootstrap_noise
from ctuq.physics.scanner import Scanner

# A reference that misses its sinogram by more is of something else. Of the discs of HTC 2022, an own full
# scan misses by at most 0.7%, and another disc's by at least 3.7%.
WORST_MISFIT = 0.025
# A misfit below _GOOD needs no explanation. A change explains a misfit if it makes it FAR_BETTER times less.
_GOOD, FAR_BETTER = 0.004, 3
# Beam hardening acts like a small factor, so a factor is only blamed for a misfit above this.
_HARDENING = 0.01
# Of two changes that fit about equally well, the simpler counts.
_ABOUT_EQUAL = 1.2
# The share of rays that count. The worst are left out, since they may cross metal.
_RAYS_KEPT = 0.75
# A ray through air reads less than this share of the densest one.
_AIR = 0.02
_SIDES_PER_SIGMA = 32
_STEP_DEGREES, _TURNS_REFINED = 10, 4


class TruthFit:
    """Compares sinograms of `scanner` with projected truths. `scale_cure` is the advice on wrong units."""

    def __init__(self, scanner: Scanner, scale_cure: str = "") -> None:
        self._scanner, self._scale_cure = scanner, scale_cure

    def misfit(self, sinogram: np.ndarray, truth: np.ndarray) -> float:
        """Return the share by which the projection of `truth` misses `sinogram`, beyond its noise."""
        return self._beyond_noise(sinogram, self._unclipped(sinogram, truth))

    def fault(self, sinogram: np.ndarray, truth: np.ndarray, opposite: np.ndarray) -> str | None:
        """Return the reason to skip a pair whose truth would fit far better once changed. This is slow.

        `opposite` is the slice that would be the truth if their order were reversed.
        """
        truth = self._unclipped(sinogram, truth)
        if (misfit := self._beyond_noise(sinogram, truth)) <= _GOOD:
            return None
        flipped, degrees = self._best_turn(sinogram, truth)
        turn = f"{'flipped upside down and ' if flipped else ''}turned by {degrees:z.1f} degrees"
        images = {
            "left in place": truth,
            "in reverse order": opposite,
            turn: _turned(truth, flipped, degrees),
        }
        fits = [
            (*self._fit(sinogram, image, scaled), change)
            for change, image in images.items()
            for scaled in (False, True)
        ]
        about_least = _ABOUT_EQUAL * min(fits)[0] + _GOOD / 8
        _, factor, change = next(fit for fit in fits if fit[0] <= about_least)
        least = self._beyond_noise(sinogram, factor * images[change])
        if misfit <= max(least * FAR_BETTER, 0 if factor == 1 else _HARDENING):
            return None
        if factor != 1:
            change += f" and multiplied by {factor:.3g} ({self._scale_cure})"
        return (
            f"sinogram and truth disagree: the misfit of {misfit:.1%} would be {least:.1%} if truth were "
            f"{change}; check the sense and the start of the angles, the order of bins and slices, and the "
            "units, or leave truth out if the sinogram is right"
        )

    def _unclipped(self, sinogram: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Lower the pixels of `truth` that are at 0 until its air projects to what air reads, if that helps.

        The noise and streaks of a reconstruction cancel along a ray only while their negative half is there.
        """
        if (misfit := self._fit(sinogram, truth)[0]) <= _GOOD:
            return truth
        clipped = (truth == 0).astype(np.float32)
        measured, expected, lengths = self._smoothed(sinogram), *map(self._projected, (truth, clipped))
        air = sinogram.any(1, keepdims=True) & (lengths > 1) & (np.abs(measured) < _AIR * measured.max())
        depth = np.median((expected - measured)[air] / lengths[air]) if air.any() else 0
        restored = truth - max(depth, 0) * clipped
        return restored if self._fit(sinogram, restored)[0] * _ABOUT_EQUAL < misfit else truth

    def _best_turn(self, sinogram: np.ndarray, truth: np.ndarray) -> tuple[bool, float]:
        """Return the arguments of `_turned` with which `truth` fits best, at any scale."""

        def misfit(flipped: bool, degrees: float) -> float:
            return self._fit(sinogram, _turned(truth, flipped, degrees), scaled=True)[0]

        grid = [(flipped, start) for flipped in (False, True) for start in range(-180, 180, _STEP_DEGREES)]
        starts = sorted(grid, key=lambda turn: misfit(*turn))[:_TURNS_REFINED]
        refined = [
            (flipped, argmin(partial(misfit, flipped), (start - _STEP_DEGREES, start + _STEP_DEGREES), 0.1))
            for flipped, start in starts
        ]
        return min([starts[0], *refined], key=lambda turn: misfit(*turn))

    def _fit(self, sinogram: np.ndarray, truth: np.ndarray, scaled: bool = False) -> tuple[float, float]:
        """Return the misfit of factor × `truth`, and the factor, which is fitted if `scaled` and else 1."""
        measured, expected = self._smoothed(sinogram), self._projected(truth)
        counted = _through_object(measured) & (expected > 0)
        factor = float(np.median(measured[counted] / expected[counted])) if scaled and counted.any() else 1.0
        return _misfit(measured, factor * expected), factor

    def _beyond_noise(self, sinogram: np.ndarray, truth: np.ndarray) -> float:
        rays = project(self._scanner, truth) * sinogram.any(1, keepdims=True)
        expected, draws = self._smoothed(rays), self._smoothed(bootstrap_noise(sinogram - rays, NOISE_DRAWS))
        of_noise = np.array([_misfit(expected + noise, expected) for noise in draws])
        return beyond_noise(_misfit(self._smoothed(sinogram), expected), of_noise)

    def _projected(self, image: np.ndarray) -> np.ndarray:
        return self._smoothed(project(self._scanner, image))

    def _smoothed(self, rays: np.ndarray) -> np.ndarray:
        """Take out most of the noise, and the detail in which two projectors differ."""
        return ndimage.gaussian_filter1d(rays.astype(np.float64), self._scanner.size / _SIDES_PER_SIGMA)


def _through_object(smoothed: np.ndarray) -> np.ndarray:
    return np.abs(smoothed) >= np.abs(smoothed[smoothed.any(1)]).mean() / 2


def _misfit(measured: np.ndarray, expected: np.ndarray) -> float:
    """Return mean |measured − expected| / mean |measured| of the rays through the object, less the worst."""
    if not measured.any():
        return 0.0
    through = _through_object(measured)
    errors = np.sort(np.abs(measured - expected)[through])
    return float(errors[: int(_RAYS_KEPT * errors.size) + 1].mean() / np.abs(measured[through]).mean())


def _turned(image: np.ndarray, flipped: bool, degrees: float) -> np.ndarray:
    """Flip the image upside down if `flipped`, and then turn it anticlockwise."""
    upright = np.asarray(image[::-1] if flipped else image, np.float32)
    return ndimage.rotate(upright, degrees, reshape=False, order=1, mode="grid-constant")
