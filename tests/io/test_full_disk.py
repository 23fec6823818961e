"""A lack of room names its folder, and a temporary folder outlasts no process. /dev/full is a full disk."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import torch

from ctuq.io.full_disk import DiskFull, reported_in, writing_to
from ctuq.io.output_folder import OutputFolder
from ctuq.io.storage import atomic, temporary_folder
from tests.api.scenes import refusal
from tests.conftest import SOURCES

FULL = Path("/dev/full")
pytestmark = pytest.mark.skipif(not FULL.exists(), reason="needs /dev/full")


def save_with_torch():
    with FULL.open("wb") as file:
        torch.save(torch.zeros(10**5), file)


@pytest.mark.parametrize("write", [lambda: FULL.write_text("x"), save_with_torch])
def test_a_failed_write_names_the_folder_of_its_file_or_of_the_whole_output(tmp_path, write):
    with pytest.raises(DiskFull) as full, atomic(tmp_path / "tables/a.csv"):
        write()
    assert (full.value.errno, full.value.filename) == (errno.ENOSPC, str(tmp_path / "tables"))
    out = OutputFolder(tmp_path / "out", "score")
    with pytest.raises(DiskFull) as full, out.staging(resumable=False), atomic(out.stage / "a.csv"):
        write()
    assert full.value.filename == str(out.path)


def test_a_full_temporary_folder_is_not_blamed_on_the_output(tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    out = OutputFolder(tmp_path / "out", "reconstruct")
    with pytest.raises(DiskFull, match="TMPDIR") as full, out.staging(resumable=False), temporary_folder():
        FULL.write_text("x")
    assert full.value.filename == str(temporary)
    assert not any(temporary.iterdir())


def test_an_error_without_a_number_is_a_full_disk_only_if_the_folder_takes_no_more(tmp_path, monkeypatch):
    with pytest.raises(OSError, match=r"^9 requested") as other, writing_to(tmp_path):
        raise OSError("9 requested and 0 written")
    assert not isinstance(other.value, DiskFull)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: FULL.open("wb"))
    with pytest.raises(DiskFull), writing_to(tmp_path):
        raise OSError("9 requested and 0 written")


def test_another_programs_report_names_its_own_path_or_else_the_folder(tmp_path):
    for said, folder in [("", str(tmp_path)), (": '/elsewhere/cache'", "/elsewhere/cache")]:
        full = reported_in(f"OSError: [Errno 28] {os.strerror(errno.ENOSPC)}{said}", tmp_path)
        assert full.filename == folder
    assert reported_in("Permission denied", tmp_path) is None


def test_a_command_names_the_output_when_the_quota_is_used_up(smoke_study, tmp_path, monkeypatch):
    def over_quota(_):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    monkeypatch.setattr(os, "fsync", over_quota)
    source, out = smoke_study / "measurements/test-0.npy", tmp_path / "out"
    message = refusal("reconstruct", smoke_study, source, "--method=fbp", "--out", out)
    assert "quota" in message
    assert f" {out}. " in message


def test_a_full_redirected_output_is_named(smoke_study, monkeypatch):
    with FULL.open("w") as output:
        monkeypatch.setattr(sys, "stdout", output)
        assert "redirected" in refusal("inspect", smoke_study / "data/phantoms/phantom-0000")


def test_a_temporary_folder_goes_when_its_process_group_is_killed(tmp_path):
    code = """
from ctuq.io.storage import temporary_folder
with temporary_folder() as folder:
    (folder / "scan.nii").write_text("private")
    print(flush=True)
    input()
"""
    variables = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(SOURCES)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env=variables, process_group=0, **pipes) as process:
        process.stdout.readline()
        assert list(tmp_path.glob("*/scan.nii"))
        os.killpg(process.pid, signal.SIGKILL)
    deadline = time.monotonic() + 20
    while any(tmp_path.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
