"""The chest as a `Domain`."""

from ctuq.domains.chest.regions import body_mask, tissue_labels
from ctuq.domains.chest.units import HU_MAX, HU_MIN
from ctuq.domains.domain import Domain, Window

CHEST = Domain(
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
)
