"""A real one-node SLURM on loopback, with two made-up GPUs and the partitions `cpu`, `gpu` and `urgent`.

It needs root and Debian's slurmctld, slurmd, slurm-client and munge. It writes to /etc/slurm, because
Snakemake's plug-in drops SLURM_CONF, and so it starts only where CTUQ_TEST_SLURM=1.
"""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

ETC = Path("/etc/slurm")
PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "scancel", "scontrol", "sinfo", "squeue")
# Where clients look for a configuration: Debian's two places, a source build's, and a configless node's.
CONFIGURATIONS = (
    ETC / "slurm.conf",
    ETC / "gres.conf",
    Path("/etc/slurm-llnl/slurm.conf"),
    Path("/usr/local/etc/slurm.conf"),
    Path("/run/slurm/conf/slurm.conf"),
)
# SLURM takes any character device for a GPU. It also schedules a FIFO, but then sets no CUDA_VISIBLE_DEVICES.
DEVICES = ("/dev/null", "/dev/zero")

SLURM_CONF = """\
# Written by ctuq's tests, which remove it. If they were killed, end their daemons and delete it.
ClusterName=ctuq
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=86400
KillWait=10
JobRequeue=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=64000 Gres=gpu:{gpus}
PartitionName=cpu Nodes={host} Default=YES MaxTime=INFINITE State=UP
PartitionName=gpu Nodes={host} MaxTime=INFINITE State=UP
PartitionName=urgent Nodes={host} PriorityTier=2 MaxTime=INFINITE State=UP
"""


@dataclass(frozen=True)
class Cluster:
    """`folder` holds the daemons' logs for as long as the cluster runs."""

    folder: Path

    def jobs(self) -> list[dict[str, str]]:
        """The scheduler's record of every job so far, ended or not, oldest first, under scontrol's names.

        Among them: JobId, JobState, Partition, Comment (Snakemake's rule), TresPerNode and TresPerJob.
        """
        lines = _run("scontrol", "--oneliner", "show", "jobs").splitlines()
        records = [dict(re.findall(r"(\S+?)=(.*?)\s*(?=\s\S+=|$)", line)) for line in lines]
        return sorted(filter(None, records), key=lambda job: int(job["JobId"]))

    def cancel(self, job_id: str) -> None:
        _run("scancel", job_id)

    def preempt(self, mode: str) -> None:
        """Run a job that takes the whole node from the partition `gpu`, whose PreemptMode is `mode`."""
        _run("scontrol", "update", "PartitionName=gpu", f"PreemptMode={mode}")
        _run("sbatch", "--wait", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")

    def requeue(self, job_id: str) -> None:
        _run("scontrol", "requeue", job_id)

    def hurry(self, job_id: str) -> None:
        """Spare a requeued job SLURM's pause of two minutes."""
        _run("scontrol", "update", f"JobId={job_id}", "StartTime=now")


def gpus_requested(job: dict[str, str]) -> int:
    """From a job's record. `--gres` shows in TresPerNode, and `--gpus` in TresPerJob."""
    asked = re.search(r"gpu[:=]?(\d*)", job.get("TresPerNode", "") + job.get("TresPerJob", ""))
    return int(asked[1] or 1) if asked else 0


@contextmanager
def slurm_cluster(cpus: int = 2) -> Iterator[Cluster]:
    """Start the cluster, or skip the test if it is not asked for. Leaves no job, daemon or file behind."""
    if os.environ.get("CTUQ_TEST_SLURM") != "1":
        pytest.skip("starts a SLURM and writes to /etc/slurm: set CTUQ_TEST_SLURM=1, as root, to allow it")
    with ExitStack() as stack:
        # A host has one /etc/slurm, so pytest's workers take turns.
        stack.enter_context(FileLock(Path(tempfile.gettempdir(), f"ctuq-slurm-{os.getuid()}.lock")))
        _check_host()
        # Not pytest's tmp_path: munged wants a short path that every user may enter.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ctuq-slurm-")))
        folder.chmod(0o755)
        for name, text in _configure(folder, cpus).items():
            with (ETC / name).open("x") as file:
                stack.callback((ETC / name).unlink)
                file.write(text)

        options = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        stack.enter_context(_daemon(folder, "munged", "-F", f"--socket={folder}/munge.socket", *options))
        _wait("start munged", (folder / "munge.socket").exists, folder)
        stack.enter_context(_daemon(folder, "slurmctld", "-D"))
        stack.enter_context(_daemon(folder, "slurmd", "-D"))
        _wait("start", lambda: _run("sinfo", "--noheader", "--format=%T", check=False) == "idle", folder)
        stack.callback(_end_jobs, folder)
        yield Cluster(folder)


def _check_host() -> None:
    found = [name for name in ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JOB_ID") if os.environ.get(name)]
    found += [str(path) for path in CONFIGURATIONS if os.path.lexists(path)]
    if found:
        pytest.fail(f"This host has a SLURM configuration ({', '.join(found)}). Use a host without one.")
    if os.geteuid() != 0:
        pytest.fail("The SLURM test needs root, to write to /etc/slurm and to run slurmd.")
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        pytest.fail(f"Not on the PATH: {', '.join(missing)}. Install slurmctld slurmd slurm-client munge.")


def _configure(folder: Path, cpus: int) -> dict[str, str]:
    """Make the key and the devices in `folder`, and return the files that belong in /etc/slurm."""
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    for gpu, device in enumerate(DEVICES):
        (folder / f"gpu{gpu}").symlink_to(device)
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = {"controller_port": one.getsockname()[1], "node_port": other.getsockname()[1]}
    host = socket.gethostname().partition(".")[0]
    return {
        "slurm.conf": SLURM_CONF.format(host=host, folder=folder, cpus=cpus, gpus=len(DEVICES), **ports),
        "gres.conf": f"Name=gpu File={folder}/gpu[0-{len(DEVICES) - 1}]\n",
    }


@contextmanager
def _daemon(folder: Path, *command: str) -> Iterator[None]:
    with (folder / f"{command[0]}.log").open("w") as log:
        # A session of its own keeps Ctrl-C from ending a daemon before its jobs are cancelled.
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder, start_new_session=True
        )
    try:
        yield
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _end_jobs(folder: Path) -> None:
    """Jobs outlive slurmd, so they must end first."""

    def none_left() -> bool:
        if unfinished := _run("squeue", "--noheader", "--format=%i").split():
            _run("scancel", *unfinished, check=False)
        return not unfinished

    _wait("end its jobs", none_left, folder)


def _wait(what: str, done: Callable[[], bool], folder: Path, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            logs = "".join(f"\n{log.name}:\n{log.read_text()[-2000:]}" for log in folder.glob("*.log"))
            pytest.fail(f"The test's SLURM did not {what} in {seconds} s.{logs}")
        time.sleep(0.2)


def _run(*command: str, check: bool = True) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=check, timeout=120).stdout.strip()
