"""How many calibration patients a procedure needs, which is known before anything is trained."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from ctuq.stats.bounds import BOUNDS, units_needed


def patients_needed(procedure: str, epsilon: float, delta: float, bound: str) -> int:
    """The fewest calibration patients with which `procedure` can be feasible."""
    needed = units_needed(epsilon, delta, bound)
    return next(n for n in count(needed) if n - allocating(n) >= needed) if procedure == "krcps" else needed


def allocating(patients: int) -> int:
    """How many patients choose the λ of krcps's groups. A few suffice, and the bound needs the rest."""
    return max(1, patients // 10)


def unmet_need(patients: int, rcps: Mapping[str, Any], option: str) -> str:
    """What the settings `rcps` need beyond so many patients, and the cures. "" if there are enough.

    `option` is what a user types before a setting's name: "rcps." or "--".
    """
    procedure, epsilon, delta, chosen = (rcps[key] for key in ("procedure", "epsilon", "delta", "bound"))
    needed = {bound: patients_needed(procedure, epsilon, delta, bound) for bound in BOUNDS}
    if patients >= needed[chosen]:
        return ""
    enough = [f"set {option}bound={bound}, which needs {n}, " for bound, n in needed.items() if n <= patients]
    return (
        f"the {chosen} bound needs at least {needed[chosen]} at epsilon {epsilon:g} and delta {delta:g}. "
        f"Add calibration patients, {''.join(enough[-1:])}or raise {option}epsilon."
    )


def shortage(patients: int, rcps: Mapping[str, Any]) -> list[str]:
    """A warning if so many patients cannot give the intervals that the settings `rcps` ask for."""
    if not (need := unmet_need(patients, rcps, "rcps.")):
        return []
    return [
        "Warning: too few calibration patients, so the intervals will be infeasible and carry no guarantee. "
        f"There are {patients}, and {rcps['procedure']} with {need}"
    ]
