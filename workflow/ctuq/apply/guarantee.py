"""What a method's intervals promise, or why they promise nothing."""

from collections.abc import Sequence

from ctuq.apply.loaded_method import Method
from ctuq.apply.measurement_match import calibrated_measurements, in_words, mix_caution
from ctuq.evaluation.promise import promise


def is_void(method: Method, others: Sequence[str]) -> bool:
    """Whether `guarantee` says that some slice has none."""
    return method.fit is None or bool(method.changed) or any(others)


def guarantee(method: Method, others: Sequence[str]) -> str:
    """`others` has for each slice its measurement in words, or "" if λ was set for that one."""
    subject, foreign = method.domain.subject, [one for one in others if one]
    if not method.spec.has_intervals:
        return f"{method.name} gives one answer: no uncertainty, no interval and no guarantee."
    if method.fit is None:
        procedure, fits = method.study.settings.rcps.procedure, method.fitted["rules"]
        status = next(fit["status"] for fit in fits if fit["chosen"] and fit["procedure"] == procedure)
        return (
            f"There are no intervals and no guarantee, since the study's calibration is {status}. "
            f"`ctuq calibrate` can set them on enough {subject}s."
        )
    if method.changed:
        return (
            f"The guarantee is void: {method.name} is not the sampler that was calibrated, since "
            f"{method.changed}. Rely on neither the intervals nor the review flag until `ctuq run` or "
            "`ctuq calibrate` has set them again."
        )
    calibrated = calibrated_measurements(method.fitted, method.scanner)
    promised = (
        f"{promise({**method.fitted, **method.fit}, method.domain)} The guarantee holds only for {subject}s "
        f"like the calibration set's ({method.review['n_units']} {subject}s), measured in the same way. "
        f"One {subject}, slice or {'lesion' if subject == 'patient' else 'detail'} can fare worse."
        f"{mix_caution(calibrated)}"
    )
    if not foreign:
        return promised
    rest = len(others) - len(foreign)
    which = (
        f"{len(foreign)} of these slices, as the summary's other_measurement shows"
        if rest
        else "these slices"
    )
    return (
        f"There is no guarantee for {which}: the study's lambda and review threshold were set for another "
        f"measurement ({in_words(calibrated)}), not for {in_words(foreign)}. "
        f"To set them anew, measure enough {subject}s in this way, each with a reference, and run "
        f"`ctuq calibrate STUDY --data PAIRS --out NEW`.{f' For the other slices: {promised}' * bool(rest)}"
    )
