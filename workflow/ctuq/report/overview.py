"""A row for each method with its main numbers: the report's first table, and the last thing a run prints."""

from pathlib import Path

import pandas as pd

from ctuq.evaluation.claims_verdicts import VERDICTS
from ctuq.evaluation.records import ENSEMBLE
from ctuq.figures.results import Results
from ctuq.tables import MISSING, rounded, select


def overview(results: Results) -> pd.DataFrame:
    """Text cells, by method. A column that no method has is left out."""
    delivered = {"procedure": results.settings["rcps"]["procedure"], "chosen": True}
    sources = [
        (results.answers.reset_index(), {"ssim_pred": "SSIM", "rmse_hu": "RMSE (HU)"}),
        (select(results.table("calibration"), member=ENSEMBLE, region="body"), {"mace": "Body MACE"}),
        (
            select(results.table("rcps"), **delivered),
            {"test_risk": "Test risk", "mean_width_hu": "Width (HU)"},
        ),
        (
            select(results.table("shift"), shift="metal", uncertainty="epistemic"),
            {"ratio": "Metal ratio", "auroc": "Metal AUROC"},
        ),
    ]
    table = pd.DataFrame(index=results.methods)
    for rows, labels in sources:
        for row in rows.to_dict("records"):
            for name, label in labels.items():
                feasible = row.get("status", "ok") == "ok"
                table.loc[row["method"], label] = rounded(row[name], name) if feasible else "infeasible"
    return table.fillna(MISSING)


def collapsed(results: Results) -> list[str]:
    """The members that ignore their latent, as "<method> member <name>"."""
    rows = select(results.table("ssim"), collapsed=True)
    pairs = zip(rows["method"], rows["member"], strict=True)
    return [f"{method} member {member}" for method, member in pairs if member != ENSEMBLE]


def verdict_counts(results: Results, sampler: str) -> dict[str, int]:
    return {
        verdict: len(select(results.table("claims"), method=sampler, verdict=verdict)) for verdict in VERDICTS
    }


def headline(study: Path) -> str:
    """The overview of the study in the folder `study`, as plain text."""
    results = Results(Path(study))
    rcps = results.settings["rcps"]
    lines = [overview(results).replace(MISSING, "-").to_string(), ""]
    if results.samplers:
        lines.append(
            f"Intervals: {rcps['procedure']} RCPS with the {rcps['bound']} bound, "
            f"epsilon {rcps['epsilon']:g}, delta {rcps['delta']:g}."
        )
    for sampler in results.samplers:
        counts = ", ".join(
            f"{verdict} {count}" for verdict, count in verdict_counts(results, sampler).items()
        )
        lines.append(f"The sources' claims, on {sampler}: {counts}.")
    if members := collapsed(results):
        lines.append(f"Collapsed, with next to no spread: {', '.join(members)}.")
    if results.phantoms:
        lines.append("The data are generated phantoms, not real scans.")
    return "\n".join(lines).strip("\n") + "\n"
