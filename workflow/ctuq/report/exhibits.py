"""The report's tables, as frames of text. A row whose `Source` is PUBLISHED is the paper's."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ctuq.evaluation.predictions import ENSEMBLE
from ctuq.io.tables import rounded, select
from ctuq.report.claims.published import published_calibration, published_ssim
from ctuq.report.figures.names import BOUNDS, PROCEDURES, SHIFTS, method_name
from ctuq.report.results import Results

PUBLISHED = "published"

_SSIM = {"ssim_pred": "SSIM-Pred", "ssim_min": "SSIM-Min", "ssim_max": "SSIM-Max", "ssim_avg": "SSIM-Avg"}
_ERRORS = {"psnr": "PSNR (dB)", "rmse_hu": "RMSE (HU)"}
_SCORES = {name: name.upper() for name in ("rmsce", "mace", "ma", "sharpness", "nll", "crps", "cs", "is")}
_SCORES["sharpness"] = "Sharpness"
_METHOD, _MEMBER = {"method": "Method"}, {"member": "Member"}
_WORDS = {"procedure": PROCEDURES, "bound": BOUNDS, "shift": SHIFTS}


def exhibits(results: Results) -> dict[str, pd.DataFrame]:
    ssim, calibration, rcps = (results.table(name) for name in ("ssim", "calibration", "rcps"))
    over_all = _with_published(results, select(calibration, region="all"), published_calibration())
    source = _METHOD | {"source": "Source"} | _MEMBER
    rule = {"procedure": "Procedure", "test_risk_before": "Risk before", "test_risk": "Risk after"}
    rule |= {"mean_width_hu": "Width (HU)", "body_width_hu": "In body (HU)"}
    misses = {"miss_lung": "Lung", "miss_soft_tissue": "Soft tissue", "miss_bone": "Bone"}
    bound = {"bound": "Bound", "n_units": "Patients", "lambda": "λ", "lambda_hu": "λ (HU)"}
    shift = {"ratio": "Ratio", "auroc": "AUROC", "flagged": "Flagged", "flagged_clean": "Clean flagged"}
    under_shift = {"miss_rate": "Missed", "miss_rate_near": "Missed nearby"}
    spread = {"collapse_ratio": "Error ratio", "collapse_ratio_ideal": "Ideal ratio"}
    spread |= {"spread_skill": "Spread over ideal", "collapsed": "Collapsed"}
    cost = {"trainings": "Trainings", "parameters": "Parameters", "steps": "Steps"}
    cost |= {"training_seconds": "Seconds", "ssim_pred": "SSIM-Pred", "body_mace": "Body MACE"}
    cost |= {"metal_ratio": "Metal ratio", "metal_auroc": "Metal AUROC"}
    rules = {"rule": "Step", "jobs": "Jobs", "seconds": "Seconds", "longest_seconds": "Longest job (s)"}
    table_1 = _with_published(results, ssim, published_ssim())
    chosen = {
        "ssim": (_wholes(table_1), _METHOD | {"source": "Source"} | _SSIM | _ERRORS),
        "ssim_members": (table_1, source | _SSIM | _ERRORS),
        "calibration": (_wholes(over_all), _METHOD | {"source": "Source"} | _SCORES),
        "calibration_members": (over_all, source | _SCORES | {"mace_interval": "MACE, intervals"}),
        "body": (select(calibration, member=ENSEMBLE, region="body"), _METHOD | _SCORES),
        "patches": (select(calibration, member=ENSEMBLE, region="patches"), _METHOD | _SCORES),
        "residuals": (_wholes(ssim), _METHOD | {"residual": "Mean", "sample_residual": "Single samples"}),
        "spread": (ssim[ssim["member"] != ""], _METHOD | _MEMBER | spread),
        "shift": (
            select(results.table("shift"), uncertainty="epistemic"),
            _METHOD | {"shift": "Shift"} | shift | under_shift,
        ),
        "shift_all": (
            results.table("shift"),
            _METHOD | {"shift": "Shift", "uncertainty": "Uncertainty"} | shift,
        ),
        "rcps": (select(rcps, chosen=True), _METHOD | rule | misses | {"miss_worst_block": "Worst block"}),
        "rcps_all": (rcps, _METHOD | {"procedure": "", "bound": "", "status": "Status"} | bound | rule),
        "cost": (results.summary("cost"), _METHOD | cost),
        "rules": (results.summary("rules"), rules | {"peak_mb": "Peak memory (MB)"}),
    }
    tables = {name: _as_text(rows, labels, results.denoising) for name, (rows, labels) in chosen.items()}
    return tables | {
        "ssim_differences": _differences(results, {"ssim_pred": "SSIM-Pred", "rmse_hu": "RMSE (HU)"}),
        "score_differences": _differences(
            results, {name: _SCORES[name] for name in ("nll", "crps", "cs", "is")}
        ),
    }


def interval(row: Mapping[Any, Any]) -> str:
    """A row of tables/differences, with its sign and its interval."""
    value, low, high = (rounded(row[key], row["metric"]) for key in ("difference", "low", "high"))
    ends = "no interval" if pd.isna(row["low"]) else f"{low} to {high}"
    return f"{'+' * (row['difference'] > 0)}{value} ({ends})"


def _wholes(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["member"].isin(["", ENSEMBLE])] if len(rows) else rows


def _with_published(results: Results, ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Each method's rows, and under them the paper's."""
    parts = [
        select(rows, method=method).assign(source=source)
        for method in results.methods
        for rows, source in ((ours, "this run"), (theirs, PUBLISHED))
    ]
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def _as_text(rows: pd.DataFrame, labels: Mapping[str, str], denoising: bool) -> pd.DataFrame:
    def cell(row: Mapping[Any, Any], name: str) -> str:
        if name == "method":
            return method_name(row[name], denoising)
        if name == "test_risk" and row["status"] != "ok":
            return "infeasible"
        return _WORDS[name][row[name]] if name in _WORDS else rounded(row[name], name)

    cells = [[cell(row, name) for name in labels] for row in rows.to_dict("records")]
    return pd.DataFrame(cells, columns=list(labels.values()))


def _differences(results: Results, metrics: Mapping[str, str]) -> pd.DataFrame:
    pairs: dict[str, dict[str, str]] = {}
    for row in results.table("differences").to_dict("records"):
        if row["metric"] in metrics and row["first"] != row["second"]:
            pair = " − ".join(method_name(row[key], results.denoising) for key in ("first", "second"))
            pairs.setdefault(pair, {"Difference": pair})[metrics[row["metric"]]] = interval(row)
    return pd.DataFrame(list(pairs.values()))
