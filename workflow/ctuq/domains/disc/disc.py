"""The acrylic disc as a `Domain`. As for the chest, its parts import scipy only where they use it."""

import numpy as np

from ctuq.domains.disc.acrylic import ACRYLIC_PER_MM, HIGHEST_PER_MM, PARTS, disc_mask, part_labels
from ctuq.domains.domain import Domain, Phantom, Window
from ctuq.errors import InputError
from ctuq.io.vocabulary import Vocabulary

_OF_THE_BODY = ["body", "body_risk", "body_width_hu", "body_mace", "body_mace_low", "body_mace_high"]
_OF_THE_BODY += ["calibration_body_risk", "calibration_body_width_hu"]
_LABELS = {name: name.replace("body", "disc") for name in _OF_THE_BODY}
_LABELS |= {"n_patients": "n_discs", "tissue": "region", "lesion": "hole"}
_FULL = Window("full", 0.0, HIGHEST_PER_MM)


def _value_fault(values: np.ndarray) -> str:
    if np.percentile(np.abs(values), 99) < 5 * ACRYLIC_PER_MM:
        return ""
    return (
        f"values are not attenuation per mm: they run from {values.min():g} to {values.max():g}, "
        f"and acrylic has {ACRYLIC_PER_MM:g}"
    )


def _draw_phantom(rng: np.random.Generator) -> Phantom:
    from ctuq.domains.disc.generated import draw_phantom  # here, since it loads Pillow

    return draw_phantom(rng)


def _shift(kind: str, *_: object) -> dict[str, np.ndarray]:
    raise InputError(f"There is no shift {kind!r} for discs. Set shift.kinds=[].")


DISC = Domain(
    name="disc",
    unit="/mm",
    low=0.0,
    high=HIGHEST_PER_MM,
    bulk=("acrylic", ACRYLIC_PER_MM),
    foreground=disc_mask,
    regions=PARTS,
    region_labels=part_labels,
    windows={"overview": Window("acrylic", 0.0, 0.04), "detail": _FULL, "wide": _FULL},
    viewer_windows=(
        Window("Acrylic and air", 0.0, 0.04),
        Window("Acrylic", 0.025, 0.04),
        Window("Full", 0.0, HIGHEST_PER_MM),
    ),
    alike_within=0.0,  # different discs have much the same mean, so that is no sign of being one
    fill_padding=lambda values, declared: np.where(declared, 0, values),
    value_fault=_value_fault,
    intercept_fault=lambda values: "",
    draw_phantom=_draw_phantom,
    shift=_shift,
    remarks={},
    subject="disc",
    body="disc",
    rotation_invariant=True,
    step=1e-5,
    typical_density=(0.3, 1.6),  # from a short arc, holes blur into the acrylic
    vocabulary=Vocabulary("_per_mm", _LABELS, hidden=("metal_",)),
)
