"""Independent random streams, each named by what it is for."""

import hashlib
import json


def derive_seed(*identity: str | int) -> int:
    """A 63-bit seed that depends on `identity` alone, as in derive_seed(0, "noise", slice_key)."""
    digest = hashlib.sha256(json.dumps(identity).encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1
