"""Whether a method's guarantee applies to a slice, and how that is said."""

from collections import Counter
from collections.abc import Sequence

from ctuq.api.loaded_method import Method
from ctuq.models.calibration.guarantee import promise
from ctuq.models.calibration.scope import Conditions, Reason, Scope
from ctuq.uq.bounds import delta_of


def no_guarantee_reason(method: Method, conditions: Conditions | None) -> Reason | None:
    """Decide for one slice. Every output takes its answer from here.

    A method without intervals needs no `conditions`.
    """
    if method.scope is None:
        return Reason("no intervals", f"{method.name} gives one answer, with no uncertainty")
    if method.fit is None or conditions is None:
        procedure, fits = method.study.settings.rcps.procedure, method.fitted["rules"]
        status = next(fit["status"] for fit in fits if fit["chosen"] and fit["procedure"] == procedure)
        return Reason("no intervals", f"the study's calibration is {status}")
    if method.changed:
        return Reason(
            "changed", f"{method.name} is not the sampler that was calibrated, since {method.changed}"
        )
    return method.scope.why_not_covered(conditions, method.domain)


def why_void(reasons: Sequence[Reason | None]) -> str | None:
    """Sum up the `reasons` of some slices, with one of each kind. None if all have the guarantee."""
    if not (counts := Counter(reason.code for reason in reasons if reason)):
        return None
    first = {reason.code: reason for reason in reversed(reasons) if reason}
    if [*counts.values()] == [len(reasons)]:
        return str(reasons[0])
    return "; ".join(f"for {count} of {len(reasons)} slices, {first[code]}" for code, count in counts.items())


def withdrawal(method: Method, reasons: Sequence[Reason | None]) -> list[str]:
    """Say which slices have no guarantee, and how to get one. It is empty if all have it."""
    if not (void := why_void(reasons)):
        return []
    codes = {reason.code for reason in reasons if reason}
    which = "There is no guarantee" if all(reasons) else "Some slices have no guarantee"
    if "changed" in codes:
        which = "The guarantee is void"
    return [f"{which} ({void}). {_cure(method, codes)}".rstrip()]


def statement(method: Method, reasons: Sequence[Reason | None]) -> list[str]:
    """Give the `withdrawal` for the slices with these `reasons`, and the guarantee if any of them has it."""
    if all(reasons) or not (method.fit and method.scope):
        return withdrawal(method, reasons)
    subject, side = method.domain.subject, method.scope.size
    promised = (
        f"{promise({**method.fitted, **method.fit}, method.domain, (side, side))} It holds only for "
        f"{subject}s like the calibration set's ({method.review['n_units']} {subject}s), "
        f"{scope_in_words(method.scope)} "
        f"One {subject}, slice or {'lesion' if subject == 'patient' else 'detail'} can fare worse."
    )
    if any(reasons):
        promised = f"For the slices that summary.csv marks as guaranteed: {promised}"
    return [*withdrawal(method, reasons), promised]


def scope_in_words(scope: Scope) -> str:
    """End a sentence about whom a guarantee holds for."""
    if (count := len(scope.geometries)) < 2:
        return f"in {scope.describe()}."
    return (
        f"in {scope.describe()}. The calibration set mixes {count} geometries, so the promise is an average "
        "over that mix and holds for no single one: those with the fewest views may miss far more."
    )


def label(method: Method, reasons: Sequence[Reason | None]) -> str:
    """Give the decision for some slices in a few words, for the header of an interval map."""
    if all(reasons):
        return "no guarantee"
    if any(reasons):
        return f"no guarantee in {sum(map(bool, reasons))}/{len(reasons)}"
    delta = delta_of(method.fitted["bound"], method.fitted["delta"])
    how = "by CRC" if delta is None else f"at {100 * (1 - delta):.4g}%"
    return f"guaranteed {how}"


def _cure(method: Method, codes: set[str]) -> str:
    subjects = f"{method.domain.subject}s"
    if method.scope is None:
        return ""
    if "no intervals" in codes:
        return f"`ctuq calibrate` can set them on enough {subjects}."
    if "changed" in codes:
        return "Rely on neither intervals nor review flag until `ctuq run` or `ctuq calibrate` renews them."
    if codes == {"overhang"}:
        return "Measure the whole object."
    data = f"scans of enough such {subjects}"
    if "measured" in codes or (method.scope.measured and "simulated" not in codes):
        data = f"such sinograms of enough {subjects}, each with a reference"
    return (
        "Such a slice's intervals and review flag are only estimates. For a guarantee, run "
        f"`ctuq calibrate STUDY --data YOURS --out NEW` on {data}."
    )
