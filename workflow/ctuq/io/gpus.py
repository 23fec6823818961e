"""The GPUs of this host, found without torch, and leases that give each job its own."""

import fcntl
import itertools
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def visible_gpus() -> list[str]:
    """The devices that CUDA may use, as CUDA_VISIBLE_DEVICES names them."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in listed.split(",") if name.strip() not in ("", "-1", "NoDevFiles")]
    if shutil.which("nvidia-smi") is None:
        return []
    query = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    return query.stdout.split() if query.returncode == 0 else []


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
    folder = Path(tempfile.gettempdir()) / f"ctuq-gpus-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    for attempt in itertools.count():
        for device in devices:
            with (folder / device.replace("/", "-")).open("w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                os.environ["CUDA_VISIBLE_DEVICES"] = device
                say(f"leased GPU {device}")
                yield device
                return
        if attempt == 0:
            say(f"waiting for a GPU, since your other ctuq jobs hold all of these: {', '.join(devices)}")
        time.sleep(0.5)
