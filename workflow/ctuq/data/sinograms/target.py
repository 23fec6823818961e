"""What a file's sinograms are read for: a study's grid, scale and scanner, and one of its methods."""

from functools import cached_property, lru_cache

import numpy as np

from ctuq.data.sinograms.checks.density import Plausibility
from ctuq.data.sinograms.field import Setup
from ctuq.data.sinograms.records import view_order
from ctuq.physics.angles import middle_views
from ctuq.physics.beam import Beam
from ctuq.physics.scanner import Scanner


class Target:
    """`own` is the study's scanner. With `direct`, the method is the FBP, which suits any object."""

    def __init__(self, own: Scanner, setup: Setup, direct: bool = False) -> None:
        self.own, self.setup, self.direct = own, setup, direct
        # The files of a folder mostly share their rays, and the matrices of many would fill the memory.
        self.scanner = lru_cache(maxsize=1)(self._scanner)
        self.plausibility = lru_cache(maxsize=1)(lambda beam: Plausibility(self.scanner(beam), setup.domain))

    @cached_property
    def _simulated_views(self) -> list[np.ndarray]:
        """The numbers of all the study's views, and of those of each arc that it simulates."""
        beam, arcs = self.own.geometry.beam, dict.fromkeys(self.own.simulation.arcs_degrees or ())
        return [np.arange(beam.views), *(np.flatnonzero(middle_views(beam.angles_degrees, a)) for a in arcs)]

    def simulates(self, measured: np.ndarray) -> bool:
        """Return whether the study simulates scans with just the `measured` ones of its views."""
        return any(np.array_equal(np.flatnonzero(measured), views) for views in self._simulated_views)

    def own_views(self, beam: Beam) -> np.ndarray | None:
        """Return which of the study's views each one of `beam` is, if the study simulates just these rays."""
        for views in self._simulated_views:
            if (order := view_order(beam, self.own.geometry.beam.with_views(views))) is not None:
                return views[order.argsort()]
        return None

    def _scanner(self, beam: Beam | None) -> Scanner:
        """Of `beam` with the study's noise, or for None the study's own."""
        return self.own if beam is None else Scanner.of(beam, self.own.noise, self.own.device)
