"""What calibrated intervals guarantee, in the words that every command and the report use."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctuq.domains.domain import Domain
from ctuq.uq.bounds import delta_of

_NODULES = "lung nodules like the inserted ones"


@dataclass(frozen=True)
class Guarantee:
    """The levels and the procedure of an `IntervalFit`, whose attributes these are."""

    epsilon: float
    delta: float
    bound: str
    procedure: str = "additive"
    within: str = "image"
    lesion_bound: str | None = None

    @property
    def confidence_delta(self) -> float | None:
        """The δ of the bound. Conformal risk control has none."""
        return delta_of(self.bound, self.delta)

    def describe(self, domain: Domain, shape: Sequence[int]) -> str:
        """State it for images of `shape`. The text is ASCII, for any terminal."""
        procedure, in_body = self.procedure, self.within == "body"
        weaker_in_nodules = procedure == "lesion" and self.bound != "crc" == self.lesion_bound
        pixels = [f"of the pixels within the {domain.body}"] if in_body else []
        if procedure == "lesion" and not weaker_in_nodules:
            pixels.append(f"of the pixels inside {_NODULES}")
        pixels.append("of the pixels in each block" if procedure == "entrywise" else "of all pixels")
        pixels[-1] += ", air included"
        if procedure == "tissue":
            regions = [name.lower() for name in domain.regions.values()]
            pixels = [f"of the pixels in {'each of ' if regions[1:] else ''}{_listed(regions)}"]
        limit = f"the intervals miss at most {100 * self.epsilon:g}% {_listed(pixels)}"
        sentences = [self.qualify(f"{limit}, on average over {domain.subject}s.")]
        if not in_body and procedure != "tissue":
            sentences.append(f"Within the {domain.body} they may miss more.")
        if weaker_in_nodules:
            sentences.append(
                f"Inside {_NODULES}, the same limit holds in expectation over the calibration set. That is "
                f"weaker, since too few calibration {domain.subject}s have lung in which to insert a nodule."
            )
        sentences.append(f"This holds on the grid of {shape[0]} x {shape[1]} pixels, and on no finer one.")
        return " ".join(sentences)

    def qualify(self, limit: str) -> str:
        """Complete the sentence `limit` by how surely the bound guarantees it."""
        if (delta := self.confidence_delta) is not None:
            return f"With {100 * (1 - delta):g}% confidence, {limit}"
        return (
            f"In expectation over the calibration set, {limit} This guarantee of conformal risk control is "
            "weaker than that of the other bounds: it has no delta, and one calibration set may well give "
            "intervals that miss more."
        )


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
