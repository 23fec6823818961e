"""What a method's intervals promise, or why they promise nothing."""

from ctuq.apply.loaded_method import Method
from ctuq.evaluation.promise import promise


def guarantee(method: Method) -> str:
    subject = method.domain.subject
    if not method.samples:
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
    return (
        f"{promise({**method.fitted, **method.fit}, method.domain)} The guarantee holds only for {subject}s "
        f"like the calibration set's ({method.review['n_units']} {subject}s), measured in the same way. "
        f"One {subject}, slice or {'lesion' if subject == 'patient' else 'detail'} can fare worse."
    )
