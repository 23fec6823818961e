"""What a file's sinograms are read for: a study's grid, scale and scanner, and one of its methods."""

from functools import lru_cache

from ctuq.apply.plausibility import Plausibility
from ctuq.datasets.measured_geometry import Setup
from ctuq.physics.beam import Beam
from ctuq.physics.scanner import Scanner


class Target:
    """`own` is the study's scanner. With `direct`, the method is the FBP, which suits any object."""

    def __init__(self, own: Scanner, setup: Setup, direct: bool = False) -> None:
        self.own, self.setup, self.direct = own, setup, direct
        # The files of a folder mostly share their rays, and the matrices of many would fill the memory.
        self.scanner = lru_cache(maxsize=1)(self._scanner)
        self.plausibility = lru_cache(maxsize=1)(lambda beam: Plausibility(self.scanner(beam), setup.domain))

    def _scanner(self, beam: Beam | None) -> Scanner:
        """Of `beam` with the study's noise, or for None the study's own."""
        return self.own if beam is None else Scanner.of(beam, self.own.noise, self.own.device)
