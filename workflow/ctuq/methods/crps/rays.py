"""The measurement as the stages use it: what they move toward, and the FBP that they are shown."""

from torch import Tensor

from ctuq.methods.sampler import Measurement
from ctuq.physics.consistency import gaussian_update
from ctuq.physics.outliers import excess_rays, excess_variance, outlier_variance


class Rays:
    """With `robust`, what lies above the range is taken out, and rays that stay unexplained count less."""

    def __init__(self, measurement: Measurement, robust: bool) -> None:
        self.measurement, self._doubt = measurement, None
        if robust:
            scanner, sinogram, fbp = measurement.scanner, measurement.sinogram, measurement.fbp
            self._measured = scanner.measured_views(sinogram)[..., None]
            excess = excess_rays(scanner, fbp[:, 0]) * self._measured
            self.measurement = Measurement(sinogram - excess, fbp - scanner.fbp(excess)[:, None], scanner)
            self._doubt = excess_variance(excess)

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
