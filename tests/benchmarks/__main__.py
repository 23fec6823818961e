"""`./run benchmark [PART ...] [--out FILE]`: time each piece of work beside its peer, and write the table."""

import os
import platform
import sys
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

from ctuq.io.allocator import reuse_freed_memory
from ctuq.io.storage import write_text
from ctuq.methods.devices import choose_device
from tests.benchmarks.comparison import markdown

PARTS = ["projection", "release", "total_variation", "memory", "startup"]


def main() -> None:
    parser = ArgumentParser(prog="./run benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default all")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks.md"), metavar="FILE")
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}. Choose among {', '.join(PARTS)}.")
    choose_device()  # sets torch up as a job does
    reuse_freed_memory()
    rows = []
    for part in arguments.parts or PARTS:
        print(f"Timing {part}", file=sys.stderr)
        rows += import_module(f"tests.benchmarks.{part}").comparisons()
    machine = f"{os.cpu_count()} CPUs ({platform.machine()}), Python {platform.python_version()}"
    text = f"{machine}\n\n{markdown(rows)}"
    write_text(arguments.out, text)
    print(f"{text}\nWritten to {arguments.out}")
    if wrong := [f"{row.work}, beside {row.peer}" for row in rows if not row.agrees]:
        sys.exit(f"The answers differ: {'; '.join(wrong)}.")


main()
