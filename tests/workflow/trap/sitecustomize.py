"""Holds a job at an exact moment, so that no test races it. See Bench.trap."""

import json
import os
import select
import signal
import sys
from contextlib import suppress
from pathlib import Path

FOLDER = Path(os.environ["CTUQ_TEST_TRAP"])
seen = 0


def hold_before_rename(event, arguments):
    global seen
    if event != "os.rename":
        return
    with suppress(FileNotFoundError):
        pattern, passes = json.loads((FOLDER / "armed").read_text())
        if Path(arguments[1]).match(pattern) and (seen := seen + 1) > passes:
            signalled, wake = os.pipe2(os.O_NONBLOCK)
            signal.set_wakeup_fd(wake)
            (FOLDER / "armed").unlink()
            (FOLDER / "held").touch()
            while (FOLDER / "held").exists() and not select.select([signalled], [], [], 0.05)[0]:
                pass


def hide_real_gpus(event, arguments):
    """The test's SLURM hands out made-up GPUs by number, and the host may have a real one of that number."""
    if event == "import" and arguments[0] == "torch":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


if "ctuq.pipeline.steps" in sys.orig_argv:
    sys.addaudithook(hide_real_gpus)
    sys.addaudithook(hold_before_rename)
