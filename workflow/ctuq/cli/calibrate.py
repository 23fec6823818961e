"""`ctuq calibrate`."""

from pathlib import Path
from typing import Any

from ctuq.api.notes import RESEARCH_ONLY, scope_in_words
from ctuq.api.scoring.options import describe_rcps, risk_control_name
from ctuq.api.study import load_study
from ctuq.cli import progress
from ctuq.domains.choice import domain_of
from ctuq.io.allocator import reuse_freed_memory
from ctuq.io.tables import rounded, select
from ctuq.methods.devices import tune_convolutions


def calibrate(
    study: Path, data: Path, out: Path, method: list[str], centre: float | None, **changes: Any
) -> None:
    reuse_freed_memory()
    tune_convolutions()
    loaded = load_study(study)
    domain = domain_of(loaded.settings)
    if changes.get("slices_per_patient", 1) is None:
        changes["slices_per_patient"] = "all"

    def say(*lines: str) -> None:
        progress.say(*map(domain.vocabulary.prose, lines))

    with domain.vocabulary.in_errors():
        options = {"method": method, "centre_bin": centre, "progress": progress.Progress(), **changes}
        done = loaded.calibrate(data, out=out, **options).recalibration
    calibration = next(iter(done.methods.values())).calibration
    assert calibration.scope
    counts = f"Patients: {done.slices['patient'].nunique():,}. Slices: {len(done.slices):,}."
    delivered = select(done.rcps, chosen=True).to_dict("records")
    rcps = done.settings.rcps.model_dump()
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
            f"{rounded(row[f'calibration_{name}'], done.vocabulary.ending)} {done.unit}"
            for name in ("body_width_hu", "width_hu")
        )
        old = rounded(row["risk_of_old_rule"])
        missed = (
            f" The old ones miss {old} of these patients' pixels." if row["risk_of_old_rule"] >= 0 else ""
        )
        say(f"{row['method']}: the new intervals are {body} wide in the body, and {width} over all.{missed}")
        if (review := done.methods[row["method"]].review) and review.reason:
            say(f"  No slice can be flagged for review: the threshold {review.reason}.")
    scope = f"The guarantee now holds for patients like these, {scope_in_words(calibration.scope)}"
    if done.patient_notes:
        scope += " It takes these patients to be different ones, and is void if they are not."
    guarantee = calibration.guarantee.describe(domain, [calibration.scope.size] * 2)
    say("", guarantee, scope, RESEARCH_ONLY, "", f"New study: {out}")
