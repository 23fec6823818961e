"""What calibrated intervals promise, in the words that every command and the report use."""

from collections.abc import Mapping
from typing import Any

from ctuq.domains.domain import Domain
from ctuq.stats.bounds import delta_of


def promise(rcps: Mapping[str, Any], domain: Domain) -> str:
    """Of the `bound`, `epsilon`, `delta` and `procedure` in `rcps`. It is ASCII, for any terminal.

    With the procedure `lesion`, `rcps` may also hold the `lesion_bound` of its fit.
    """
    if rcps["procedure"] == "lesion" and rcps["bound"] != "crc" == rcps.get("lesion_bound"):
        return (
            f"{promise({**rcps, 'procedure': 'additive'}, domain)} Inside lung nodules like the inserted "
            "ones, the same limit holds in expectation over the calibration set. That is weaker: too few of "
            f"its {domain.subject}s have room for a nodule to promise it with confidence."
        )
    regions = " and ".join(", ".join(domain.regions.values()).lower().rsplit(", ", 1))
    where = {"tissue": f" in each of {regions}", "entrywise": " in each block of the image"}
    where["lesion"] = ", both over the image and inside lung nodules like the inserted ones"
    limit = (
        f"the intervals miss at most {100 * rcps['epsilon']:g}% of a {domain.subject}'s pixels"
        f"{where.get(rcps['procedure'], '')}, on average over {domain.subject}s."
    )
    return under_bound(rcps, limit)


def under_bound(rcps: Mapping[str, Any], limit: str) -> str:
    """The sentence `limit`, with how surely the `bound` and `delta` of `rcps` promise it."""
    if (delta := delta_of(rcps["bound"], rcps["delta"])) is not None:
        return f"With {100 * (1 - delta):g}% confidence, {limit}"
    return (
        f"In expectation over the calibration set, {limit} This promise of conformal risk control is weaker "
        "than that of the other bounds: it has no delta, and one calibration set may well give intervals "
        "that miss more."
    )
