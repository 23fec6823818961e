"""Check every geometry and method on this host's GPU against its CPU, time them, and write one file.

It needs only torch and numpy: from the checkout, `PYTHONPATH=workflow python -m tests.benchmarks.gpu`.
Without a GPU it runs on the CPU, which checks the code and says nothing about a GPU.
"""

import math
import os
import platform
import sys
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from ctuq.io.storage import write_text
from ctuq.methods.devices import choose_device, device_name
from tests.benchmarks.gpu.parts import PARTS, run_part
from tests.benchmarks.gpu.timings import MODES, paper_hours

# What the largest part may need of the GPU's memory.
_PART_BYTES = 19e9


def report(rows: list[dict], device: torch.device, small: bool) -> str:
    lines = [f"{device_name(device)}, torch {torch.__version__}, Python {platform.python_version()}", ""]
    if small or device.type == "cpu":
        lines += ["Run small or on a CPU, so these times say nothing of a study on a GPU.", ""]
    lines += ["| part | work | mode | seconds | difference | result |", "| --- " * 6 + "|"]
    for row in rows:
        result = (
            f"FAILED: {row['error'].replace('|', '/')}"
            if "error" in row
            else "ok"
            if row["agrees"]
            else "DIFFERS"
        )
        figures = [f"{row[name]:.3g}" if name in row else "" for name in ("seconds", "difference")]
        lines.append(
            f"| {' | '.join([row['part'], row.get('work', ''), row.get('mode', ''), *figures, result])} |"
        )
    lines.append("")
    for mode in () if small else MODES:
        usable = [row for row in rows if row.get("mode") == mode and row["agrees"]]
        if not math.isnan(
            hours := paper_hours({(row["part"], row["work"]): row["seconds"] for row in usable})
        ):
            lines.append(f"- In {mode}, the training and sampling of `paper` would take {hours:.1f} hours.")
    return "\n".join([*lines, ""])


def main() -> None:
    start, parser = (
        time.monotonic(),
        ArgumentParser(prog="python -m tests.benchmarks.gpu", description=__doc__),
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default all")
    parser.add_argument("--small", action="store_true", help="narrow networks on small images, for a CPU")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument(
        "--minutes", type=float, default=7.5, help="stop what is unfinished then; default 7.5"
    )
    parser.add_argument("--out", type=Path, default=Path("results/gpu.md"), metavar="FILE")
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}. Choose among {', '.join(PARTS)}.")
    device, deadline = choose_device(), start + 60 * arguments.minutes
    modes = [mode for mode, (_, compiled) in MODES.items() if not (compiled and arguments.no_compile)]
    # Most of the time goes into compiling, which several parts can do at once.
    fitting = torch.cuda.mem_get_info()[0] // _PART_BYTES if device.type == "cuda" else 1
    at_once, rows = int(max(min(fitting, len(os.sched_getaffinity(0)) // 2), 1)), []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(at_once) as pool:
        parts = dict.fromkeys(arguments.parts or PARTS)
        for found in pool.map(
            lambda part: run_part(part, arguments.small, modes, Path(folder), deadline), parts
        ):
            rows += found
            write_text(arguments.out, text := report(rows, device, arguments.small))
    print(f"{text}\nWritten to {arguments.out}. It holds no scan, and you can send it as it is.")
    if bad := dict.fromkeys(row["part"] for row in rows if not row.get("agrees")):
        sys.exit(f"These parts failed or differ: {', '.join(bad)}.")


if __name__ == "__main__":
    main()
