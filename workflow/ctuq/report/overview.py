"""The main findings of a study: the report's first screen, and the last thing that a run prints."""

import textwrap
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

from ctuq.io.tables import ENSEMBLE, MISSING, select
from ctuq.layout import ANNOTATED
from ctuq.report.claims.verdicts import FAILS, VERDICTS
from ctuq.report.exhibits import cell
from ctuq.report.results import Results

_NOTE_WIDTH = 100


def overview(results: Results) -> pd.DataFrame:
    """Return each method's main numbers as text. A column that no method has is left out."""
    unit, body = results.domain.unit, results.domain.body.capitalize()
    metal = results.table("shift", shift="metal", uncertainty="epistemic")
    sources = [
        (results.guaranteed, {"body_width_hu": f"{body} width ({unit})", "body_risk": f"{body} risk"}),
        (results.table("calibration", member=ENSEMBLE, region="body"), {"mace": f"{body} MACE"}),
        (results.answers.reset_index(), {"ssim_pred": "SSIM", "rmse_hu": f"RMSE ({unit})"}),
        (results.guaranteed, {"test_risk": "Test risk", "mean_width_hu": f"Width ({unit})"}),
        (metal, {"ratio": "Metal ratio", "auroc": "Metal AUROC"}),
    ]
    if results.settings.has_leaderboard:
        sources.insert(0, (results.table("leaderboard"), {"body_rmse_hu": f"{body} RMSE ({unit})"}))
    if results.settings.measured:
        means = results.table("htc").groupby("method", as_index=False)[["mcc", "auroc"]].mean()
        sources.insert(0, (means, {"mcc": "MCC", "auroc": "AUROC"}))
    columns = {
        heading: {row["method"]: cell(results, row, name) for row in rows.to_dict("records")}
        for rows, headings in sources
        for name, heading in headings.items()
        if name in rows and len(rows)
    }
    return pd.DataFrame(columns, pd.Index(results.methods, name="Method")).fillna(MISSING)


def ranking(results: Results) -> list[str]:
    return results.answers.sort_values("ssim_pred", ascending=False, kind="stable").index.tolist()


def lead(results: Results) -> dict[Any, Any] | None:
    """Return the row of tables/differences for the best method's SSIM minus the second's."""
    best, second, *_ = [*ranking(results), None]
    rows = results.table("differences", metric="ssim_pred")
    for row in select(rows, first=best, second=second).to_dict("records"):
        return row
    for row in select(rows, first=second, second=best).to_dict("records"):
        return row | {"difference": -row["difference"], "low": -row["high"], "high": -row["low"]}
    return None


def guarantees(results: Results) -> list[dict[Any, Any]]:
    """Return the rows of tables/rcps for the methods that have intervals of their own, the best first."""
    rows = {row["method"]: row for row in results.guaranteed.to_dict("records")}
    return [rows[name] for name in ranking(results) if name in rows and results.specs[name].has_intervals]


def over_inserted(results: Results) -> pd.DataFrame:
    """Pool each method's `contrast_kept` over all `n` inserted nodules."""
    rows = results.table("nodules").set_index("method")
    rows = rows.loc[rows["kind"] != ANNOTATED, ["n", "contrast_kept"]].astype(float)
    totals = rows.pop("n")
    sums = rows.mul(totals.to_numpy(), axis=0).groupby("method", sort=False).sum(min_count=1)
    totals = totals.groupby("method", sort=False).sum()
    return sums.div(totals, axis=0).assign(n=totals.astype(int))


def collapsed(results: Results) -> list[str]:
    """Name the members that ignore their latent, as "<method> member <name>"."""
    rows = results.table("ssim", collapsed=True).itertuples()
    return [f"{row.method} member {row.member}" for row in rows if row.member != ENSEMBLE]


