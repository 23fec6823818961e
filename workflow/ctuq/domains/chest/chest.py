"""The chest as a `Domain`.

Training imports it on hosts that have only torch and numpy, so its parts import scipy where they use it.
"""

from typing import Any

from ctuq.domains.chest.hounsfield import hu_fault, intercept_fault, lower_padding
from ctuq.domains.chest.lung_nodules import NODULES
from ctuq.domains.chest.phantom_anatomy import draw_phantom
from ctuq.domains.chest.regions import body_mask, tissue_labels
from ctuq.domains.chest.units import HU_MAX, HU_MIN
from ctuq.domains.domain import Domain, Window


def _shift(*arguments: Any) -> Any:
    from ctuq.domains.chest.shifted_scans import shift  # here, since it loads torch and xraydb

    return shift(*arguments)


CHEST = Domain(
    name="chest",
    unit="HU",
    low=HU_MIN,
    high=HU_MAX,
    bulk=("water", 0.0),
    foreground=body_mask,
    regions={"lung": "Lung", "soft_tissue": "Soft tissue", "bone": "Bone"},
    region_labels=tissue_labels,
    windows={
        "overview": Window("lung", -1350, 150),
        "detail": Window("soft-tissue", -160, 240),
        "wide": Window("wide", -1000, 1200),
    },
    viewer_windows=(
        Window("Soft tissue", -160, 240),
        Window("Lung", -1350, 150),
        Window("Bone", -500, 1300),
        Window("Full", HU_MIN, HU_MAX),
    ),
    alike_within=25.0,
    fill_padding=lower_padding,
    value_fault=hu_fault,
    intercept_fault=intercept_fault,
    draw_phantom=draw_phantom,
    shift=_shift,
    remarks={
        "published_scores": "The published scores do not fit the published images: a CRPS of 0.096 means "
        "errors near 400 HU, at an SSIM of 0.93. So compare the order of ensemble and members, "
        "not the sizes.",
        "slides_lambda": "The slides find a λ of about 3 HU. Their test data differ, as do their task and "
        "their range of HU, so it is no target.",
    },
    subject="patient",
    water=0.0,
    shift_kinds=("metal", "lesion", "noise", "views"),
    in_sources=True,
    orientation="The patient's back is at the bottom, and their left is on the right.",
    lesions=NODULES,
)
