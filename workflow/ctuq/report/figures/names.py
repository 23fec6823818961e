"""What methods, procedures and shifts are called in figures and in the report."""

from collections.abc import Iterable

from ctuq.methods.registry import FIRST_ESTIMATE, METHODS

PROCEDURES = {
    "raw": "Raw quantiles",
    "additive": "Additive",
    "scaled": "Scaled",
    "krcps": "K-RCPS variant",
    "tissue": "By tissue",
    "entrywise": "Entrywise",
}
BOUNDS = {"hoeffding": "Hoeffding", "hb": "Hoeffding–Bentkus", "wsr": "WSR"}
SHIFTS = {"metal": "Metal", "lesion": "Lesion", "noise": "More noise", "views": "Fewer views"}
TISSUES = {"lung": "Lung", "soft_tissue": "Soft tissue", "bone": "Bone"}


def method_name(method: str, denoising: bool = False) -> str:
    """A user's method keeps its own name. Without a scanner, the first estimate is the noisy image itself."""
    if denoising and method == FIRST_ESTIMATE:
        return "Noisy input"
    return METHODS[method].title if method in METHODS else method


def method_ranks(methods: Iterable[str]) -> dict[str, int]:
    """A number for each method, which for the built-in ones is the same in every study."""
    ranks = {method: rank for rank, method in enumerate(dict.fromkeys([*METHODS, *methods]))}
    return {method: ranks[method] for method in methods}
