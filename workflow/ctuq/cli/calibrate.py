"""`ctuq calibrate`."""

from pathlib import Path
from typing import Any

from ctuq.api.calibrate import recalibrate
from ctuq.api.guarantee import scope_in_words
from ctuq.api.notices import RESEARCH_ONLY
from ctuq.api.scoring.options import describe_rcps, risk_control_name
from ctuq.api.study import load_study
from ctuq.cli import progress
from ctuq.domains.choice import domain_of
from ctuq.io.allocator import reuse_freed_memory
from ctuq.io.tables import rounded, select
from ctuq.methods.devices import tune_convolutions
from ctuq.models.calibration.guarantee import promise


def calibrate(
    study: Path, data: Path, out: Path, method: list[str], centre: float | None, **changes: Any
) -> None:
    reuse_freed_memory()
    tune_convolutions()
    domain = domain_of(load_study(study).settings)

    def say(*lines: str) -> None:
        progress.say(*map(domain.vocabulary.prose, lines))

    with domain.vocabulary.in_errors():
        done = recalibrate(study, data, out, method, changes, progress.Progress(), centre)
    counts = f"Patients: {done.slices['patient'].nunique():,}. Slices: {len(done.slices):,}."
    delivered = select(done.rcps, chosen=True).to_dict("records")
    rcps = done.settings["rcps"] | {"lesion_bound": delivered[0].get("lesion_bound")}
    say(
        f"{counts} {risk_control_name(rcps['bound'])}: {describe_rcps(rcps)}.",
        *done.patient_notes,
        *done.scan_notices,
    )
    if done.left_out:
        say(f"Patients left out, which data/left_out.json lists with the reasons: {len(done.left_out):,}.")
    if len(done.skipped):
        say(f"Skipped files or slices, which data/skipped.csv lists: {len(done.skipped):,}.")
    for row in delivered:
        body, width = (
            f"{rounded(row[f'calibration_{name}'], done.domain.vocabulary.ending)} {done.domain.unit}"
            for name in ("body_width_hu", "width_hu")
        )
        old = rounded(row["risk_of_old_rule"])
        missed = f" The old ones miss {old} of these patients' pixels." * (row["risk_of_old_rule"] >= 0)
        say(f"{row['method']}: the new intervals are {body} wide in the body, and {width} over all.{missed}")
        if reason := done.reviews[row["method"]]["reason"]:
            say(f"  No slice can be flagged for review: the threshold {reason}.")
    scope = f"The guarantee now holds for patients like these, {scope_in_words(done.scope)}"
    if done.patient_notes:
        scope += " It takes these patients to be different ones, and is void if they are not."
    say("", promise(rcps, domain, [done.scope.size] * 2), scope, RESEARCH_ONLY, "", f"New study: {out}")
