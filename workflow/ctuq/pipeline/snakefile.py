"""The two calls that the Snakefile makes: `start` as it is read, and `begin` before the first job.

`ctuq run` has decided what is due before it starts Snakemake. Under plain `snakemake`, `start` does that.
"""

import atexit
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snakemake.cli import parse_args

from ctuq.io.storage import read_json, write_json
from ctuq.pipeline import preflight
from ctuq.pipeline.ownership import StudyFolder
from ctuq.pipeline.plan import Plan, one_message
from ctuq.pipeline.request import VARIABLE, Request, make_request
from ctuq.pipeline.schedule import Run
from ctuq.study.provenance import describe
from ctuq.study.receipts import JobSpec, receipt_path
from ctuq.study.settings.layers import from_mapping


def start(config: Mapping[str, Any]) -> Plan:
    """Return the plan for the rules. `config` may hold settings, `preset`, `out` and `accept_models`."""
    with one_message():
        if VARIABLE not in os.environ:
            os.environ.update(_decide(dict(config)).environment())
        return Plan(Request.model_validate_json(os.environ[VARIABLE]))


def _decide(config: dict[str, Any]) -> Request:
    _, arguments = parse_args(sys.argv[1:])
    preset, out = (str(config.pop(key)) if config.get(key) else None for key in ("preset", "out"))
    accept = str(config.pop("accept_models", False)).lower() in ("true", "yes", "1")
    targets, layers = sorted(arguments.targets or ["all"]), [from_mapping(config, Path())]
    request = make_request(preset, "paper", Path(out) if out else None, layers, targets, accept)
    run = Run(request, targets, arguments.dryrun, vars(arguments))
    atexit.register(run.close)
    run.hand_over(found := run.review())
    if arguments.dryrun:
        atexit.register(print, "", *run.summary(found), sep="\n")
    return request


def begin(request: Request) -> None:
    """Say what the run does, stop it if it cannot succeed, and claim the files that it will write."""
    assert request.due_file
    handed = read_json(request.due_file)
    due = [JobSpec(**job) for job in handed["jobs"].values()]
    with one_message():
        folder = StudyFolder(request.study, request.user_files())
        if not request.locked:
            raise folder.in_use()
        print(*handed["summary"], sep="\n", flush=True)
        preflight.check(request, due, handed["local"])
        folder.claim(due)
    # So that even an unfinished folder shows its format and preset. The job `describe` replaces this one.
    if not (request.study / "study.json").exists():
        receipt_path(request.study, "describe").unlink(missing_ok=True)
        settings = request.settings.model_dump(mode="json")
        write_json(request.study / "study.json", describe(request.preset, settings, request.preset_settings))
