"""What a person must know before relying on a method's results."""

from collections.abc import Iterator

from ctuq.apply.loaded_method import Method

RESEARCH_ONLY = "This is research software. It is not a medical device, and is not for diagnosis."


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


def cautions(method: Method) -> Iterator[str]:
    if method.fit is not None and method.study.calibrated_on_phantoms:
        yield "The calibration set was generated phantoms, so the guarantee says nothing about real scans."
    if method.samples and method.threshold is None:
        yield f"No slice can be flagged for review: the threshold {method.review['reason']}."
    elif method.changed and method.fit is None:
        yield f"Do not rely on the review flag: {method.name} has changed, since {method.changed}."
    if method.samples and (changed := method.unchecked_code):
        first, *others = changed
        files = f"{first} and {len(others)} more" if others else first
        yield (
            f"The code has changed since the calibration ({files}). If that changes "
            "the samples, the guarantee is void until `ctuq run` or `ctuq calibrate` sets it again."
        )
