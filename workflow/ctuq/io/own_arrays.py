"""The array files that ctuq writes itself. Their arrays' names identify them, wherever they lie."""

from collections.abc import Collection

MEASUREMENTS = "a study's measurements"
# Beside the samples that ctuq writes: the least and the greatest value that is possible.
STATED_RANGE = "ctuq_range"

_KINDS = {
    "maps from `ctuq score`": {"mean", "raw_lower", "raw_upper", "predictive"},
    "a study's projector": {"forward_rows", "transpose_rows"},
    "a study's measured discs": {"readings", "beam", "identity"},
    "a study's slices": {"truth", "pixel_mm", "identity"},
    "a study's predictions": {"mean", "aleatoric", "epistemic", "lower", "upper"},
    "a study's single answers": {"mean", "residual", "truth"},
    "a study's checkpoint": {"model", "optimizers", "progress"},
}


def own_kind(names: Collection[str]) -> str | None:
    """What a file with arrays of these `names` is, in words, or None if it is a user's data."""
    if {"truth", "sinogram", "fbp", "identity"} <= set(names):
        return MEASUREMENTS
    if {"samples", "sinogram", "sinograms"} & {name.lower() for name in names}:
        return None
    if "slice" in names and any(name.endswith("/mean") for name in names):
        return "the examples of ctuq's figures"
    if any(name.endswith(".weight") for name in names):
        return "a network's weights"
    return next((kind for kind, marks in _KINDS.items() if marks <= set(names)), None)
