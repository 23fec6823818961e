import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import pytest

from ctuq.io.gpus import lease_gpu, visible_gpus
from ctuq.layout import PACKAGE

JOB = """
import os, sys
from ctuq.io.gpus import lease_gpu
with lease_gpu():
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def host(monkeypatch, tmp_path):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    for name, value in {
        "CUDA_VISIBLE_DEVICES": "2,5",
        "TMPDIR": tmp_path,
        "PYTHONPATH": PACKAGE.parent,
    }.items():
        monkeypatch.setenv(name, str(value))


def test_each_job_gets_its_own_device_and_a_killed_job_frees_it():
    with ExitStack() as stack:

        def start():
            job = subprocess.Popen([sys.executable, "-c", JOB], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(job)
            stack.callback(job.kill)
            return job

        holders = {job.stdout.readline(): job for job in [start(), start()]}
        assert holders.keys() == {b"2\n", b"5\n"}
        third = start()
        holders[b"5\n"].kill()
        assert third.stdout.readline() == b"5\n"


def test_a_job_that_waits_says_so_once(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    monkeypatch.setattr(tempfile, "tempdir", None)
    said, pauses = [], []
    with ExitStack() as other:
        other.enter_context(lease_gpu())
        monkeypatch.setattr(time, "sleep", lambda _: other.close() if len(pauses) == 3 else pauses.append(1))
        with lease_gpu(said.append):
            assert [news.partition(",")[0] for news in said] == ["waiting for a GPU", "leased GPU 2"]


def test_the_device_that_slurm_gave_is_kept(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    # Under cgroups every job on a node calls its own device 0, so none may wait for another.
    with lease_gpu() as one, lease_gpu() as other:
        assert (one, other, os.environ["CUDA_VISIBLE_DEVICES"]) == (None, None, "0")


@pytest.mark.parametrize("hidden", ["", "-1", "NoDevFiles"])
def test_hidden_devices_are_not_counted(monkeypatch, hidden):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
    assert visible_gpus() == []


@pytest.mark.parametrize(
    ("script", "found"), [("echo GPU-a; echo GPU-b", ["GPU-a", "GPU-b"]), ("echo No driver; exit 9", [])]
)
def test_without_the_variable_nvidia_smi_names_the_devices(monkeypatch, tmp_path, script, found):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert visible_gpus() == found
