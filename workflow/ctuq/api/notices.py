"""What a person must know before relying on a method's results."""

from collections.abc import Iterator

from ctuq.api.loaded_method import Method
from ctuq.io.text import as_text
from ctuq.layout import SHIPPED

RESEARCH_ONLY = "This is research software. It is not a medical device, and is not for diagnosis."


def whose_calibration(method: Method) -> Iterator[str]:
    if method.fit is not None:
        study, subject = method.study, method.domain.subject
        packed, site = (study.description.get(key, {}) for key in ("packed", "recalibrated"))
        who = packed.get("calibrated_on") or (
            "those given to `ctuq calibrate`" if site else "its calibration set"
        )
        name = study.path.stem if study.path.parent == SHIPPED.resolve() else study.path.name
        yield as_text(
            f"The calibration is that of the study {name}, on {method.review['n_units']} {subject}s: "
            f"{who.rstrip('.')}. To set your own, run `ctuq calibrate STUDY --data YOURS --out NEW`, and use "
            "NEW as the study."
        )


def cautions(method: Method) -> Iterator[str]:
    if method.fit is not None and method.study.calibrated_on_phantoms:
        yield "The calibration set was generated phantoms, so the guarantee says nothing about real scans."
    if method.spec.has_intervals and method.threshold is None:
        yield f"No slice can be flagged for review: the threshold {method.review['reason']}."
    elif method.changed and method.fit is None:
        yield f"Do not rely on the review flag: {method.name} has changed, since {method.changed}."
    if method.spec.has_intervals and (changed := method.unchecked_code):
        first, *others = changed
        files = f"{first} and {len(others)} more" if others else first
        yield (
            f"The code has changed since the calibration ({files}). If that changes "
            "the samples, the guarantee is void until `ctuq run` or `ctuq calibrate` sets it again."
        )
