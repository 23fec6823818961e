"""Try a user's samplers before any job starts, so that a slip in one costs seconds and not a night."""

import subprocess
import sys
from collections.abc import Sequence

from ctuq.errors import PREFIX, InputError
from ctuq.study.receipts import JobSpec
from ctuq.study.settings.schema import Settings


def try_plugins(due: Sequence[JobSpec], settings: Settings) -> None:
    """Those that are about to be trained. Each gets a process, since the Snakefile must not import torch."""
    methods = {job.wildcards["method"] for job in due if job.step == "train"}
    for method in sorted(methods & settings.plugins.keys()):
        print(f"Trying {method} for one step.", flush=True)
        command = [sys.executable, "-P", "-m", "ctuq.pipeline.trial", method, settings.model_dump_json()]
        trial = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
        if trial.returncode:
            _, found, message = trial.stderr.rpartition(PREFIX)
            ended = f"The trial of {method} ended with status {trial.returncode}. {trial.stderr[-300:]}"
            raise InputError(" ".join((message if found else ended).split()))
