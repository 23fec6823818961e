"""How many calibration patients a procedure needs, which is known before anything is trained."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from ctuq.uq.bounds import BOUNDS, CONFIDENCE_BOUNDS, units_needed


def patients_needed(procedure: str, epsilon: float, delta: float, bound: str) -> int:
    """Return the fewest calibration patients with which `procedure` can be feasible."""
    needed = units_needed(epsilon, delta, bound)
    return next(n for n in count(needed) if n - allocating(n) >= needed) if procedure == "krcps" else needed


def bound_for(patients: int, epsilon: float, delta: float, bound: str, fallback: str | None) -> str:
    """Return `bound`, or `fallback` if only that is feasible. No loss decides, so the guarantee holds."""
    needed = {one: units_needed(epsilon, delta, one) for one in (bound, fallback or bound)}
    return fallback if fallback and needed[fallback] <= patients < needed[bound] else bound


def allocating(patients: int) -> int:
    """Return how many patients choose the λ of krcps's groups. The bound needs the rest."""
    return max(1, patients // 10)


def explain_too_few(patients: int, rcps: Mapping[str, Any], option: str, subject: str = "patient") -> str:
    """Say how many patients the settings `rcps` need, and the cures. Return "" if `patients` are enough.

    `option` is what a user types before a setting's name: "rcps." or "--". `subject` is the domain's.
    """
    procedure, epsilon, delta, chosen = (rcps[key] for key in ("procedure", "epsilon", "delta", "bound"))
    needed = {bound: patients_needed(procedure, epsilon, delta, bound) for bound in BOUNDS}
    if patients >= needed[chosen]:
        return ""
    enough = [
        f"set {option}bound={bound}, which needs {needed[bound]}, "
        for bound in CONFIDENCE_BOUNDS
        if needed[bound] <= patients
    ]
    levels = f"epsilon {epsilon:g}" if chosen == "crc" else f"epsilon {epsilon:g} and delta {delta:g}"
    weaker = (
        f" {option}bound=crc needs only {needed['crc']}, but its guarantee is weaker: it holds in "
        "expectation over the calibration set, with no delta."
    )
    need = (
        f"the {chosen} bound needs at least {needed[chosen]} at {levels}. "
        f"Add calibration {subject}s, {''.join(enough[-1:])}or raise {option}epsilon."
    )
    return need + weaker if not enough and needed["crc"] <= patients else need


def shortage(patients: int, rcps: Mapping[str, Any], subject: str = "patient") -> list[str]:
    """Return a warning if `patients` are too few for the settings `rcps`, and otherwise an empty list."""
    if not (need := explain_too_few(patients, rcps, "rcps.", subject)):
        return []
    return [
        f"Warning: too few calibration {subject}s, so the intervals will be infeasible and carry no "
        f"guarantee. There are {patients}, and {rcps['procedure']} with {need}"
    ]
