"""What calibrated intervals promise, in the words that every command and the report use."""

from collections.abc import Mapping, Sequence
from typing import Any

from ctuq.domains.domain import Domain
from ctuq.uq.bounds import delta_of

_NODULES = "lung nodules like the inserted ones"


def promise(rcps: Mapping[str, Any], domain: Domain, shape: Sequence[int]) -> str:
    """State the guarantee for images of `shape`. It is ASCII, for any terminal.

    `rcps` holds `bound`, `epsilon`, `delta`, `procedure` and `within`. With the procedure `lesion` it may
    also hold the `lesion_bound` of its fit.
    """
    procedure, in_body = rcps["procedure"], rcps["within"] == "body"
    weaker_in_nodules = procedure == "lesion" and rcps["bound"] != "crc" == rcps.get("lesion_bound")
    pixels = ["of the pixels within the body"] if in_body else []
    if procedure == "lesion" and not weaker_in_nodules:
        pixels.append(f"of the pixels inside {_NODULES}")
    pixels.append("of the pixels in each block" if procedure == "entrywise" else "of all pixels")
    pixels[-1] += ", air included"
    if procedure == "tissue":
        pixels = [f"of the pixels in each of {_listed([name.lower() for name in domain.regions.values()])}"]
    limit = (
        f"the intervals miss at most {100 * rcps['epsilon']:g}% {_listed(pixels)}, "
        f"on average over {domain.subject}s."
    )
    sentences = [under_bound(rcps, limit)]
    if not in_body and procedure != "tissue":
        sentences.append("Within the body they may miss more.")
    if weaker_in_nodules:
        sentences.append(
            f"Inside {_NODULES}, the same limit holds in expectation over the calibration set. That is "
            f"weaker, since too few calibration {domain.subject}s have lung in which to insert a nodule."
        )
    sentences.append(f"This holds on the grid of {shape[0]} x {shape[1]} pixels, and on no finer one.")
    return domain.vocabulary.prose(" ".join(sentences))


def under_bound(rcps: Mapping[str, Any], limit: str) -> str:
    """The sentence `limit`, with how surely the `bound` and `delta` of `rcps` promise it."""
    if (delta := delta_of(rcps["bound"], rcps["delta"])) is not None:
        return f"With {100 * (1 - delta):g}% confidence, {limit}"
    return (
        f"In expectation over the calibration set, {limit} This promise of conformal risk control is weaker "
        "than that of the other bounds: it has no delta, and one calibration set may well give intervals "
        "that miss more."
    )


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
