"""The small part of a study that figures and the report are made from: study.json, tables/ and summary/."""

from dataclasses import fields
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.domains.choice import domain_of
from ctuq.domains.domain import Domain
from ctuq.io.storage import read_json
from ctuq.io.tables import read_table, rounded, select, whole_methods
from ctuq.methods.registry import FBP, MethodSpec
from ctuq.models.calibration.guarantee import Guarantee
from ctuq.report.figures.catalogue import figure_names
from ctuq.study.migrations import migrate_table
from ctuq.study.result_files import FACTS, SUMMARY, summary_file, table_file
from ctuq.study.stored import StoredStudy


class Results:
    """Reads each file when it is first asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read = cache(lambda file: migrate_table(file, read_table(folder / file)))

    @classmethod
    def of_samples(cls, folder: Path, method: str, procedure: str, domain: Domain) -> "Results":
        """Of a user's own samples, whose folder has tables/ and summary/ but no study.json."""
        results = cls(folder)
        results.settings = {"rcps": {"procedure": procedure}, "scan": {"kind": "ct"}}
        results.specs, results.domain = {method: MethodSpec(method, "a user's samples")}, domain
        return results

    @cached_property
    def stored(self) -> StoredStudy:
        return StoredStudy.read(self.folder)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.stored.settings.model_dump(mode="json")

    @cached_property
    def specs(self) -> dict[str, MethodSpec]:
        return self.stored.settings.specs

    @cached_property
    def domain(self) -> Domain:
        return domain_of(self.settings)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """`splits`, `left_out`, `reviews`, `devices`, and the workflow graph's `needs` and `jobs`."""
        return read_json(self.folder / FACTS)

    @cached_property
    def examples(self) -> dict[str, np.ndarray]:
        """The arrays of `evaluation.examples.collect_examples`."""
        with np.load(self.folder / SUMMARY["examples"]) as arrays:
            return dict(arrays)

    def table(self, name: str, /, **values: Any) -> pd.DataFrame:
        """The rows of a file in tables/ that have these `values`. `summary` does the same for summary/."""
        return select(self._read(table_file(name)), **values)

    def summary(self, name: str, /, **values: Any) -> pd.DataFrame:
        return select(self._read(summary_file(name)), **values)

    def title(self, method: str) -> str:
        """Without a scanner, the first estimate is the noisy image itself."""
        return "Noisy input" if self.denoising and method == FBP else self.specs[method].title

    def amount(self, value: float) -> str:
        """A value in the domain's unit, with that unit, to about a thousandth of the domain's range."""
        return f"{value:.{self.domain.decimals}f} {self.domain.unit}"

    def rounded(self, value: Any, column: str = "") -> str:
        """A value of the code's `column`, with the decimal places that suit the domain's unit."""
        return rounded(value, self.domain.vocabulary.column(column))

    def prose(self, text: str) -> str:
        """`text`, which speaks of patients, the body and tissues, in the domain's own nouns."""
        return self.domain.vocabulary.prose(text)

    @property
    def answers(self) -> pd.DataFrame:
        """The rows of tables/ssim for each method as a whole, by method."""
        return whole_methods(self.table("ssim")).set_index("method")

    @property
    def delivered(self) -> pd.DataFrame:
        """The rows of `guaranteed` for the samplers."""
        return self.guaranteed[self.guaranteed["method"].isin(self.samplers)]

    @property
    def rcps(self) -> dict[str, Any]:
        """The settings of that name, with the bound that the delivered intervals took inside nodules."""
        return self.settings["rcps"] | next(
            iter(self.delivered.filter(["lesion_bound"]).to_dict("records")), {}
        )

    def promise(self, **changes: Any) -> str:
        """State the guarantee of the delivered intervals, or of those with these `changes` to `rcps`."""
        levels = self.rcps | changes
        guarantee = Guarantee(
            **{one.name: levels[one.name] for one in fields(Guarantee) if one.name in levels}
        )
        return guarantee.describe(self.domain, [self.settings["data"]["size"]] * 2)

    @property
    def guaranteed(self) -> pd.DataFrame:
        """The rows of tables/rcps for the intervals that the study delivers."""
        if (rows := self.table("rcps", chosen=True)).empty:
            return rows
        chosen = self.settings["rcps"]["procedure"]
        own = [self.specs[method].procedure(chosen) for method in rows["method"]]
        return rows[rows["procedure"] == own]

    @property
    def transferred(self) -> pd.DataFrame:
        """The rows of tables/htc_risk for the delivered procedure."""
        return self.table("htc_risk", procedure=self.settings["rcps"]["procedure"])

    @property
    def methods(self) -> list[str]:
        return list(self.answers.index)

    @property
    def samplers(self) -> list[str]:
        return [method for method in self.methods if self.specs[method].samples]

    @property
    def procedures(self) -> list[str]:
        return list(dict.fromkeys(self.table("rcps").get("procedure", [])))

    @property
    def shifts(self) -> list[str]:
        return list(dict.fromkeys(self.table("shift").get("shift", [])))

    @property
    def denoising(self) -> bool:
        return self.settings["scan"]["kind"] == "denoising"

    @property
    def measured(self) -> bool:
        """Whether the results are on the challenge's measured discs, which both calibrate and test."""
        return self.settings.get("data", {}).get("source") == "htc"

    @property
    def has_nodules(self) -> bool:
        return self.stored.settings.has_nodules

    @property
    def has_leaderboard(self) -> bool:
        return self.stored.settings.has_leaderboard

    @property
    def jobs(self) -> dict[str, int]:
        """The number of jobs of each step, with those that come after the facts were written."""
        return (
            self.facts["jobs"]
            | {"draw": len(self.figures), "report": 1}
            | ({"typeset": 1} if self.has_leaderboard else {})
        )

    @property
    def figures(self) -> list[str]:
        trained = any(spec.trains for spec in self.specs.values())
        return figure_names(
            samplers=self.samplers,
            trained=trained,
            shifts=self.shifts,
            procedures=self.procedures,
            measured=self.measured,
            nodules=self.has_nodules,
        )
