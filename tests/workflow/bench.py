"""Run `ctuq run` in a folder of its own and see which jobs it ran, or only ask which are due."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import psutil

from ctuq.cli.main import main
from ctuq.pipeline import schedule
from tests.workflow.forking import Fork

CHECKOUT = Path(__file__).resolve().parents[2]
TINY = Path(__file__).with_name("tiny.yaml")
# Only against a hang.
PATIENCE_SECONDS = 1200

DATA = {"index/0", "split", "extract/0", "export/all", "simulate/0"}
FBP = {"infer/fbp-0", "score/fbp"}
FBPCONVNET = {"train/fbpconvnet-0", "infer/fbpconvnet-0", "score/fbpconvnet"}
DPS = {"train/dps-0", "infer/dps-0", "score/dps", "calibrate/dps", "detect/dps"}
TRAININGS = {"train/fbpconvnet-0", "train/dps-0"}


def copy_sources(to: Path, source: Path = CHECKOUT, shipped: bool = False) -> Path:
    """As a fresh checkout: the same bytes, with new modification times. The `shipped` study is large."""
    ignored = shutil.ignore_patterns("__pycache__", *["shipped"] * (not shipped))
    for name in ("workflow", "envs", "profiles"):
        shutil.copytree(source / name, to / name, copy_function=shutil.copy, ignore=ignored)
    for name in ("Snakefile", "config.yaml", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(source / name, to / name)
    return to


def contents(folder: Path) -> dict[str, bytes]:
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert files, f"{folder} is empty"
    return files


def survivors(processes: list[psutil.Process], seconds: float = 60) -> list[list[str]]:
    """The commands of the `processes` that have not ended within `seconds`. They are then killed."""
    deadline, alive = time.monotonic() + seconds, {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    alive[process] = process.cmdline()
                    process.kill()
                time.sleep(0.05)
    return list(alive.values())


@dataclass(frozen=True)
class Run:
    """`jobs` are those that started, by the names of their logs."""

    status: int
    out: str
    err: str
    jobs: set[str]


@dataclass
class Bench:
    """`ctuq run` in `folder`, from the checkout `sources`. `options` go to every run.

    Its processes are forks of this one, and so see a test's patches, unless `start_process` is Popen.
    """

    folder: Path
    sources: Path = CHECKOUT
    preset: str = "smoke"
    options: list[str | Path] = field(default_factory=lambda: ["--configfile", TINY])
    name: str = 'Zoë\'s "first" $study'
    program: list[str | Path] = field(default_factory=lambda: [sys.executable, "-m", "ctuq"])
    variables: dict[str, str] = field(default_factory=dict)
    start_process: type[subprocess.Popen] = Fork

    @property
    def study(self) -> Path:
        return self.folder / self.name

    @property
    def environment(self) -> dict[str, str]:
        """Without GPUs, whose results are not the same from run to run."""
        own = {"PYTHONPATH": str(self.sources / "workflow"), "CUDA_VISIBLE_DEVICES": ""}
        return (
            os.environ | own | {"PYTHONDONTWRITEBYTECODE": "", "CTUQ_TEST_SIMPLE_FONTS": "1"} | self.variables
        )

    def run(self, *words: str | Path) -> Run:
        run = self.attempt(*words)
        assert run.status == 0, run.out + run.err
        return run

    def due(self, *words: str | Path) -> dict[str, str | None]:
        """The jobs that a run would start, each with the cause, or None if it is new or only follows."""
        causes = {}

        def review(request, targets, *_):
            with schedule.Run(request, targets, dry_run=True) as run:
                causes.update({name: reason and reason.cause for name, reason in run.review().due.items()})

        with (
            chdir(self.folder),
            patch.dict(os.environ, self.environment),
            patch("ctuq.cli.run.launch", review),
            patch("subprocess.Popen", Fork),
        ):
            main([str(word) for word in ("run", self.preset, "--out", self.name, *self.options, *words)])
        return causes

    def refusal(self, *words: str | Path) -> str:
        """The one message of a run that must stop before any training."""
        run = self.attempt(*words)
        assert run.status == 1, run.out + run.err
        assert run.err.startswith("ctuq: error: "), run.err
        assert run.err.count("\n") == 1, run.err
        assert "Traceback" not in run.out
        assert not any(job.startswith("train") for job in run.jobs)
        return run.err

    def attempt(self, *words: str | Path) -> Run:
        with self.start(*words) as started:
            return started.finish()

    @contextmanager
    def start(self, *words: str | Path) -> Iterator["Started"]:
        started = Started(
            self, [*self.program, "run", self.preset, "--out", self.name, *self.options, *words]
        )
        try:
            yield started
        finally:
            started.kill()

    def snakemake(self, *words: str | Path) -> Run:
        command = [sys.executable, "-m", "snakemake", "--snakefile", self.sources / "Snakefile", *words]
        return Started(self, command).finish()

    def trap(self, pattern: str, passes: int = 0) -> Path:
        """Hold the job that is about to name a file like `pattern`, once it has done so `passes` times.

        The path that is returned exists while the job is held. Its removal or a signal lets the job go on.
        """
        folder = self.folder / "trap"
        folder.mkdir(exist_ok=True)
        (folder / "held").unlink(missing_ok=True)
        (folder / "armed").write_text(json.dumps([pattern, passes]))
        paths = [Path(__file__).with_name("trap"), self.sources / "workflow"]
        self.variables |= {"CTUQ_TEST_TRAP": str(folder), "PYTHONPATH": os.pathsep.join(map(str, paths))}
        return folder / "held"

    def logs(self) -> dict[str, int]:
        logs = self.study / "logs"
        return {str(path.relative_to(logs))[:-4]: path.stat().st_mtime_ns for path in logs.rglob("*.log")}


class Started:
    """A command at work, in a process group of its own."""

    def __init__(self, bench: Bench, command: list[str | Path]) -> None:
        self.bench, self.before = bench, bench.logs()
        self.out, self.err = tempfile.TemporaryFile("w+"), tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = bench.start_process(
            command,
            cwd=bench.folder,
            env=bench.environment,
            stdin=subprocess.DEVNULL,
            stdout=self.out,
            stderr=self.err,
            start_new_session=True,
        )

    def wait_until(self, happened: Callable[[], object], seconds: float = PATIENCE_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not happened():
            assert self.process.poll() is None, self.finish()
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def finish(self) -> Run:
        status = self.process.wait(PATIENCE_SECONDS)
        jobs = {job for job, written in self.bench.logs().items() if written != self.before.get(job)}
        with self.out, self.err:
            self.out.seek(0), self.err.seek(0)
            return Run(status, self.out.read(), self.err.read(), jobs)

    def kill(self) -> None:
        """kill -9 of the launcher, Snakemake and every job."""
        if self.process.poll() is None:
            family = psutil.Process(self.process.pid).children(recursive=True)
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    # A process frees its locks when its last thread has gone.
                    while member.status() != psutil.STATUS_ZOMBIE or member.num_threads() > 1:
                        time.sleep(0.01)
