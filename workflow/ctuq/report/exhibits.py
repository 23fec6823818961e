"""The report's tables, as frames of text. A row whose `Source` is PUBLISHED is the paper's."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ctuq.io.tables import ENSEMBLE, select, whole_methods
from ctuq.report.claims.published import papers_methods, published_calibration, published_ssim
from ctuq.report.figures.names import BOUNDS, NODULES, PROCEDURES, QUANTITIES, SHIFTS
from ctuq.report.results import Results
from ctuq.uq.calibration import SCORING_RULES

PUBLISHED = "published"

_SSIM = {"ssim_pred": "SSIM-Pred", "ssim_min": "SSIM-Min", "ssim_max": "SSIM-Max", "ssim_avg": "SSIM-Avg"}
_SCORES = {name: name.upper() for name in ("rmsce", "mace", "ma", "sharpness", "nll", "crps", "cs", "is")}
_SCORES["sharpness"] = "Sharpness"
_METHOD, _MEMBER = {"method": "Method"}, {"member": "Member"}
_WORDS = {"procedure": PROCEDURES, "bound": BOUNDS, "shift": SHIFTS, "kind": NODULES, "quantity": QUANTITIES}


def exhibits(results: Results) -> dict[str, pd.DataFrame]:
    table, unit = results.table, results.domain.unit
    ssim, calibration, rcps = map(table, ("ssim", "calibration", "rcps"))
    quality = _SSIM | {"psnr": "PSNR (dB)", "rmse_hu": f"RMSE ({unit})"}
    table_2 = _with_published(results, select(calibration, region="all"), published_calibration())
    source = _METHOD | ({"source": "Source"} if results.domain.in_sources else {})
    risk = {"procedure": "Procedure", "test_risk_before": "Risk before", "test_risk": "Risk after"}
    risk |= {"mean_width_hu": f"Width ({unit})", "body_width_hu": f"In body ({unit})"}
    misses = {"body_risk": "Body risk"} if "body_risk" in rcps else {}
    misses |= {f"miss_{region}": title for region, title in results.domain.regions.items()}
    misses |= {"miss_worst_block": "Worst block"} | (
        {"miss_lesion": "Nodules"} if "miss_lesion" in rcps else {}
    )
    bound = {"bound": "Bound", "n_units": "Patients", "lambda": "λ", "lambda_hu": f"λ ({unit})"}
    shift = {"ratio": "Ratio", "auroc": "AUROC", "flagged": "Flagged", "flagged_clean": "Clean flagged"}
    missed = {"miss_rate": "Missed", "miss_rate_near": "Missed nearby"}
    if "rmse_away_hu" in table("shift"):
        missed["rmse_away_hu"] = f"RMSE away ({unit})"
    spread = {"collapse_ratio": "Error ratio", "collapse_ratio_ideal": "Ideal ratio"}
    spread |= {"spread_skill": "Spread over ideal", "collapsed": "Collapsed"}
    cost = {"trainings": "Trainings", "parameters": "Parameters", "steps": "Steps"}
    cost |= {"training_seconds": "Seconds", "ssim_pred": "SSIM-Pred", "body_mace": "Body MACE"}
    if "metal" in results.domain.shift_kinds:
        cost |= {"metal_ratio": "Metal ratio", "metal_auroc": "Metal AUROC"}
    steps = {"rule": "Step", "jobs": "Jobs", "seconds": "Seconds", "longest_seconds": "Longest job (s)"}
    table_1 = _with_published(results, ssim, published_ssim())
    chosen = {
        "ssim": (whole_methods(table_1), source | quality),
        "ssim_members": (table_1, source | _MEMBER | quality),
        "calibration": (whole_methods(table_2), source | _SCORES),
        "calibration_members": (table_2, source | _MEMBER | _SCORES | {"mace_interval": "MACE, intervals"}),
        "body": (select(calibration, member=ENSEMBLE, region="body"), _METHOD | _SCORES),
        "patches": (select(calibration, member=ENSEMBLE, region="patches"), _METHOD | _SCORES),
        "residuals": (
            whole_methods(ssim),
            _METHOD | {"residual": "Mean", "sample_residual": "Single samples"},
        ),
        "spread": (ssim[ssim["member"] != ""], _METHOD | _MEMBER | spread),
        "shift": (table("shift", uncertainty="epistemic"), _METHOD | {"shift": "Shift"} | shift | missed),
        "shift_all": (table("shift"), _METHOD | {"shift": "Shift", "uncertainty": "Uncertainty"} | shift),
        "rcps": (select(rcps, chosen=True), _METHOD | risk | misses),
        "rcps_all": (rcps, _METHOD | {"procedure": "", "bound": "", "status": "Status"} | bound | risk),
        "cost": (results.summary("cost"), _METHOD | cost),
        "rules": (results.summary("rules"), steps | {"peak_mb": "Peak memory (MB)"}),
    }
    if results.has_nodules:
        chosen |= _about_nodules(results)
    return {name: _as_text(results, rows, labels) for name, (rows, labels) in chosen.items()} | {
        "ssim_differences": _differences(results, {name: quality[name] for name in ("ssim_pred", "rmse_hu")}),
        "score_differences": _differences(results, {name: _SCORES[name] for name in SCORING_RULES}),
    }


def _about_nodules(results: Results) -> dict[str, tuple[pd.DataFrame, dict[str, str]]]:
    unit = results.domain.unit
    inside = {"kind": "Kind", "diameter_mm": "Size (mm)", "n": "Count", "contrast_kept": "Contrast kept"}
    inside["bias_hu"] = f"Bias ({unit})"
    invented = {"in_mean": "In the mean"}
    if results.samplers:
        inside |= {"miss_rate": "Missed", "mean_hu_coverage": "Mean held", "mean_hu_width": f"Width ({unit})"}
        invented["in_sample"] = "In a sample"
    measured = {"quantity": "Quantity", "n_units": "Patients", "lambda": "λ", "raw_coverage": "Held before"}
    measured |= {"coverage": "Held after", "raw_width": "Width before", "width": "Width after"}
    chosen = {"nodules": inside, "inventions": invented, "quantities": measured}
    return {name: (results.table(name), _METHOD | labels) for name, labels in chosen.items()}


def interval(results: Results, row: Mapping[Any, Any]) -> str:
    """A row of tables/differences, with its sign and its interval."""
    value, low, high = (results.rounded(row[key], row["metric"]) for key in ("difference", "low", "high"))
    ends = "no interval" if pd.isna(row["low"]) else f"{low} to {high}"
    return f"{'+' * (row['difference'] > 0)}{value} ({ends})"


def cell(results: Results, row: Mapping[Any, Any], *columns: str) -> str:
    """The row's rounded values in these columns, or "infeasible" for intervals that could not be set."""
    feasible = row.get("status", "ok") == "ok"
    return " → ".join(results.rounded(row[name], name) for name in columns) if feasible else "infeasible"


