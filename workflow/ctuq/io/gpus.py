"""Find this host's GPUs without torch, and lease one to each job."""

import itertools
import os
import platform
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from ctuq.errors import InputError


def visible_gpus() -> list[str]:
    """Return the devices that CUDA may use, as CUDA_VISIBLE_DEVICES names them."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in listed.split(",") if name.strip() not in ("", "-1", "NoDevFiles")]
    if shutil.which("nvidia-smi") is None:
        return []
    query = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    return query.stdout.split() if query.returncode == 0 else []


def no_usable_gpu(fault: str) -> InputError:
    """Return the refusal of a run that requires a GPU. `fault` gives the cause in whole sentences."""
    return InputError(
        f"No GPU can be used on {platform.node()}: {fault} "
        "To run on the CPU all the same, add --set compute.require_gpu=false."
    )


def is_leased(device: str) -> bool:
    """Tell whether one of the user's jobs holds `device`."""
    with _try_lease(device) or nullcontext() as lease:
        return lease is None


@contextmanager
def lease_gpu(say: Callable[[str], None] = lambda _: None) -> Iterator[str | None]:
    """Wait for a free device and make it the only visible one. The kernel ends the lease if the job dies.

    `say` is told once that the job waits, and then which device it got.
    """
    devices = visible_gpus()
    given_by_slurm = "SLURM_JOB_ID" in os.environ and len(devices) == 1
    if not devices or given_by_slurm:
        yield None
        return
    for attempt in itertools.count():
        for device in devices:
            if lease := _try_lease(device):
                with lease:
                    os.environ["CUDA_VISIBLE_DEVICES"] = device
                    say(f"leased GPU {device}")
                    yield device
                    return
        if attempt == 0:
            say(f"waiting for a GPU, since your other ctuq jobs hold all of these: {', '.join(devices)}")
        time.sleep(0.5)


def _try_lease(device: str) -> AcquireReturnProxy | None:
    folder = Path(tempfile.gettempdir()) / f"ctuq-gpus-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    try:
        return FileLock(folder / device.replace("/", "-")).acquire(blocking=False)
    except Timeout:
        return None
