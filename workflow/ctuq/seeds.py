"""Independent random streams, each named by what it is for."""

import hashlib
import json
from typing import SupportsInt


def derive_seed(*identity: str | int) -> int:
    """A 63-bit seed that depends on `identity` alone, as in derive_seed(0, "noise", slice_key)."""
    digest = hashlib.sha256(json.dumps(identity).encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1


def slice_identity(digest: str) -> int:
    """What a slice's noise and latents are derived from: its pixels, whatever its file or place in a list."""
    return derive_seed("slice", digest)


def noise_seed(seed: int, identity: SupportsInt) -> int:
    return derive_seed(seed, "noise", int(identity))


def sinogram_identity(content: bytes) -> int:
    """Of a slice that was measured elsewhere, from its float32 readings."""
    return slice_identity(hashlib.sha256(content).hexdigest())
