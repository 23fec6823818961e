"""What the claims about one sampler are judged on, and how a 95% interval over patients becomes a verdict."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ctuq.evaluation.quality.differences import column_replicates
from ctuq.io.tables import ENSEMBLE, rounded, select
from ctuq.uq.jackknife import ROUNDING, Estimate, effective_patients

HOLDS, FAILS, UNKNOWN = VERDICTS = ("holds", "does not hold", "cannot tell")


@dataclass(frozen=True)
class Evidence:
    """`tables` holds all methods' `slices`, `differences`, `maps`, `rcps`, `losses`, `shift`, `shift_scores`.

    `procedure` is the one that is judged if the slides' own, `additive`, was not run.
    `papers_methods` are those of the study's methods that the paper has too.
    """

    method: str
    tables: Mapping[str, pd.DataFrame]
    epsilon: float
    procedure: str
    papers_methods: Sequence[str]

    def rows(self, table: str, **values: object) -> pd.DataFrame:
        return select(self.tables.get(table, pd.DataFrame()), method=self.method, **values)

    @cached_property
    def members(self) -> list[str]:
        return [member for member in self.rows("slices")["member"].unique() if member != ENSEMBLE]

    @cached_property
    def patients(self) -> list[str]:
        """The patient of each test slice."""
        return self.rows("slices", member=ENSEMBLE)["patient"].tolist()

    @cached_property
    def effective(self) -> float:
        return effective_patients(self.patients)

    def by_member(self, column: str, members: Sequence[str]) -> np.ndarray:
        """Return the replicates of each member's mean of a column of `slices`: (1 + patients, members)."""
        return np.stack([column_replicates(self.rows("slices", member=name), column) for name in members], 1)


def in_words(estimate: Estimate) -> str:
    ends = f"{rounded(estimate.low)} to {rounded(estimate.high)}"
    return f"{rounded(estimate.value)} ({'no interval' if math.isnan(estimate.low) else ends})"


def above(estimate: Estimate, level: float = 0.0) -> str:
    """Judge whether the quantity exceeds `level`: the whole interval must lie on one side."""
    low, high = (_excess(end, level) for end in (estimate.low, estimate.high))
    return HOLDS if low > 0 else FAILS if high <= 0 else UNKNOWN


def at_least(estimate: Estimate, level: float = 0.0) -> str:
    low, high = (_excess(end, level) for end in (estimate.low, estimate.high))
    return HOLDS if low >= 0 else FAILS if high < 0 else UNKNOWN


def at_most(estimate: Estimate, level: float = 0.0) -> str:
    return at_least(estimate.negated(), -level)


def every(verdicts: Iterable[str]) -> str:
    """A claim about several things fails with any of them, and holds only if there are some and all do."""
    found = set(verdicts)
    return FAILS if FAILS in found else HOLDS if found == {HOLDS} else UNKNOWN


def _excess(end: float, level: float) -> float:
    """Return `end` minus `level`, or exactly 0 if they differ only by rounding."""
    return 0.0 if math.isclose(end, level, rel_tol=ROUNDING, abs_tol=ROUNDING**2) else end - level
