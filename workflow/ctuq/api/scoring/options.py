"""The settings of `ctuq score`. The command line takes its defaults from here, so this imports no numpy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ctuq.errors import InputError
from ctuq.uq.quantiles import order_statistics

ALPHA = 0.1
KRCPS = "krcps, a variant of K-RCPS"


def describe_rcps(rcps: Mapping[str, Any]) -> str:
    """Name the procedure, bound and levels of the options or settings `rcps`, as the commands print them."""
    level = "in expectation" if rcps["bound"] == "crc" else f"delta {rcps['delta']:g}"
    procedure = f"{KRCPS};" if rcps["procedure"] == "krcps" else f"{rcps['procedure']},"
    return f"{procedure} {rcps['bound']}, epsilon {rcps['epsilon']:g}, {level}"


def risk_control_name(bound: str) -> str:
    return "CRC" if bound == "crc" else "RCPS"


@dataclass(frozen=True)
class Options:
    """The options of `ctuq score`. `eps` is on the [0, 1] scale.

    `alpha` is by default ALPHA, as far as the samples allow, and `range` the one that they state, or 0 to 1.
    """

    method: str = "samples"
    range: tuple[float, float] | None = None
    hu: tuple[float, float] | None = None
    epsilon: float = 0.1
    delta: float = 0.05
    bound: str = "wsr"
    procedure: str = "additive"
    alpha: float | None = None
    eps: float = 1e-4
    seed: int = 0
    figures: bool = True

    def __post_init__(self) -> None:
        for name in ("epsilon", "delta", "alpha"):
            if (level := getattr(self, name)) is not None and not 0 < level < 1:
                raise InputError(f"--{name} must lie between 0 and 1, not {level:g}.")
        # Predictions are in float32, where the square of a smaller floor could round to 0.
        if not 1e-12 <= self.eps <= 1:
            raise InputError(f"--eps is a share of the range, from 1e-12 to 1, not {self.eps:g}.")
        if self.alpha is not None and self.alpha < 1e-9:
            raise InputError(f"--alpha {self.alpha:g} would take billions of samples an image. Raise it.")
        if not (self.method.strip() and self.method.isprintable()):
            raise InputError(f"--method must be a name on one line, not {self.method!r}.")

    def alpha_for(self, samples: int) -> tuple[float, list[str]]:
        """Return the raw intervals' α for so many samples an image, and a note if it is not the usual one."""
        alpha = self.alpha or ALPHA
        try:
            order_statistics(samples, alpha)
        except InputError:
            if self.alpha is not None:
                raise
            alpha = 2 / (samples + 1)
            return alpha, [
                f"{samples} samples an image are too few for quantiles at alpha = {ALPHA}. The raw intervals "
                f"run from the least sample to the greatest, which is alpha = {alpha:.3g}."
            ]
        return alpha, []
