"""The measurement as the stages use it: what they move toward, and the FBP that they are shown."""

import copy

from torch import Tensor

from ctuq.methods.sampler import Measurement
from ctuq.physics.consistency import gaussian_update
from ctuq.physics.outliers import excess_variance, find_excess, outlier_variance

# The FBP keeps the excess, enlarged and without its streaks. No training slice looks like that, so members
# differ there and the slice is flagged. Without it they would agree on an implant that they never learned.
_EXCESS_SHOWN = 2.0


class Rays:
    """With `robust`, what lies above the range is taken out, and rays that stay unexplained count less."""

    def __init__(self, measurement: Measurement, robust: bool) -> None:
        self.measurement, self._doubt = measurement, None
        if robust:
            scanner, sinogram, fbp = measurement.scanner, measurement.sinogram, measurement.fbp
            self._measured = scanner.measured_views(sinogram)[..., None]
            excess = find_excess(scanner, fbp[:, 0])
            rays = scanner.project(excess) * self._measured
            shown = fbp + (_EXCESS_SHOWN * excess - scanner.fbp(rays))[:, None]
            self.measurement, self._doubt = (
                Measurement(sinogram - rays, shown, scanner),
                excess_variance(rays),
            )

    def repeated(self, count: int) -> "Rays":
        """The batch `count` times over."""
        twin, own = copy.copy(self), self.measurement
        twin.measurement = Measurement(
            own.sinogram.repeat(count, 1, 1), own.fbp.repeat(count, 1, 1, 1), own.scanner
        )
        if self._doubt is not None:
            twin._measured, twin._doubt = self._measured.repeat(count, 1, 1), self._doubt.repeat(count, 1, 1)
        return twin

    def doubts(self, estimate: Tensor, variance: Tensor) -> tuple[Tensor | float, Tensor | None]:
        """Beside an (n, 1, H, W) `estimate`: each ray's further variance, and what is not believed of it."""
        scanner, sinogram = self.measurement.scanner, self.measurement.sinogram
        if self._doubt is None:
            return 0.0, None
        residual = (sinogram - scanner.project(estimate[:, 0])) * self._measured
        expected = scanner.project(variance[:, 0]) + scanner.noise.variance(sinogram) + 1e-12
        doubt = self._doubt + outlier_variance(residual, expected + self._doubt)
        return doubt, residual * doubt / (doubt + expected) if doubt.any() else None

    def fbp_without(self, rays: Tensor | None) -> Tensor:
        fbp = self.measurement.fbp
        return fbp if rays is None else fbp - self.measurement.scanner.fbp(rays)[:, None]

    def move(self, estimate: Tensor, variance: Tensor, doubt: Tensor | float, iterations: int) -> Tensor:
        """The `estimate` moved toward the sinogram, whose rays have the further variance `doubt`."""
        scanner, sinogram = self.measurement.scanner, self.measurement.sinogram
        moved = gaussian_update(scanner, sinogram, estimate[:, 0], variance[:, 0], iterations, doubt=doubt)
        return moved[:, None].clamp(0, 1)
