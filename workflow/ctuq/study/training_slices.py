"""What a training was given, as two digests. It is kept as long as either stays the same."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from ctuq.io.storage import read_json
from ctuq.layout import SCANNER

_STEP = "the step simulate"


def slice_digests(study: Path, inputs: Iterable[str]) -> tuple[str, str]:
    """Return `slices` and `simulation` for the receipt of a training with these `inputs`.

    The first is of the measured slices, bit for bit. The second is of what they were simulated from, so it
    outlasts the rounding of another projector or CPU. It is empty if the simulation has no receipt.
    """
    # These import numpy and torch, which most runs do without.
    from ctuq.io.records import Records, records_digest
    from ctuq.physics.scanner_file import read_spec

    paths = [study / name for name in inputs if name != SCANNER]
    try:
        receipt = read_json(study / "receipts/simulate/0.json")
        # Formats 1 and 2 name no version.
        version = receipt["code"].get(_STEP, "version 1"), _STEP in receipt.get("accepted", ())
    except (OSError, ValueError, KeyError):
        return records_digest(paths), ""
    simulation = hashlib.sha1(json.dumps([read_spec(study / SCANNER), version], sort_keys=True).encode())
    for record in Records(paths):
        simulation.update(record["truth"].tobytes() + record["identity"].tobytes())
    return records_digest(paths), simulation.hexdigest()
