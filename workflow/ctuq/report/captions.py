"""The part of each figure's caption that comes from the run."""

import pandas as pd

from ctuq.io.tables import ENSEMBLE, rounded
from ctuq.report.exhibits import cell
from ctuq.report.figures.catalogue import split_name
from ctuq.report.figures.names import PROCEDURES
from ctuq.report.nodule_scores import over_inserted
from ctuq.report.results import Results

_WEAKER = (
    "CRC, conformal risk control, has a weaker promise: in expectation over the calibration set, with no δ."
)
_IN_BODY = "The curves are of the whole image. λ holds the body's risk too, so a dot can lie further right."


def measured(name: str, results: Results) -> str:
    """A sentence with the main number of the figure `name`, for each method."""
    kind, sampler = split_name(name)
    if kind == "nodules":
        kept = over_inserted(results)["contrast_kept"]
        return f"All inserted nodules keep {kept[sampler]:.0%} of their contrast." if sampler in kept else ""
    if sampler:
        return _maps(results, sampler, kind == "metal")
    if kind == "arcs":
        means = results.table("htc").groupby("method", sort=False)["mcc"].mean().items()
        return f"Mean MCC over all discs: {'; '.join(f'{results.title(str(a))} {b:.3f}' for a, b in means)}."
    if kind == "workflow":
        return f"There are {sum(results.jobs.values())} jobs in all."
    unit, fits, cost = results.domain.in_unit, results.delivered, results.summary("cost")
    region, title = [*results.domain.regions.items()][-1]
    under = f"with the procedure “{PROCEDURES[results.settings['rcps']['procedure']]}”"
    body = results.table("calibration", member=ENSEMBLE, region="body")
    additive = results.table("rcps", procedure="additive", chosen=True)
    additive = additive[additive["method"].isin(results.samplers)]
    by_members = results.summary("scaling", varied="members").groupby("method", sort=False)["ssim"]
    ends, answers = by_members.agg(["first", "last"]).reset_index(), results.answers.reset_index()
    flags = results.table("shift", uncertainty="epistemic").reindex(columns=["method", "flagged_clean"])
    flags = flags.drop_duplicates("method").dropna()
    widths = ("mean_width_before_hu", "mean_width_hu")
    # For each kind: the sentence's start, the rows to quote, and their columns.
    quoted: dict[str, tuple[str, pd.DataFrame, *tuple[str, ...]]] = {
        "reconstructions": (f"RMSE over all test slices, {unit}", answers, "rmse_hu"),
        "scaling": ("SSIM from one member to all", ends, "first", "last"),
        "calibration": ("MACE over the body", body, "mace"),
        "shifts": ("Share of the clean test slices that is flagged", flags, "flagged_clean"),
        "risk": (f"The additive λ under the chosen bound, {unit}", additive, "lambda_hu"),
        "losses": (f"Test risk before and after, {under}", fits, "test_risk_before", "test_risk"),
        "widths": (f"Mean width over the test set {unit}, raw and {under}", fits, *widths),
        "profile": (f"Mean width in the body over the test set {unit}, {under}", fits, "body_width_hu"),
        "tissues": (f"Misses in {title.lower()} {under}", fits, f"miss_{region}"),
        "blocks": (f"Misses in the worst block {under}", fits, "miss_worst_block"),
        "training": ("Steps of all trainings", cost, "steps"),
        "cost": ("Training time in seconds", cost, "training_seconds"),
    }
    lead, rows, *columns = quoted[kind]
    values = [
        f"{results.title(row['method'])} {cell(results, row, *columns)}" for row in rows.to_dict("records")
    ]
    sentence = f"{lead}: {'; '.join(values)}." if values else ""
    if kind == "risk" and results.settings["rcps"].get("within") == "body":
        sentence += f" {_IN_BODY}"
    return f"{sentence} {_WEAKER}".lstrip() if _shows_crc(kind, results) else sentence


def _shows_crc(kind: str, results: Results) -> bool:
    """The figure `risk` shows every bound that the study has, and the other intervals the chosen one."""
    if kind == "risk":
        return "crc" in results.summary("risk_curves")
    return (
        kind in ("losses", "widths", "profile", "tissues", "blocks")
        and results.settings["rcps"]["bound"] == "crc"
    )


def _maps(results: Results, sampler: str, metal: bool) -> str:
    def peak(case: str) -> str:
        return results.amount(results.examples[f"{sampler}/{case}/epistemic"].max() * results.domain.span)

    text = f"In this slice the epistemic map peaks at {peak('clean')}"
    if not metal:
        return f"{text}."
    (row,) = results.table("shift", method=sampler, shift="metal", uncertainty="epistemic").itertuples()
    text += f" without metal and {peak('metal')} with it."
    if pd.isna(row.ratio):
        return text
    return (
        f"{text} Over the test set its median ratio near the metal "
        f"is {rounded(row.ratio, 'ratio')}, and the AUROC is {rounded(row.auroc, 'auroc')}."
    )
