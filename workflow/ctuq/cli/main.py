"""The `ctuq` command. `ctuq NAME` calls the function NAME of cli/NAME.py, which is imported only then."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from ctuq.cli.arguments import parse
from ctuq.errors import PREFIX, InputError
from ctuq.io.full_disk import NO_ROOM, DiskFull
from ctuq.io.storage import user_path


def _expanded(value: object) -> object:
    if isinstance(value, list):
        return [*map(_expanded, value)]
    return user_path(value) if isinstance(value, Path) else value


def _is_output_full() -> bool:
    try:
        print(flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python tries again at exit
        return error.errno in NO_ROOM
    return False


def _explain(error: OSError) -> str:
    if error.errno in NO_ROOM and _is_output_full():
        return f"The file that the output is redirected to cannot be written: {error.strerror}."
    if isinstance(error, DiskFull):
        return str(error)
    return f"{error.filename or 'A file'} cannot be used: {error.strerror or error}."


def main(words: Sequence[str] | None = None) -> None:
    if words is None:  # the process is ours, and searching its imports for garbage would take a second
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    name, arguments = parse(list(sys.argv[1:] if words is None else words))
    try:
        vars(arguments).update({key: _expanded(value) for key, value in vars(arguments).items()})
        command = getattr(import_module(f"ctuq.cli.{name}"), name)
        if name == "run":
            command(arguments)
        else:
            command(**vars(arguments))
        sys.stdout.flush()
    except InputError as error:
        sys.exit(PREFIX + str(error))
    except BrokenPipeError:  # as in `ctuq inspect --csv | head`
        sys.stderr.close()
        sys.exit(141)
    except OSError as error:
        sys.exit(PREFIX + _explain(error))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if os.environ.get("CTUQ_TRACEBACK"):
            raise
        cause = "Memory ran out" if isinstance(error, MemoryError) else f"Unexpected {type(error).__name__}"
        detail = " ".join(str(error).split())[:300]
        sys.exit(f"{PREFIX}{cause}: {detail}. Set CTUQ_TRACEBACK=1 to see where.")
