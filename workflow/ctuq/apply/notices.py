"""What a person must know before relying on a method's results."""

from collections.abc import Iterator

from ctuq.apply.loaded_method import Method

RESEARCH_ONLY = "This is research software. It is not a medical device, and is not for diagnosis."

_REGIONS = {"tissue": " in each of lung, soft tissue and bone", "entrywise": " in each block of the image"}


def guarantee(method: Method) -> str:
    if not method.samples:
        return f"{method.name} gives one answer: no uncertainty, no interval and no guarantee."
    if method.rule is None:
        procedure, rules = method.study.settings.rcps.procedure, method.fitted["rules"]
        status = next(rule["status"] for rule in rules if rule["chosen"] and rule["procedure"] == procedure)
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
    return (
        f"With {100 * (1 - method.fitted['delta']):g}% confidence, the intervals miss at most "
        f"{100 * method.fitted['epsilon']:g}% of a patient's pixels"
        f"{_REGIONS.get(method.rule['procedure'], '')}, on average over patients. The guarantee holds only "
        f"for patients like the calibration set's ({method.review['n_units']} patients), measured in the "
        "same way. One patient, slice or lesion can fare worse."
    )


def cautions(method: Method) -> Iterator[str]:
    if method.rule is not None and method.study.calibrated_on_phantoms:
        yield "The calibration set was generated phantoms, so the guarantee says nothing about real scans."
    if method.samples and method.threshold is None:
        yield f"No slice can be flagged for review: the threshold {method.review['reason']}."
    if method.samples and (changed := method.unchecked_code):
        first, *others = changed
        files = f"{first} and {len(others)} more" if others else first
        yield (
            f"The code has changed since the calibration ({files}). If that changes "
            "the samples, the guarantee is void until `ctuq run` or `ctuq calibrate` sets it again."
        )
