"""`ctuq calibrate`. The parser imports this, so the work itself is imported only when it runs."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ctuq.cli.progress import Progress, say

if TYPE_CHECKING:
    from ctuq.apply.recalibrate import Recalibration

_SETTINGS = {"rcps": ("epsilon", "delta", "bound"), "data": ("slices_per_patient",)}


def _slice_count(text: str) -> int | None:
    if text.lower() == "all":
        return None
    if not (text.isdecimal() and int(text) > 0):
        raise ArgumentTypeError(f"{text!r} is neither a count of 1 or more nor 'all'")
    return int(text)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("study", type=Path, metavar="STUDY", help="a finished study folder, which is left untouched")
    add("--data", type=Path, metavar="DIR", required=True, help="a folder with the scans of your patients")
    add("--out", type=Path, metavar="NEW", required=True, help="the folder for the new study")
    add("--method", action="append", default=[], metavar="NAME", help="a sampler to keep (default all)")
    change = partial(
        parser.add_argument_group("in place of the study's settings").add_argument, default=SUPPRESS
    )
    change("--epsilon", type=float, help="the share of pixels that intervals may miss")
    change("--delta", type=float, help="the chance that this guarantee fails")
    change("--bound", type=str.lower, choices=("hoeffding", "hb", "wsr"), help="the confidence bound")
    change("--slices-per-patient", type=_slice_count, metavar="N", help="a count, or all")


def calibrate(arguments: Namespace) -> None:
    from ctuq.apply.notices import RESEARCH_ONLY
    from ctuq.apply.recalibrate import recalibrate

    given = vars(arguments)
    done = recalibrate(
        arguments.study.expanduser(),
        arguments.data.expanduser(),
        arguments.out.expanduser(),
        methods=arguments.method,
        changes={part: {key: given[key] for key in keys if key in given} for part, keys in _SETTINGS.items()},
        progress=Progress(),
    )
    scope = "The guarantee now holds for patients like these, measured as the study measures them."
    if done.patient_notes:
        scope += " It takes each inferred patient for a different person, and is void if they are not."
    say([*_headline(done), "", scope, RESEARCH_ONLY, "", f"New study: {arguments.out}"])


def _headline(done: "Recalibration") -> Iterator[str]:
    from ctuq.io.tables import rounded, select

    rcps = done.settings["rcps"]
    yield (
        f"Patients: {done.patients:,}. Slices: {done.slices:,}. RCPS: {rcps['procedure']}, {rcps['bound']}, "
        f"epsilon {rcps['epsilon']:g}, delta {rcps['delta']:g}."
    )
    yield from done.patient_notes
    if done.left_out:
        yield f"Patients left out, which data/left_out.json lists with the reasons: {len(done.left_out):,}."
    if len(done.skipped):
        yield f"Skipped files or slices, which data/skipped.csv lists: {len(done.skipped):,}."
    for row in select(done.rcps, chosen=True).to_dict("records"):
        width, old = (rounded(row[name], name) for name in ("calibration_width_hu", "risk_of_old_rule"))
        missed = (
            f" The old ones miss {old} of these patients' pixels." if row["risk_of_old_rule"] >= 0 else ""
        )
        yield f"{row['method']}: the new intervals are {width} HU wide.{missed}"
        if reason := done.reviews[row["method"]]["reason"]:
            yield f"  No slice can be flagged for review: the threshold {reason}."
