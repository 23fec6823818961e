"""What the claims about one sampler are judged on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctuq.io.tables import ENSEMBLE, select
from ctuq.uq.jackknife import effective_patients, replicate_means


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

    @property
    def members(self) -> list[str]:
        return [member for member in self.rows("slices")["member"].unique() if member != ENSEMBLE]

    @property
    def patients(self) -> list[str]:
        """The owner of each test slice."""
        return self.rows("slices", member=ENSEMBLE)["patient"].tolist()

    @property
    def effective(self) -> float:
        return effective_patients(self.patients)

    def by_member(self, column: str, members: Sequence[str]) -> np.ndarray:
        """The replicates of each member's mean of a column of `slices`: (1 + patients, members)."""
        return np.stack([replicates(self.rows("slices", member=name), column) for name in members], 1)


def replicates(rows: pd.DataFrame, column: str) -> np.ndarray:
    """The column's mean on all patients, and then without each in turn."""
    return replicate_means(rows[column].to_numpy(float), rows["patient"])
