"""`ctuq pack`."""

from pathlib import Path

from ctuq.api import pack as packing
from ctuq.cli.progress import say


def pack(study: Path, out: Path, method: list[str], calibrated_on: str, also: list[Path]) -> None:
    methods = packing.pack(study, out, method, calibrated_on, also)
    say(
        f"Methods: {', '.join(methods)}. Plug-ins are never packed.",
        f"Pack: {out} ({out.stat().st_size / 1e6:.1f} MB)",
    )
