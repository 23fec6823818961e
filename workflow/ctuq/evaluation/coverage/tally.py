"""Misses and widths of calibrated intervals on the test patients, and the tables made of them."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from ctuq.domains.domain import Domain
from ctuq.models.calibration.procedures import IntervalFit, Prediction, block_labels
from ctuq.models.prediction import mean_share
from ctuq.uq.bounds import BOUNDS, delta_of
from ctuq.uq.search import LossCurves
from ctuq.uq.stretch import cut, missed, stretch

_NAME = ("procedure", "bound")
_name = itemgetter(*_NAME)
_WIDTHS = ("mean_width_hu", "body_width_hu", "uncut_width_hu")
# The columns of the table `rcps`, before and after the miss rates of the domain's regions.
_BEFORE_REGIONS = (
    *("procedure", "bound", "epsilon", "delta", "n_units", "lambda", "lambda_hu"),
    *("test_risk_before", "test_risk", "mean_width_hu", "status", "chosen", "n_needed"),
)
_AFTER_REGIONS = ("miss_worst_block", "body_width_hu", "uncut_width_hu", "mean_width_before_hu", "body_risk")


class _Counts:
    """For one fit: each patient's misses by block and region and within the body, and sums of the _WIDTHS."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        self.misses = np.zeros(shape)
        self.body_misses = np.zeros(shape[0])
        self.widths = np.zeros((shape[0], len(_WIDTHS)))


