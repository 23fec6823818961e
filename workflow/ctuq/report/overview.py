"""A row for each method with its main numbers: the report's first table, and the last thing a run prints."""

import textwrap
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import pandas as pd

from ctuq.io.tables import ENSEMBLE, MISSING, select
from ctuq.report.claims.verdicts import FAILS, VERDICTS
from ctuq.report.exhibits import cell
from ctuq.report.results import Results

_NOTE_WIDTH = 100


def overview(results: Results) -> pd.DataFrame:
    """Text cells, by method. A column that no method has is left out."""
    unit, metal = results.domain.unit, results.table("shift", shift="metal", uncertainty="epistemic")
    sources = [
        (results.answers.reset_index(), {"ssim_pred": "SSIM", "rmse_hu": f"RMSE ({unit})"}),
        (results.table("calibration", member=ENSEMBLE, region="body"), {"mace": "Body MACE"}),
        (results.guaranteed, {"body_risk": "Body risk", "body_width_hu": f"Body width ({unit})"}),
        (results.guaranteed, {"test_risk": "Test risk", "mean_width_hu": f"Width ({unit})"}),
        (metal, {"ratio": "Metal ratio", "auroc": "Metal AUROC"}),
    ]
    if results.measured:
        means = results.table("htc").groupby("method", as_index=False)[["mcc", "auroc"]].mean()
        sources.insert(0, (means, {"mcc": "MCC", "auroc": "AUROC"}))
    table = pd.DataFrame(index=results.methods)
    for rows, labels in sources:
        for row in rows.to_dict("records"):
            for name, label in labels.items():
                if name in row:
                    table.loc[row["method"], results.prose(label)] = cell(results, row, name)
    return table.fillna(MISSING)


def collapsed(results: Results) -> list[str]:
    """The members that ignore their latent, as "<method> member <name>"."""
    rows = results.table("ssim", collapsed=True)
    pairs = zip(rows["method"], rows["member"], strict=True)
    return [f"{method} member {member}" for method, member in pairs if member != ENSEMBLE]


def diverged(results: Results) -> dict[str, list[str]]:
    """For each sampler, the shifts under which its samples leave the range of the images on most slices.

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


def infeasible(results: Results) -> pd.DataFrame:
    """The procedures and bounds that lack patients. Samplers that fail alike share a row."""
    fits = results.table("rcps").reindex(columns=["procedure", "bound", "status", "chosen"])
    return fits[fits["status"] != "ok"].drop_duplicates()


def headline(study: Path) -> str:
    """The overview of the study in the folder `study`, as plain text."""
    results = Results(Path(study))
    table = overview(results).replace(MISSING, "-").rename_axis("Method").reset_index()
    rows = [list(table.columns), *table.to_numpy().tolist()]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
    notes = [
        textwrap.fill(results.prose(note), _NOTE_WIDTH, subsequent_indent="  ") for note in _notes(results)
    ]
    return "\n".join([*lines, "", *notes, ""])


def _notes(results: Results) -> Iterator[str]:
    test, rcps = results.facts["splits"]["test"], results.rcps
    kind = " The data are generated phantoms, not real scans." * results.stored.calibrated_on_phantoms
    tested = (
        "Measured discs of the Helsinki Tomography Challenge 2022" if results.measured else "Test patients"
    )
    yield f"{tested}: {test['patients']}; test slices: {test['slices']}.{kind}"
    if results.measured:
        yield "A disc's truth is the FBP of its full scan."
        yield "MCC: against the organisers' mask. AUROC: how well the spread finds wrongly segmented pixels."
    elif not results.denoising:
        yield results.stored.settings.scan.describe_grid(results.stored.settings.data.size).replace("×", "x")
    if not results.samplers:
        return
    procedure = "krcps, a variant of K-RCPS" if rcps["procedure"] == "krcps" else rcps["procedure"]
    yield "Body MACE: the calibration error within the body; lower is better."
    yield (
        "Risk and width: the share of pixels missed by the calibrated intervals, and their mean width, "
        f"within the body and then over the whole image ({procedure}, {rcps['bound']} bound)."
    )
    if results.has_leaderboard:
        yield "A method with one image gets intervals of constant width."
    for status in results.delivered["status"].unique():
        yield results.promise() if status == "ok" else f"These intervals are {status}."
    if results.measured:
        yield "Each disc's intervals use a lambda set on the others. The delivered one is set on all."
        simulated = select(results.transferred, calibrated_on="simulated")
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
    if not results.domain.in_sources:
        return
    sampler = results.samplers[0]
    counts = ", ".join(f"{verdict} {count}" for verdict, count in verdict_counts(results, sampler).items())
    yield f"The sources' claims, judged on {sampler}: {counts}."
    for claim in results.table("claims", method=sampler, verdict=FAILS)["claim"]:
        yield f"  Does not hold: {claim}."
