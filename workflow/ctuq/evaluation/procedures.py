"""The procedures of risk control. Each stretches a pixel's interval by (λ of its group) × (its scale).

| procedure | groups                          | scale             |
| additive  | one                             | 1                 |
| scaled    | one                             | predictive spread |
| krcps     | quantiles of the spread         | predictive spread |
| tissue    | lung, soft tissue, bone, outside | predictive spread |
| entrywise | a grid of blocks                | predictive spread |

A rule is a JSON-able dict: `procedure`, `status`, `lambdas` (one a group), `limits`, and `edges` or `blocks`.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ctuq.domains.chest.regions import block_labels, tissue_labels
from ctuq.errors import InputError
from ctuq.evaluation.predictions import Record, std_map
from ctuq.stats.stretch import Limits, shortfall, stretch

PROCEDURES = ("additive", "scaled", "krcps", "tissue", "entrywise")
Rule = Mapping[str, Any]
RAW_QUANTILES = {"procedure": "additive", "status": "ok", "lambdas": [0.0], "limits": (0.0, 1.0)}

# A pixel without spread could never be stretched. This is 0.004 HU, far below any sensible eps.
_LEAST_SPREAD = 1e-6


class Prediction:
    """One slice's raw intervals, with what the rules derive from its record computed once."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.lower, self.upper = record["lower"].astype(np.float64), record["upper"].astype(np.float64)

    @cached_property
    def spread(self) -> np.ndarray:
        return np.maximum(std_map(self._record, "predictive"), _LEAST_SPREAD)

    @cached_property
    def tissues(self) -> np.ndarray:
        return tissue_labels(self._record["mean"])

    @cached_property
    def truth(self) -> np.ndarray:
        return self._record["truth"].astype(np.float64)

    def groups(self, rule: Rule) -> np.ndarray | int:
        """Each pixel's index into the rule's `lambdas`; a plain 0 if there is one λ."""
        match rule["procedure"]:
            case "krcps":
                return np.searchsorted(rule["edges"], self.spread)
            case "tissue":
                return self.tissues
            case "entrywise":
                return block_labels(self.lower.shape, rule["blocks"])
        return 0

    def scale(self, procedure: str) -> np.ndarray | float:
        return 1.0 if procedure == "additive" else self.spread

    def amounts(self, rule: Rule) -> np.ndarray | float:
        """How far the rule moves each end outwards."""
        if rule["status"] != "ok":
            raise InputError(f"{rule['procedure']} with the {rule['bound']} bound is {rule['status']}.")
        return np.asarray(rule["lambdas"])[self.groups(rule)] * self.scale(rule["procedure"])

    def interval(self, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
        return stretch(self.lower, self.upper, self.amounts(rule), rule["limits"])

    def scores(self, procedure: str, limits: Limits) -> np.ndarray:
        """The least λ at which each pixel's interval holds its truth."""
        if limits is not None and not limits[0] <= self.truth.min() <= self.truth.max() <= limits[1]:
            raise InputError(
                f"The truth spans [{self.truth.min():g}, {self.truth.max():g}], but intervals are cut to "
                f"{list(limits)}. Clip the truth to that range, or calibrate with limits=None."
            )
        return shortfall(self.lower, self.upper, self.truth, limits) / self.scale(procedure)
