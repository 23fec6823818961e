"""What a method's intervals promise, or why they promise nothing."""

from ctuq.apply.loaded_method import Method


def guarantee(method: Method) -> str:
    if not method.samples:
        return f"{method.name} gives one answer: no uncertainty, no interval and no guarantee."
    if method.fit is None:
        procedure, fits = method.study.settings.rcps.procedure, method.fitted["rules"]
        status = next(fit["status"] for fit in fits if fit["chosen"] and fit["procedure"] == procedure)
        return (
            f"There are no intervals and no guarantee, since the study's calibration is {status}. "
            "`ctuq calibrate` can set them on enough patients."
        )
    if method.changed:
        return (
            f"The guarantee is void: {method.name} is not the sampler that was calibrated, since "
            f"{method.changed}. Rely on neither the intervals nor the review flag until `ctuq run` or "
            "`ctuq calibrate` has set them again."
        )
    regions = " and ".join(", ".join(method.domain.regions.values()).lower().rsplit(", ", 1))
    where = {"tissue": f" in each of {regions}", "entrywise": " in each block of the image"}
    return (
        f"With {100 * (1 - method.fitted['delta']):g}% confidence, the intervals miss at most "
        f"{100 * method.fitted['epsilon']:g}% of a patient's pixels"
        f"{where.get(method.fit['procedure'], '')}, on average over patients. The guarantee holds only "
        f"for patients like the calibration set's ({method.review['n_units']} patients), measured in the "
        "same way. One patient, slice or lesion can fare worse."
    )
