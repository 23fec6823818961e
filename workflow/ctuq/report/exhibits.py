"""The report's tables, as frames of text. A row whose `Source` is PUBLISHED is not from this run."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ctuq.io.tables import ENSEMBLE, MISSING, select, whole_methods
from ctuq.report.claims import published
from ctuq.report.glossary import BOUNDS, NODULES, QUANTITIES, SHIFTS, nouns, region_titles
from ctuq.report.results import Results
from ctuq.uq.calibration import SCORING_RULES

PUBLISHED = "published"

# The headings of groups of columns. `glossary.nouns` fills in the braces.
_METHOD, _MEMBER = {"method": "Method"}, {"member": "Member"}
_QUALITY = {"ssim_pred": "SSIM-Pred", "ssim_min": "SSIM-Min", "ssim_max": "SSIM-Max", "ssim_avg": "SSIM-Avg"}
_QUALITY |= {"psnr": "PSNR (dB)", "rmse_hu": "RMSE ({unit})"}
_SCORES = {"rmsce": "RMSCE", "mace": "MACE", "ma": "MA", "sharpness": "Sharpness"}
_SCORES |= {"nll": "NLL", "crps": "CRPS score", "cs": "CS", "is": "IS"}
_RESIDUALS = {"residual": "Mean", "sample_residual": "Single samples"}
_SPREAD = {"collapse_ratio": "Error ratio", "collapse_ratio_ideal": "Ideal ratio"}
_SPREAD |= {"spread_skill": "Spread over ideal", "collapsed": "Collapsed"}
_DETECTION = {"ratio": "Ratio", "auroc": "AUROC", "flagged": "Flagged", "flagged_clean": "Clean flagged"}
_SHIFTED = {"miss_rate": "Missed", "miss_rate_near": "Missed nearby", "rmse_away_hu": "RMSE away ({unit})"}
_FIT = {"procedure": "Procedure", "bound": "Bound", "status": "Status", "n_units": "{Subject}s"}
_FIT |= {"lambda": "λ", "lambda_hu": "λ ({unit})"}
_RISK = {"procedure": "Procedure", "test_risk_before": "Risk before", "test_risk": "Risk after"}
_RISK |= {"mean_width_hu": "Width ({unit})", "body_width_hu": "In {body} ({unit})"}
_COST = {"trainings": "Trainings", "parameters": "Parameters", "steps": "Steps"}
_COST |= {"training_seconds": "Seconds", "ssim_pred": "SSIM-Pred", "body_mace": "{Body} MACE"}
_COST |= {"metal_ratio": "Metal ratio", "metal_auroc": "Metal AUROC"}
_RULES = {"rule": "Step", "jobs": "Jobs", "seconds": "Seconds", "longest_seconds": "Longest job (s)"}
_RULES |= {"peak_mb": "Peak memory (MB)"}
_NODULES = {"kind": "Kind", "diameter_mm": "Size (mm)", "n": "Count", "contrast_kept": "Contrast kept"}
_NODULES |= {"bias_hu": "Bias ({unit})"}
_IN_NODULES = {"miss_rate": "Missed", "mean_hu_coverage": "Mean held", "mean_hu_width": "Width ({unit})"}
_VOLUMES = {"kind": "Kind", "diameter_mm": "Size (mm)", "volume_n": "Count", "volume_bias": "Volume bias"}
_VOLUMES |= {"volume_coverage": "Volume held", "volume_width": "Relative width"}
_MEASURES = {"quantity": "Quantity", "n_units": "{Subject}s", "lambda": "λ", "raw_coverage": "Held before"}
_MEASURES |= {"coverage": "Held after", "raw_width": "Width before", "width": "Width after"}
_DIVISIONS = {"region": "Pixels", "procedure": "Procedure", "bound": "Bound", "divisions": "Divisions"}
_DIVISIONS |= {"mean_risk": "Mean risk"}
_DIVISIONS |= {"risk_p5": "5th percentile", "risk_p95": "95th percentile", "max_risk": "Highest"}
_DIVISIONS |= {"above_epsilon": "Above ε", "delta": "δ"}
_TRANSFER = {"calibrated_on": "λ from", "tested_on": "Judged on", "n_units": "Discs", "lambda": "λ"}
_TRANSFER |= {"test_risk": "Risk", "mean_width_hu": "Width ({unit})"}
# What the cells of these columns are called.
_TITLES = {"bound": BOUNDS | {"": "no guarantee"}, "shift": SHIFTS, "kind": NODULES, "quantity": QUANTITIES}
_TITLES["calibrated_on"] = {"measured": "the other measured discs", "simulated": "simulated discs"}
_TITLES["tested_on"] = {"measured": "measured discs", "masks": "measured discs' masks"}
_TITLES["tested_on"]["simulated"] = "other simulated discs"

_ARCS = (90, 80, 70, 60, 50, 40, 30)
# The challenge's score is the sum of the MCC over a level's three discs. docs/how-to/htc.md has the sources.
_SUMS_OF_THREE = {
    ("The organisers' FBP", PUBLISHED): [1.96, 2.06, 1.90, 1.84, 1.56, 1.18, 0.85],
    ("True outline, no holes", "from the masks"): [2.60, 2.46, 2.17, 1.86, 2.31, 2.09, 2.02],
    ("HD-DCDM", PUBLISHED): [None, None, None, None, None, None, 2.29],
}


def exhibits(results: Results) -> dict[str, pd.DataFrame]:
    """Return the tables by the names that the templates use."""
    ssim, calibration, rcps = map(results.table, ("ssim", "calibration", "rcps"))
    table_1 = _with_published(results, ssim, published.published_ssim())
    table_2 = _with_published(results, select(calibration, region="all"), published.published_calibration())
    source = _METHOD | {"source": "Source"} if results.domain.in_sources else _METHOD
    regions = {f"miss_{region}": title for region, title in results.domain.regions.items()}
    misses = {"body_risk": "{Body} risk"} | regions
    misses |= {"miss_worst_block": "Worst block", "miss_lesion": "Nodules"}
    shift = _METHOD | {"shift": "Shift", "uncertainty": "Uncertainty"}
    chosen = {
        "ssim": (whole_methods(table_1), source | _QUALITY),
        "ssim_members": (table_1, source | _MEMBER | _QUALITY),
        "calibration": (whole_methods(table_2), source | _SCORES),
        "calibration_members": (table_2, source | _MEMBER | _SCORES | {"mace_interval": "MACE, intervals"}),
        "body": (select(calibration, member=ENSEMBLE, region="body"), _METHOD | _SCORES),
        "patches": (select(calibration, member=ENSEMBLE, region="patches"), _METHOD | _SCORES),
        "residuals": (whole_methods(ssim), _METHOD | _RESIDUALS),
        "spread": (ssim[ssim["member"] != ""], _METHOD | _MEMBER | _SPREAD),
        "shift": (_one_uncertainty(results.table("shift")), shift | _DETECTION | _SHIFTED),
        "shift_all": (results.table("shift"), shift | _DETECTION),
        "rcps": (select(rcps, chosen=True), _METHOD | _RISK | misses),
        "rcps_all": (rcps, _METHOD | _FIT | _RISK),
        "cost": (results.summary("cost"), _METHOD | _COST),
        "rules": (results.summary("rules"), _RULES),
    }
    if results.settings.has_nodules:
        inside, invented = _METHOD | _NODULES, _METHOD | {"in_mean": "In the mean"}
        if results.samplers:
            inside, invented = inside | _IN_NODULES, invented | {"in_sample": "In a sample"}
        nodules = results.table("nodules")
        chosen["nodules"] = nodules[nodules["n"] > 0], inside
        if "volume_n" in nodules:
            chosen["volumes"] = nodules[nodules["volume_n"] > 0].astype({"volume_n": int}), _METHOD | _VOLUMES
        chosen["inventions"] = results.table("inventions"), invented
        chosen["quantities"] = results.table("quantities"), _METHOD | _MEASURES
    if results.settings.has_divisions:
        chosen["divisions"] = results.table("divisions"), _METHOD | _DIVISIONS
    tables = {name: _as_text(results, rows, headings) for name, (rows, headings) in chosen.items()}
    tables["ssim_differences"] = _differences(results, ["ssim_pred", "rmse_hu"])
    tables["score_differences"] = _differences(results, list(SCORING_RULES))
    if results.settings.measured:
        rows = results.table("htc_risk", procedure=results.procedure)
        tables["transfer"] = _as_text(results, rows, _METHOD | _TRANSFER | regions)
        tables |= _by_arc(results)
    return tables


def interval(results: Results, row: Mapping[Any, Any]) -> str:
    """Format a row of tables/differences, with its sign and its interval."""
    value, low, high = (results.rounded(row[key], row["metric"]) for key in ("difference", "low", "high"))
    ends = "no interval" if pd.isna(row["low"]) else f"{low} to {high}"
    return f"+{value} ({ends})" if row["difference"] > 0 else f"{value} ({ends})"


def cell(results: Results, row: Mapping[Any, Any], *columns: str) -> str:
    """Format the row's values in these columns, or say "infeasible" for intervals that could not be set."""
    feasible = row.get("status", "ok") == "ok"
    return " → ".join(results.rounded(row[name], name) for name in columns) if feasible else "infeasible"