class Tally:
    """Sums over each patient's slices, for the raw intervals and for every feasible fit of `fitted`."""

    def __init__(self, fitted: Mapping[str, Any], patients: Sequence[str], domain: Domain) -> None:
        self._fitted, self._domain = fitted, domain
        self._region_columns = [f"miss_{region}" for region in domain.regions]
        self._rows = {patient: row for row, patient in enumerate(dict.fromkeys(patients))}
        shape = (len(self._rows), fitted["blocks"] ** 2, domain.outside + 1)
        self._pixels, self._body_pixels = np.zeros(shape), np.zeros(shape[0])
        self._raw = _Counts(shape)
        self._fits = [(fit, _Counts(shape)) for fit in fitted["rules"] if fit["status"] == "ok"]
        self._curves = {
            name: np.zeros((shape[0], len(curve["lambda"]))) for name, curve in fitted["curves"].items()
        }

    def add(self, prediction: Prediction, patient: str, own: Sequence[IntervalFit] = ()) -> None:
        """The fits in `own` stand in, for this slice, for those of the same procedure and bound."""
        stand_ins = {_name(fit): fit for fit in own}
        row, limits, shape = self._rows[patient], self._fitted["limits"], self._pixels.shape[1:]
        cells = block_labels(prediction.truth.shape, self._fitted["blocks"]) * shape[1] + prediction.regions
        body = (prediction.regions != self._domain.outside).astype(np.float64)

        def by_cell(of: np.ndarray) -> np.ndarray:
            return np.bincount(of.ravel(), minlength=shape[0] * shape[1]).reshape(shape)

        self._pixels[row] += by_cell(cells)
        self._body_pixels[row] += prediction.body.sum()
        for fit, counts in [(None, self._raw), *self._fits]:
            amounts = 0.0 if fit is None else prediction.amounts(stand_ins.get(_name(fit), fit))
            uncut = stretch(prediction.lower, prediction.upper, amounts)
            low, high = cut(*uncut, limits)
            misses = missed(low, high, prediction.truth)
            counts.misses[row] += by_cell(cells[misses])
            counts.body_misses[row] += np.count_nonzero(misses & prediction.body)
            widths = high - low
            counts.widths[row] += widths.sum(), np.vdot(widths, body), uncut[1].sum() - uncut[0].sum()
        for procedure, above in self._curves.items():
            lams = np.array(self._fitted["curves"][procedure]["lambda"])
            above[row] += LossCurves([prediction.scores(procedure, limits)]).steps_above(lams)[:, 0]

    def tables(self) -> dict[str, pd.DataFrame]:
        return {
            "rcps": self.summary(),
            "losses": self.losses(),
            "risk_curves": self.risk_curves(),
            "blocks": self.block_map(),
        }

    def summary(self) -> pd.DataFrame:
        """A row for each procedure and bound. An infeasible one has only the raw intervals' numbers."""
        raw = self._rates_and_widths(self._raw)
        shared = {
            "epsilon": self._fitted["epsilon"],
            "test_risk_before": raw["test_risk"],
            "mean_width_before_hu": raw["mean_width_hu"],
        }
        tested = {_name(fit): self._rates_and_widths(counts) for fit, counts in self._fits}
        rows = [
            {**fit, **shared, **_lambda(fit, self._domain), **tested.get(_name(fit), {})}
            | {"delta": delta_of(fit["bound"], self._fitted["delta"])}
            for fit in self._fitted["rules"]
        ]
        columns = [*_BEFORE_REGIONS, *self._region_columns, *_AFTER_REGIONS]
        columns += ["lesion_bound"] * any("lesion_bound" in row for row in rows)
        return pd.DataFrame(rows, columns=columns).astype({"n_needed": "Int64", "delta": float})

    def losses(self) -> pd.DataFrame:
        """A row for each feasible fit and test patient."""
        pixels = self._pixels.sum(axis=(1, 2))
        before, rows = self._raw.misses.sum(axis=(1, 2)) / pixels, []
        for fit, counts in self._fits:
            after = counts.misses.sum(axis=(1, 2)) / pixels
            widths = counts.widths[:, 0] * self._domain.span / pixels
            rows += [(*_name(fit), *row) for row in zip(self._rows, before, after, widths, strict=True)]
        return pd.DataFrame(rows, columns=[*_NAME, "patient", "loss_before", "loss", "mean_width_hu"])

    def risk_curves(self) -> pd.DataFrame:
        """For the procedures with one λ: the risk on both splits, and each bound, against λ."""
        pixels = self._pixels.sum(axis=(1, 2))[:, None]
        columns = ["procedure", "lambda", "lambda_hu", "calibration_risk", *BOUNDS, "test_risk"]
        tables = [
            pd.DataFrame(curve).assign(
                procedure=procedure,
                lambda_hu=np.array(curve["lambda"]) * _unit_per_lambda(procedure, self._domain),
                test_risk=mean_share(self._curves[procedure], pixels),
            )[columns]
            for procedure, curve in self._fitted["curves"].items()
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)

    def block_map(self) -> pd.DataFrame:
        """A row for each feasible fit and block, counted from the top left."""
        before = self._block_rates(self._raw)
        rows = [
            (*_name(fit), *divmod(block, self._fitted["blocks"]), before[block], rate)
            for fit, counts in self._fits
            for block, rate in enumerate(self._block_rates(counts))
        ]
        return pd.DataFrame(rows, columns=[*_NAME, "row", "column", "miss_rate_before", "miss_rate"])

    def _block_rates(self, counts: _Counts) -> np.ndarray:
        return mean_share(counts.misses.sum(axis=2), self._pixels.sum(axis=2))

    def _rates_and_widths(self, counts: _Counts) -> dict[str, float]:
        by_region = self._pixels.sum(axis=1)
        pixels, body = by_region.sum(axis=1), by_region[:, : self._domain.outside].sum(axis=1)
        widths = mean_share(counts.widths, np.stack([pixels, body, pixels], axis=1)) * self._domain.span
        region_rates = mean_share(counts.misses.sum(axis=1), by_region)
        return {
            "test_risk": float(mean_share(counts.misses.sum(axis=(1, 2)), pixels)),
            "body_risk": float(mean_share(counts.body_misses, self._body_pixels)),
            **dict(zip(_WIDTHS, widths, strict=True)),
            **dict(zip(self._region_columns, region_rates[:-1], strict=True)),
            "miss_worst_block": self._block_rates(counts).max(),
        }


def common_lambda(fit: IntervalFit) -> float:
    """The λ of all the fit's groups, or NaN if they differ."""
    return fit["lambdas"][0] if len(set(fit["lambdas"])) == 1 else np.nan


def _lambda(fit: IntervalFit, domain: Domain) -> dict[str, float]:
    lam = common_lambda(fit)
    return {"lambda": lam, "lambda_hu": lam * _unit_per_lambda(fit["procedure"], domain)}


def _unit_per_lambda(procedure: str, domain: Domain) -> float:
    """Only the additive λ is a length. The others count standard deviations."""
    return domain.span if procedure == "additive" else np.nan
