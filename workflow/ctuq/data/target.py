"""The grid, scale and scanner of a study, to which a user's input is converted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from ctuq.data.sinograms.records import view_order
from ctuq.domains.domain import Domain
from ctuq.physics.geometry import Geometry
from ctuq.physics.scan_settings import Scan
from ctuq.physics.scanner import Scanner
from ctuq.physics.scanner_file import make_scanner


@dataclass(frozen=True, eq=False)
class Target:
    """Scans are measured by `scanner`, with noise from `seed`. `scan` fills in what a sinogram's file omits.

    With `fbp_only`, the method is the FBP, which suits an object of any density.
    """

    scanner: Scanner
    domain: Domain
    scan: Scan
    seed: int = 0
    fbp_only: bool = False

    @classmethod
    def of(cls, scan: Scan, size: int, domain: Domain) -> "Target":
        """Make it from a study's settings alone."""
        return cls(make_scanner(scan.spec(size, domain.attenuation())), domain, scan)

    @property
    def size(self) -> int:
        return self.scanner.size

    @property
    def geometry(self) -> Geometry | None:
        return self.scanner.geometry

    @property
    def nominal_pixel_mm(self) -> float:
        """The pixel size of a slice that states none."""
        return self.scan.field_mm / self.size

    def describe(self) -> str:
        """Name the study's measurement, for a message."""
        return self.geometry.describe() if self.geometry else "noisy images"

    @cached_property
    def users_scanner(self) -> Scanner:
        """The scanner of a user's sinograms in the study's geometry, whose noise nobody has stated."""
        return replace(self.scanner, knows_noise=False)

    @cached_property
    def scanner_for(self) -> Callable[[Geometry], Scanner]:
        """Return the scanner of a user's sinograms in another geometry. Only the last is kept."""
        return lru_cache(maxsize=1)(self.users_scanner.with_geometry)

    def under(self, scan: Scan, size: int) -> "Target":
        """Return the target of another acquisition."""
        if (scan, size) == (self.scan, self.size):
            return self
        scanner = make_scanner(scan.spec(size, self.domain.attenuation()), self.scanner.device)
        return replace(self, scanner=scanner, scan=scan)

    def with_size(self, size: int) -> "Target":
        """Return the target for another grid, with the study's views and bins that are a pixel wide."""
        if size == self.size or not self.geometry:
            return self
        geometry = Geometry(size, 1.0, self.geometry.angles_degrees)
        return replace(self, scanner=self.scanner.with_geometry(geometry))

    def with_geometry(self, geometry: Geometry) -> "Target":
        """Return the target that simulates scans with `geometry`, and the study's noise."""
        views = self.own_views(geometry)
        if views is not None and np.array_equal(views, np.arange(self.scanner.shape[0])):
            return self
        scanner = replace(self.scanner.with_geometry(geometry), oversample=self.scanner.oversample)
        return replace(self, scanner=scanner)

    def simulates(self, measured: np.ndarray) -> bool:
        """Say whether the study simulates scans with just the `measured` ones of its views."""
        return any(np.array_equal(np.flatnonzero(measured), views) for views in self._view_sets)

    def own_views(self, geometry: Geometry) -> np.ndarray | None:
        """Return which of the study's views each of `geometry` is, if the study simulates just these rays."""
        for views in self._view_sets:
            if self.geometry and (order := view_order(geometry, self.geometry.with_views(views))) is not None:
                return views[order.argsort()]
        return None

    @property
    def _view_sets(self) -> list[np.ndarray]:
        return [np.arange(self.scanner.shape[0]), *self.scanner.simulated_views]
