"""Errors of a real scanner that are not independent from ray to ray, and so do not average out.

They are Gaussian, in proportion to the sinogram. The sizes were chosen on the training discs of HTC 2022,
from the gap between their linearised readings and the projections of their masks.
"""

import torch
from torch import Tensor

from ctuq.physics.geometry import Geometry

# Standard deviations: as shares of the reading or of the largest one, and for the centre in bins.
_SCATTER, _GAIN, _HARDENING, _OFFSET, _CENTRE_BINS = 0.012, 0.012, 0.025, 0.002, 0.1
# How far scatter stays alike: in degrees, and as a share of the detector.
_SCATTER_DEGREES, _SCATTER_SHARE = 20.0, 0.085


class SystematicErrors:
    """Models the errors of `sinograms` (n, views, bins) of the distinct views of `geometry`, times `size`."""

    def __init__(self, geometry: Geometry, sinograms: Tensor, size: float = 1.0) -> None:
        readings = sinograms.clamp_min(0)
        top = readings.amax((1, 2), keepdim=True).clamp_min(1e-6)
        patterns = [
            _GAIN * readings,
            _HARDENING * readings * (readings / top - 0.7),
            _OFFSET * top * (sinograms != 0).any(-1, keepdim=True).expand_as(readings),
            _CENTRE_BINS * torch.gradient(readings, dim=-1)[0],
        ]
        self._patterns, self._scatter = size * torch.stack(patterns, dim=1), size * _SCATTER * readings
        angles = sinograms.new_tensor(geometry.angles_degrees[: sinograms.shape[1]])
        bins = torch.arange(geometry.bins).to(sinograms) / geometry.bins
        self._views = _smoothing(((angles[:, None] - angles + 180) % 360 - 180) / _SCATTER_DEGREES)
        self._bins = _smoothing((bins[:, None] - bins) / _SCATTER_SHARE)

    def draw(self) -> Tensor:
        """Draw errors of the sinograms' shape from torch's global generator."""
        amounts = torch.randn_like(self._patterns[:, :, :1, :1])
        return self._mixed(amounts, torch.randn_like(self._scatter))

    def covariance(self, rays: Tensor) -> Tensor:
        """Multiply (n, views, bins) `rays` by the covariance of `draw`."""
        amounts = (self._patterns * rays[:, None]).sum((2, 3), keepdim=True)
        return self._mixed(amounts, self._views.T @ (self._scatter * rays) @ self._bins)

    def _mixed(self, amounts: Tensor, field: Tensor) -> Tensor:
        return (amounts * self._patterns).sum(1) + self._scatter * (self._views @ field @ self._bins.T)


def _smoothing(distances: Tensor) -> Tensor:
    """Return the matrix that makes white noise a field of variance 1 and correlation about exp(−d²/2)."""
    weights = torch.exp(-distances.square()).where(distances.abs() < 4, 0)
    return weights / weights.norm(dim=1, keepdim=True)
