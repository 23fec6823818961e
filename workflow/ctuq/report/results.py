"""The small part of a study that figures and the report are made from: study.json, tables/ and summary/."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.evaluation.predictions import ENSEMBLE
from ctuq.io.storage import read_json
from ctuq.io.tables import read_table, select
from ctuq.report.figures.catalogue import figure_names
from ctuq.study.stored import StoredStudy


class Results:
    """Reads each file when it is first asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stored = StoredStudy.read(folder)
        self.study = self.stored.description
        self.settings: dict[str, Any] = self.stored.settings.model_dump(mode="json")
        self._frames: dict[str, pd.DataFrame] = {}

    def table(self, name: str) -> pd.DataFrame:
        return self._frame(f"tables/{name}.csv")

    def summary(self, name: str) -> pd.DataFrame:
        return self._frame(f"summary/{name}.csv")

    @cached_property
    def facts(self) -> dict[str, Any]:
        """`splits`, `left_out`, `reviews`, `devices`, and the rules' `needs` and `jobs`."""
        return read_json(self.folder / "summary" / "facts.json")

    @cached_property
    def examples(self) -> dict[str, np.ndarray]:
        with np.load(self.folder / "summary" / "examples.npz") as arrays:
            return dict(arrays)

    @property
    def methods(self) -> list[str]:
        return list(self.table("ssim")["method"].unique())

    @property
    def samplers(self) -> list[str]:
        return list(select(self.table("ssim"), member=ENSEMBLE)["method"])

    @property
    def answers(self) -> pd.DataFrame:
        """The rows of tables/ssim for each method as a whole, by method."""
        ssim = self.table("ssim")
        return ssim[ssim["member"].isin(["", ENSEMBLE])].set_index("method")

    @property
    def procedures(self) -> list[str]:
        return list(dict.fromkeys(self.table("rcps").get("procedure", [])))

    @property
    def shifts(self) -> list[str]:
        return list(dict.fromkeys(self.table("shift").get("shift", [])))

    @property
    def thresholds(self) -> dict[str, float | None]:
        return {method: review["threshold"] for method, review in self.facts["reviews"].items()}

    @property
    def denoising(self) -> bool:
        return self.settings["scan"]["kind"] == "denoising"

    @property
    def phantoms(self) -> bool:
        return self.stored.calibrated_on_phantoms

    @property
    def rules(self) -> tuple[dict[str, list[str]], dict[str, int]]:
        """The rules that each rule reads from, and its number of jobs, up to the report."""
        needs = self.facts["needs"] | {
            "draw": ["summarise", "tabulate"],
            "report": ["draw", "summarise", "tabulate"],
        }
        return needs, self.facts["jobs"] | {"draw": len(self.figures), "report": 1}

    @property
    def figures(self) -> list[str]:
        return figure_names(
            samplers=self.samplers,
            trained=len(self.methods) > 1,
            shifts=self.shifts,
            procedures=self.procedures,
        )

    def _frame(self, path: str) -> pd.DataFrame:
        if path not in self._frames:
            self._frames[path] = read_table(self.folder / path)
        return self._frames[path]