def diverged(results: Results) -> dict[str, list[str]]:
    """Find for each sampler the shifts under which its samples leave the images' range on most slices.

    Values within [0, 1] have a standard deviation of at most ½.
    """
    scores = results.summary("shift_scores", uncertainty="predictive")
    found: dict[str, list[str]] = {}
    for method, shift in product(results.samplers, results.shifts):
        if select(scores, method=method, set=shift)["score"].median() > 0.5:
            found.setdefault(method, []).append(shift)
    return found


def verdict_counts(results: Results, sampler: str) -> dict[str, int]:
    return {verdict: len(results.table("claims", method=sampler, verdict=verdict)) for verdict in VERDICTS}


def headline(study: Path) -> str:
    """Return the overview of the study in the folder `study`, as plain text."""
    results = Results(Path(study))
    table = overview(results).replace(MISSING, "-").reset_index()
    rows, aligned = [table.columns.tolist(), *table.to_numpy().tolist()], ["left"]
    lines = tabulate(rows, tablefmt="plain", disable_numparse=True, colglobalalign="right", colalign=aligned)
    notes = [textwrap.fill(note, _NOTE_WIDTH, subsequent_indent="  ") for note in _notes(results)]
    return "\n".join([lines, "", *notes, ""])


def _notes(results: Results) -> Iterator[str]:
    settings, domain, test = results.settings, results.domain, results.facts["splits"]["test"]
    tested = f"Test {domain.subject}s"
    if settings.measured:
        tested = "Measured discs of the Helsinki Tomography Challenge 2022"
    counts = f"{tested}: {test['patients']}; test slices: {test['slices']}."
    phantoms = results.stored.calibrated_on_phantoms
    yield f"{counts} The data are generated phantoms, not real scans." if phantoms else counts
    if settings.measured:
        yield "A disc's truth is the FBP of its full scan."
        yield "MCC: against the organisers' mask. AUROC: how well the spread finds wrongly segmented pixels."
    elif not results.denoising:
        yield settings.scan.describe_grid(settings.data.size).replace("×", "x")
    if not results.samplers:
        return
    procedure = "krcps, a variant of K-RCPS" if results.procedure == "krcps" else results.procedure
    yield f"{domain.body.capitalize()} MACE: the calibration error within the {domain.body}; lower is better."
    yield (
        "Risk and width: the share of pixels missed by the calibrated intervals, and their mean width, "
        f"within the {domain.body} and then over the whole image ({procedure}, {settings.rcps.bound} bound)."
    )
    if settings.has_leaderboard:
        yield "A method with one image gets intervals of constant width."
    for status in results.chosen["status"].unique():
        yield results.guarantee() if status == "ok" else f"These intervals are {status}."
    if settings.measured:
        yield "Each disc's intervals use a lambda set on the others. The chosen one is set on all."
        simulated = results.table("htc_risk", procedure=results.procedure, calibrated_on="simulated")
        for method, rows in simulated.groupby("method", sort=False):
            risks = {row["tested_on"]: cell(results, row, "test_risk") for row in rows.to_dict("records")}
            yield (
                f"With a lambda from simulated discs, the test risk of {method} is {risks['measured']}, "
                f"or {risks['masks']} if the truth is the evenly filled mask."
            )
    if "metal" in results.shifts:
        yield "Metal: the rise of epistemic uncertainty near implants, and how well it finds their slices."
    if members := collapsed(results):
        yield f"Collapsed, with next to no spread: {', '.join(members)}."
    for method, shifts in diverged(results).items():
        yield f"{method} breaks down with {' and '.join(shifts)}: its samples leave the range of the images."
    if not domain.in_sources:
        return
    sampler = results.samplers[0]
    counts = ", ".join(f"{verdict} {count}" for verdict, count in verdict_counts(results, sampler).items())
    yield f"The sources' claims, judged on {sampler}: {counts}."
    for claim in results.table("claims", method=sampler, verdict=FAILS)["claim"]:
        yield f"  Does not hold: {claim}."
