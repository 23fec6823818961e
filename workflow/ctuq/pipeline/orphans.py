"""Stop a run's processes when the one that started them is killed, and so cannot stop them itself."""

import os
import signal
import stat
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

# A child that asked the system would get the wrong answer if its parent had died while it started.
_PARENT = "CTUQ_PARENT"


def as_parent() -> dict[str, str]:
    """Return the environment variable for a child that calls `stop_with_parent`."""
    return {_PARENT: str(os.getpid())}


def terminate(pid: int) -> None:
    """Ask a process to end. A training first saves its checkpoint."""
    os.kill(pid, signal.SIGTERM)


def interrupt(snakemake: int) -> None:
    """Stop Snakemake, which cancels its jobs on a cluster but would wait for the local ones to finish."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(snakemake)
        jobs = process.children()
        process.send_signal(signal.SIGINT)
        for job in jobs:
            with suppress(psutil.NoSuchProcess):
                job.terminate()


def stop_with_parent(stop: Callable[[int], None] = terminate) -> None:
    """Call `stop` with the id of this process as soon as its parent has ended."""
    parent = int(os.environ.pop(_PARENT, os.getppid()))

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        for stream in (1, 2):
            # Nobody reads such a pipe now, and a message that failed would cut the stopping short.
            if stat.S_ISFIFO(os.fstat(stream).st_mode):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        stop(os.getpid())

    threading.Thread(target=watch, daemon=True).start()
