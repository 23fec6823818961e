"""The chest as a `Domain`.

Training imports it on hosts that have only torch and numpy, so its parts import scipy where they use it.
"""

from typing import Any

from ctuq.domains.chest.hounsfield import hu_fault, intercept_fault, lower_padding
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
    alike_within=25.0,
    fill_padding=lower_padding,
    value_fault=hu_fault,
    intercept_fault=intercept_fault,
    draw_phantom=draw_phantom,
    shift=_shift,
)
