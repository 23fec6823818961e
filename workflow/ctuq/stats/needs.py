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


def shortage(patients: int, rcps: Mapping[str, Any]) -> list[str]:
    """A warning if so many patients cannot give the intervals that the settings `rcps` ask for."""
    procedure, epsilon, delta, chosen = (rcps[key] for key in ("procedure", "epsilon", "delta", "bound"))
    needed = {bound: patients_needed(procedure, epsilon, delta, bound) for bound in BOUNDS}
    if patients >= needed[chosen]:
        return []
    enough = [f"set rcps.bound={bound}, which needs {n}, " for bound, n in needed.items() if n <= patients]
    return [
        f"Warning: too few calibration patients, so the intervals will be infeasible and carry no guarantee. "
        f"There are {patients}, and {procedure} with the {chosen} bound needs at least {needed[chosen]} at "
        f"epsilon {epsilon:g} and delta {delta:g}. Add calibration patients, {''.join(enough[-1:])}or raise "
        "rcps.epsilon."
    ]
