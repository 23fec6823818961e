"""Which domain a study has. This is the only module outside a domain's package that imports from one."""

from collections.abc import Mapping
from typing import Any

from ctuq.domains.chest.chest import CHEST
from ctuq.domains.disc.disc import DISC
from ctuq.domains.domain import Domain


def domain_of(settings: Mapping[str, Any] | None = None) -> Domain:
    """Of a study or a job with these `settings`, or of input that comes with none, which is of chests."""
    return {"chest": CHEST, "disc": DISC}[(settings or {}).get("data", {}).get("domain", "chest")]
