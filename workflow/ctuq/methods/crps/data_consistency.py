"""The data-consistency step between the stages, which can reject outliers such as rays through metal."""

import copy

from torch import Tensor

from ctuq.methods.sampler import Measurement
from ctuq.physics.consistency import data_consistency_step
from ctuq.physics.outliers import excess_variance, find_excess, student_t_variance

# The FBP keeps the excess, enlarged and without its streaks. No training slice looks like that, so members
# differ there and the slice is flagged. Without it they would agree on an implant that they never learned.
_EXCESS_SHOWN = 2.0


class DataConsistency:
    """Holds a batch's `measurement` as the stages use it. Images are (n, 1, H, W).

    With `robust`, the excess over the [0, 1] scale is taken out of the sinogram, and outliers count less.
    """

    def __init__(self, measurement: Measurement, robust: bool) -> None:
        self.measurement, self._excess_variance = measurement, None
        if robust:
            scanner, sinogram, fbp = measurement.scanner, measurement.sinogram, measurement.fbp
            self._measured = scanner.operator.measured_views(sinogram)[..., None]
            excess = find_excess(scanner, fbp[:, 0])
            rays = scanner.project(excess) * self._measured
            shown = fbp + (_EXCESS_SHOWN * excess - scanner.fbp(rays))[:, None]
            self.measurement = Measurement(sinogram - rays, shown, scanner)
            self._excess_variance = excess_variance(rays)

    def repeated(self, count: int) -> "DataConsistency":
        """Return the same for `count` copies of the batch, one after another."""
        twin, own = copy.copy(self), self.measurement
        twin.measurement = Measurement(
            own.sinogram.repeat(count, 1, 1), own.fbp.repeat(count, 1, 1, 1), own.scanner
        )
        if self._excess_variance is not None:
            twin._measured = self._measured.repeat(count, 1, 1)
            twin._excess_variance = self._excess_variance.repeat(count, 1, 1)
        return twin

    def find_outliers(self, estimate: Tensor, variance: Tensor) -> tuple[Tensor | float, Tensor | None]:
        """Return each ray's outlier variance, and its rejected residual, which is None without outliers.

        The rejected residual is the share of y − Ax that the outlier variance accounts for.
        """
        scanner, sinogram = self.measurement.scanner, self.measurement.sinogram
        if (of_excess := self._excess_variance) is None:
            return 0.0, None
        residual = (sinogram - scanner.project(estimate[:, 0])) * self._measured
        expected = scanner.project(variance[:, 0]) + scanner.noise.variance(sinogram) + 1e-12
        outlier_variance = of_excess + student_t_variance(residual, expected + of_excess)
        if not outlier_variance.any():
            return outlier_variance, None
        return outlier_variance, residual * outlier_variance / (outlier_variance + expected)

    def fbp_without(self, rejected_residual: Tensor | None) -> Tensor:
        """Return the FBP of the sinogram less its `rejected_residual`."""
        fbp, scanner = self.measurement.fbp, self.measurement.scanner
        return fbp if rejected_residual is None else fbp - scanner.fbp(rejected_residual)[:, None]

    def step(
        self, estimate: Tensor, variance: Tensor, outlier_variance: Tensor | float, iterations: int
    ) -> Tensor:
        """Return `estimate` after a data-consistency step, clipped to [0, 1]."""
        scanner, sinogram = self.measurement.scanner, self.measurement.sinogram
        updated = data_consistency_step(
            scanner, sinogram, estimate[:, 0], variance[:, 0], iterations, outlier_variance=outlier_variance
        )
        return updated[:, None].clamp(0, 1)
