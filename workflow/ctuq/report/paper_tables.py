"""The compact tables of a study with a leaderboard: first the paper's Tables 1 and 2."""

import numpy as np
import pandas as pd

from ctuq.io.compact_table import Column, CompactTable
from ctuq.io.tables import select
from ctuq.report.glossary import NODULES, SHIFTS
from ctuq.report.results import Results

BOLD = "The best value of a column is bold, which does not make its lead significant."
INTERVALS = "Beside a value are the distances to the ends of its 95% interval over the test {subject}s."
_CONTINUED = (
    "The leaderboard, continued. The AUROC is by the epistemic spread, or else the predictive one. Times are "
    "rough, and that of a slice includes the jobs' start-up."
)
# The leaderboard goes on in a second table after so many, since one would be higher than a page.
_MAIN_COLUMNS = 8


def ranked_columns(results: Results) -> list[Column]:
    """Return the columns of the table `leaderboard`, those of the body first, with what the methods cost."""
    domain = results.domain
    unit, places, body = domain.unit, domain.decimals + 1, domain.body.capitalize()
    additive = Column("additive_width_hu", f"Additive width ({unit})", places - 1, "min")
    return [
        Column("body_rmse_hu", f"{body} RMSE ({unit})", places, "min"),
        Column("body_width_hu", f"{body} width ({unit})", places - 1, "min"),
        Column("body_risk", f"{body} risk (%)", 1, "", 100),
        Column("body_mace", f"{body} MACE", 3, "min"),
        Column("ssim_pred", "SSIM", 4, "max"),
        Column("rmse_hu", f"RMSE ({unit})", places, "min"),
        Column("test_risk", "Pixels missed (%)", 1, "", 100),
        Column("mean_width_hu", f"Guaranteed width ({unit})", places - 1, "min"),
        *([] if results.procedure == "additive" else [additive]),
        Column("nodule_contrast_kept", "Nodule contrast (%)", 1, "one", 100),
        Column("nodule_miss_rate", "Missed per nodule (%)", 1, "", 100),
        Column("diameter_coverage", "Diameter held (%)", 1, "", 100),
        Column("metal_rmse_hu", f"RMSE with metal ({unit})", places - 1, "min"),
        Column("metal_auroc", "AUROC for metal", 2, "max"),
        Column("training_seconds", "Training (min)", 1, "", 1 / 60),
        Column("seconds_per_slice", "Time a slice (s)", 2),
    ]


def paper_tables(results: Results) -> dict[str, CompactTable]:
    """Return the tables by their names in `result_files.PAPER_TABLES`."""
    estimates = results.summary("estimates")
    kinds = ("pred", "min", "max", "avg")
    ssims = [Column(f"ssim_{kind}", f"SSIM-{kind.title()}", 4, "max") for kind in kinds]
    of_samples = estimates.columns.str.match("ssim_(min|max|avg)")
    estimates = estimates.mask(np.outer(~estimates["method"].isin(results.samplers), of_samples))
    scores = [Column(name, name.upper(), 3, "min") for name in ("rmsce", "mace", "ma")]
    scores += [Column("sharpness", "Sharpness (×10⁻³)", 2, "", 1e3), Column("nll", "NLL", 2, "min")]
    rules = {"crps": "CRPS score", "cs": "CS", "is": "IS"}
    scores += [Column(name, f"{heading} (×10⁻³)", 2, "min", 1e3) for name, heading in rules.items()]
    ranked = results.table("leaderboard").merge(results.summary("timing"), "left", "method")
    every = ranked_columns(results)
    tables = {
        "table1": (estimates, ssims, f"Image quality: of the mean, and over single samples. {INTERVALS}"),
        "table2": (estimates, scores, f"Uncertainty over all pixels, on the [0, 1] scale. {INTERVALS}"),
        "leaderboard": (ranked, every[:_MAIN_COLUMNS], f"All methods, by SSIM. {INTERVALS}"),
        "leaderboard2": (ranked, every[_MAIN_COLUMNS:], f"{_CONTINUED} {INTERVALS}"),
        "risk": _risk(results),
        "nodules": _nodules(results),
        "shifts": _shifts(results),
    }
    compact = {}
    for name, (rows, columns, caption) in tables.items():
        rows = rows.set_index(pd.Index([*map(results.title, rows["method"])], name="Method"))
        compact[name] = CompactTable(
            rows, columns, f"{caption} {BOLD}".format(subject=results.domain.subject)
        )
    return compact


def _risk(results: Results) -> tuple[pd.DataFrame, list[Column], str]:
    unit, places, rows = results.domain.unit, results.domain.decimals, results.summary("estimates")
    caption = f"Risk control. {results.guarantee()}"
    if results.settings.has_toolbox:
        rows = rows.merge(results.table("recalibration"), "left", "method", suffixes=("", "_scaled"))
        caption += " Uncertainty Toolbox's recalibrated variance aims at that rate, without a guarantee."
    columns = [
        Column("test_risk", "Missed (%)", 1, "", 100),
        Column("mean_width_hu", f"Width ({unit})", places, "min"),
        Column("test_risk_scaled", "Recalibrated: missed (%)", 1, "", 100),
        Column("mean_width_hu_scaled", f"Recalibrated: width ({unit})", places),
    ]
    return rows, columns, f"{caption} {INTERVALS}"


def _nodules(results: Results) -> tuple[pd.DataFrame, list[Column], str]:
    rows, columns = pd.DataFrame({"method": results.methods}), []
    if results.settings.has_nodules:
        for (kind, diameter_mm), own in (
            results.table("nodules").query("n > 0").groupby(["kind", "diameter_mm"], sort=False)
        ):
            heading = f"{NODULES[str(kind)]} {diameter_mm:.3g} mm"
            rows[heading] = rows["method"].map(own.set_index("method")["contrast_kept"])
            columns.append(Column(heading, heading, 1, "one", 100))
    return rows, columns, "The share of a nodule's contrast that the mean image keeps, in %."


def _shifts(results: Results) -> tuple[pd.DataFrame, list[Column], str]:
    rows, table = pd.DataFrame({"method": results.samplers}), results.table("shift", uncertainty="epistemic")
    for shift in results.shifts:
        rows[shift] = rows["method"].map(select(table, shift=shift).set_index("method")["auroc"])
    columns = [Column(shift, SHIFTS[shift], 2, "max") for shift in results.shifts]
    return rows, columns, "The AUROC with which the epistemic peak tells shifted slices from clean ones."