def _with_published(results: Results, ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Each method's rows, and under those of the paper's own methods, the paper's."""
    theirs = theirs[theirs["method"].isin(papers_methods(results.specs) if results.domain.in_sources else [])]
    parts = [
        select(rows, method=method).assign(source=source)
        for method in results.methods
        for rows, source in ((ours, "this run"), (theirs, PUBLISHED))
    ]
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def _as_text(results: Results, rows: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    words = _WORDS | {"method": {method: results.title(method) for method in results.methods}}

    def text(row: Mapping[Any, Any], name: str) -> str:
        if name in words:
            return words[name][row[name]]
        return cell(results, row, name) if name == "test_risk" else results.rounded(row[name], name)

    cells = [[text(row, name) for name in labels] for row in rows.to_dict("records")]
    return pd.DataFrame(cells, columns=list(labels.values()))


def _differences(results: Results, metrics: Mapping[str, str]) -> pd.DataFrame:
    pairs: dict[str, dict[str, str]] = {}
    for row in results.table("differences").to_dict("records"):
        if row["metric"] in metrics and row["first"] != row["second"]:
            pair = " − ".join(results.title(row[key]) for key in ("first", "second"))
            pairs.setdefault(pair, {"Difference": pair})[metrics[row["metric"]]] = interval(results, row)
    return pd.DataFrame(list(pairs.values()))
