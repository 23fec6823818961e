"""The part of each figure's caption that comes from the run."""

from collections.abc import Callable

import pandas as pd

from ctuq.domains.chest.units import HU_PER_UNIT
from ctuq.evaluation.predictions import ENSEMBLE
from ctuq.io.tables import rounded, select
from ctuq.report.figures.catalogue import split_name
from ctuq.report.figures.names import PROCEDURES, method_name
from ctuq.report.results import Results


def measured(name: str, results: Results) -> str:
    kind, sampler = split_name(name)
    if sampler:
        return _maps(results, sampler, kind == "metal")
    procedure = results.settings["rcps"]["procedure"]
    rules = select(results.table("rcps"), procedure=procedure, chosen=True)
    under = f"with the procedure “{PROCEDURES[procedure]}”"

    def each(lead: str, rows: pd.DataFrame, *columns: str, joint: str = " → ") -> str:
        values = [
            f"{method_name(row['method'], results.denoising)} "
            + (
                joint.join(rounded(row[column], column) for column in columns)
                if row.get("status", "ok") == "ok"
                else "infeasible"
            )
            for row in rows.to_dict("records")
        ]
        return f"{lead}: {'; '.join(values)}." if values else ""

    texts: dict[str, Callable[[], str]] = {
        "reconstructions": lambda: each(
            "RMSE over all test slices, in HU", results.answers.reset_index(), "rmse_hu"
        ),
        "scaling": lambda: each("SSIM from one member to all", _ends(results), "first", "last"),
        "calibration": lambda: each(
            "MACE over the body", select(results.table("calibration"), member=ENSEMBLE, region="body"), "mace"
        ),
        "shifts": lambda: each(
            "Share of the clean test slices that is flagged",
            select(results.table("shift"), shift=results.shifts[0], uncertainty="epistemic").dropna(
                subset="flagged_clean"
            ),
            "flagged_clean",
        ),
        "risk": lambda: each(
            "The additive λ under the chosen bound, in HU",
            select(results.table("rcps"), procedure="additive", chosen=True),
            "lambda_hu",
        ),
        "losses": lambda: each(
            f"Test risk before and after, {under}", rules, "test_risk_before", "test_risk"
        ),
        "widths": lambda: each(
            f"Mean width over the test set in HU, raw and {under}",
            rules,
            "mean_width_before_hu",
            "mean_width_hu",
        ),
        "profile": lambda: each(
            f"Mean width in the body over the test set in HU, {under}", rules, "body_width_hu"
        ),
        "tissues": lambda: each(f"Misses in bone {under}", rules, "miss_bone"),
        "blocks": lambda: each(f"Misses in the worst block {under}", rules, "miss_worst_block"),
        "training": lambda: each("Steps of all trainings", results.summary("cost"), "steps"),
        "cost": lambda: each("Training time in seconds", results.summary("cost"), "training_seconds"),
        "workflow": lambda: f"There are {sum(results.rules[1].values())} jobs in all.",
    }
    return texts[kind]()


def _ends(results: Results) -> pd.DataFrame:
    curves = select(results.summary("scaling"), varied="members").groupby("method", sort=False)
    return curves["ssim"].agg(["first", "last"]).reset_index()


def _maps(results: Results, sampler: str, metal: bool) -> str:
    def peak(case: str) -> str:
        return f"{results.examples[f'{sampler}/{case}/epistemic'].max() * HU_PER_UNIT:.0f} HU"

    text = f"In this slice the epistemic map peaks at {peak('clean')}"
    if not metal:
        return f"{text}."
    (row,) = select(
        results.table("shift"), method=sampler, shift="metal", uncertainty="epistemic"
    ).itertuples()
    text += f" without metal and {peak('metal')} with it."
    if pd.isna(row.ratio):
        return text
    return (
        f"{text} Over the test set its median ratio near the metal "
        f"is {rounded(row.ratio, 'ratio')}, and the AUROC is {rounded(row.auroc, 'auroc')}."
    )
