"""The `ctuq` command. Each subcommand is imported only when it runs, so that --help is instant."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from ctuq import __version__
from ctuq.cli import calibrate, reconstruct, score
from ctuq.errors import PREFIX, InputError
from ctuq.io.storage import user_path
from ctuq.layout import PRESETS, TARGETS


def _run_arguments(parser: ArgumentParser) -> None:
    parser.usage = "ctuq run [PRESET] [TARGET ...] [options] [-- SNAKEMAKE FLAGS]"
    about = f"a preset ({', '.join(PRESETS)}; default demo), then targets ({', '.join(TARGETS)}; default all)"
    parser.add_argument("words", nargs="*", metavar="PRESET TARGET", help=about)
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder of scans to use")
    parser.add_argument("--splits", type=Path, metavar="FILE", help="a table of patient and split")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the study folder (default results/PRESET)")
    parser.add_argument(
        "--set", metavar="KEY=VALUE", help="change a setting; the value is YAML", action="append", default=[]
    )
    parser.add_argument(
        "--configfile", type=Path, metavar="FILE", help="a YAML file of settings", action="append", default=[]
    )
    parser.add_argument("--slurm", action="store_true", help="submit the jobs to a SLURM cluster")
    parser.add_argument("-n", "--dry-run", action="store_true", help="list the jobs, and run none")
    parser.add_argument(
        "--accept-models", action="store_true", help="keep trained models whose code has changed"
    )


def _run(arguments: Namespace) -> None:
    from ctuq.cli.run import run

    run(arguments, arguments.flags)


def _inspect_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="files or folders")
    parser.add_argument("--csv", action="store_true", help="print a row for each slice or skipped file")


def _inspect(arguments: Namespace) -> None:
    from ctuq.cli.inspect import inspect

    inspect(arguments.paths, arguments.csv)


_COMMANDS = {
    "run": ("run a study, or the part of it that is not done", _run_arguments, _run),
    "inspect": ("show which scans would be used, and why the rest are skipped", _inspect_arguments, _inspect),
    "reconstruct": (
        "apply a study to new scans or sinograms",
        reconstruct.add_arguments,
        reconstruct.reconstruct,
    ),
    "calibrate": ("set a study's intervals on your patients", calibrate.add_arguments, calibrate.calibrate),
    "score": ("score and calibrate the samples of any method", score.add_arguments, score.score),
}


def _parse(words: list[str]) -> Namespace:
    parser = ArgumentParser(prog="ctuq", description="Uncertainty in learned CT reconstruction.")
    parser.add_argument("--version", action="version", version=f"ctuq {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (about, add_arguments, action) in _COMMANDS.items():
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        command.set_defaults(action=action)
        add_arguments(command)
    if words[:1] != ["run"]:
        return parser.parse_args(words)
    # Targets may follow options, and all after -- is Snakemake's.
    end = words.index("--") if "--" in words else len(words)
    return commands.choices["run"].parse_intermixed_args(words[1:end], Namespace(flags=words[end + 1 :]))


def _expand_paths(arguments: Namespace) -> None:
    def expand(value: object) -> object:
        return user_path(value) if isinstance(value, Path) else value

    for name, value in vars(arguments).items():
        setattr(arguments, name, [*map(expand, value)] if isinstance(value, list) else expand(value))


def main(words: Sequence[str] | None = None) -> None:
    arguments = _parse(list(sys.argv[1:] if words is None else words))
    try:
        _expand_paths(arguments)
        arguments.action(arguments)
    except InputError as error:
        sys.exit(PREFIX + str(error))
    except BrokenPipeError:  # as in `ctuq inspect --csv | head`
        sys.stderr.close()
        sys.exit(141)
    except OSError as error:
        sys.exit(f"{PREFIX}{error.filename or 'A file'} cannot be used: {error.strerror or error}.")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if os.environ.get("CTUQ_TRACEBACK"):
            raise
        cause = "Memory ran out" if isinstance(error, MemoryError) else f"Unexpected {type(error).__name__}"
        detail = " ".join(str(error).split())[:300]
        sys.exit(f"{PREFIX}{cause}: {detail}. Set CTUQ_TRACEBACK=1 to see where.")
