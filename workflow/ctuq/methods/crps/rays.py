"""The measurement as the stages use it: what they move toward, and the FBP that they are shown."""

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

    def move(self, estimate: Tensor, variance: Tensor, iterations: int) -> tuple[Tensor, Tensor]:
        """The (n, 1, H, W) `estimate` moved toward the sinogram, and the FBP of what is believed of it."""
        scanner, sinogram, fbp = self.measurement.scanner, self.measurement.sinogram, self.measurement.fbp
        doubt: Tensor | float = 0.0
        if self._doubt is not None:
            residual = (sinogram - scanner.project(estimate[:, 0])) * self._measured
            expected = scanner.project(variance[:, 0]) + scanner.noise.variance(sinogram) + 1e-12
            doubt = self._doubt + outlier_variance(residual, expected + self._doubt)
            fbp = fbp - scanner.fbp(residual * doubt / (doubt + expected))[:, None]
        moved = gaussian_update(scanner, sinogram, estimate[:, 0], variance[:, 0], iterations, doubt=doubt)
        return moved[:, None].clamp(0, 1), fbp