def _one_uncertainty(shifts: pd.DataFrame) -> pd.DataFrame:
    """Keep each method's epistemic rows, or its predictive ones if it has no members that differ."""
    if shifts.empty:
        return shifts
    epistemic = shifts["uncertainty"] == "epistemic"
    differ = shifts["method"].isin(shifts["method"][epistemic & shifts["auroc"].notna()])
    return shifts[epistemic.where(differ, shifts["uncertainty"] == "predictive")]


def _with_published(results: Results, ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Put the paper's rows under those of each method that the paper has too."""
    shared = published.papers_methods(results.specs) if results.domain.in_sources else []
    parts = [
        select(rows, method=method).assign(source=source)
        for method in results.methods
        for rows, source in ((ours, "this run"), (select(theirs, method=shared), PUBLISHED))
    ]
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def _as_text(results: Results, rows: pd.DataFrame, headings: Mapping[str, str]) -> pd.DataFrame:
    """Format the columns that have `headings`, but for those that the study lacks or its domain hides."""
    titles = _TITLES | {"procedure": results.procedure_titles, "region": region_titles(results.domain)}
    titles["method"] = {method: results.title(method) for method in results.methods}

    def text(row: Mapping[Any, Any], name: str) -> str:
        if name in titles:
            return titles[name][row[name]]
        return cell(results, row, name) if name == "test_risk" else results.rounded(row[name], name)

    hidden = results.domain.vocabulary.hidden
    names = [name for name in headings if name in rows and not name.startswith(hidden)]
    cells = [[text(row, name) for name in names] for row in rows.to_dict("records")]
    return pd.DataFrame(cells, columns=[headings[name].format_map(nouns(results.domain)) for name in names])


def _differences(results: Results, metrics: list[str]) -> pd.DataFrame:
    pairs: dict[str, dict[str, str]] = {}
    for row in results.table("differences", metric=metrics).to_dict("records"):
        if row["first"] != row["second"]:
            pair = f"{results.title(row['first'])} − {results.title(row['second'])}"
            heading = (_QUALITY | _SCORES)[row["metric"]].format_map(nouns(results.domain))
            pairs.setdefault(pair, {"Difference": pair})[heading] = interval(results, row)
    return pd.DataFrame(list(pairs.values()))


def _by_arc(results: Results) -> dict[str, pd.DataFrame]:
    """Return the measured discs' mean scores by arc, beside what others have published on the challenge."""
    arcs = sorted(set(results.table("htc")["arc_degrees"]), reverse=True)

    def row(name: str, source: str, means: pd.Series, overall: float, places: int) -> dict[str, str]:
        cells = {f"{arc:g}°": means.get(arc) for arc in arcs} | {"All": overall}
        texts = {key: MISSING if pd.isna(one) else f"{one:.{places}f}" for key, one in cells.items()}
        return {"Method": name, "Source": source} | texts

    def ours(method: str, column: str) -> dict[str, str]:
        scores = results.table("htc", method=method).set_index("arc_degrees")[column]
        return row(results.title(method), "this run", scores.groupby(level=0).mean(), scores.mean(), 3)

    mcc = [ours(method, "mcc") for method in results.methods]
    for (name, source), sums in _SUMS_OF_THREE.items():
        means = pd.Series(sums, _ARCS, float).reindex(arcs) / 3
        mcc.append(row(name, source, means, means.mean(skipna=False), 2))
    mistakes = pd.DataFrame(ours(method, "auroc") for method in results.samplers)
    return {"mcc": pd.DataFrame(mcc), "mistakes": mistakes.drop(columns="Source", errors="ignore")}
