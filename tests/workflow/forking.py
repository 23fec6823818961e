"""Start ctuq, Snakemake and their jobs as forks of this process, which has imported their libraries once.

Importing torch and Snakemake is most of the cost of a tiny study. All else stays real: each command is a
process of its own, with its own arguments, folder, environment, streams and signals.
"""

import atexit
import gc
import io
import logging
import os
import pkgutil
import runpy
import shlex
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from snakemake.cli import parse_args

import ctuq

# Besides ctuq's modules: those that Snakemake or a job would import only as it goes.
_LIBRARIES = ["xraydb", "uncertainty_toolbox", "tabulate", "yte", "smart_open"]
_LIBRARIES += ["pandas.io.formats.csvs", "snakemake.profiles", "snakemake.storage"]


@cache
def _import_everything() -> None:
    for module in pkgutil.walk_packages(ctuq.__path__, "ctuq."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    for name in _LIBRARIES:
        with suppress(ModuleNotFoundError):
            import_module(name)
    parse_args(["--workflow-profile", "none"])  # finds Snakemake's plug-ins
    for kind in ("png", "pdf"):
        Figure().add_subplot().figure.savefig(io.BytesIO(), format=kind)


def _save_with_simple_fonts(figure, *arguments, save=Figure.savefig, **options):
    """Embedding TrueType fonts in a PDF takes as long as all the rest of a figure's job."""
    with rc_context({"pdf.fonttype": 3}):
        save(figure, *arguments, **options)


class Fork(subprocess.Popen):
    """A Popen that forks for a command of this Python. So do all the Popens within that fork."""

    def __init__(self, command, **options):
        words = command
        if isinstance(command, str) and " exec " in command:  # a job, which Snakemake gives to the shell
            words = shlex.split(command.partition(" exec ")[2])
            options["stdout"] = None  # Snakemake names the one of its import, which was pytest's
        if words[0] == sys.executable:
            _import_everything()
            environment = dict(options.get("env") or os.environ)
            arguments = [str(word) for word in words[1:] if word != "-P"]
            options["preexec_fn"] = partial(_be_python, arguments, environment, options.get("pass_fds", ()))
        super().__init__(command, **options)


def _be_python(arguments, environment, kept_descriptors):
    """Do as `python -m MODULE ...` or `python -c CODE ...` would, and never return to start a new Python."""
    status = 1
    try:
        _inherited_streams = _start_afresh(environment, kept_descriptors)  # closing them would hit our files
        sys.orig_argv, (option, target, *rest) = [sys.executable, *arguments], arguments
        sys.argv = [option, *rest]
        _follow_search_path(environment.get("PYTHONPATH", "").split(os.pathsep))
        if option == "-m":
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            exec(target, {"__name__": "__main__"})
        status = 0
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        else:
            status = stop.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        atexit._run_exitfuncs()
        os._exit(status)


def _start_afresh(environment, kept_descriptors):
    gc.freeze()
    gc.enable()
    for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2, *kept_descriptors}:  # noqa: PTH208
        os.closerange(descriptor, descriptor + 1)
    inherited = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = (
        open(number, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
        for number in (1, 2)
    )
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    atexit._clear()
    logging.getLogger().handlers.clear()
    tempfile.tempdir, subprocess.Popen = None, Fork
    if environment.get("CTUQ_TEST_SIMPLE_FONTS"):
        Figure.savefig = _save_with_simple_fonts
    return inherited


def _follow_search_path(folders):
    sys.path[:0] = folders
    other = next((Path(folder, "ctuq") for folder in folders if Path(folder, "ctuq").is_dir()), None)
    if other and other != Path(sys.modules["ctuq"].__file__).parent:
        for name in [name for name in sys.modules if name.partition(".")[0] == "ctuq"]:
            del sys.modules[name]
        import_module("ctuq")
    for folder in folders:
        if (customisation := Path(folder, "sitecustomize.py")).is_file():
            exec(customisation.read_text(), {})
