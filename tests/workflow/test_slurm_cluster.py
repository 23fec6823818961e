import subprocess

import psutil
import pytest

from tests.workflow.slurm_cluster import CONFIGURATIONS, gpus_requested, slurm_cluster


def test_the_cluster_starts_only_when_asked_for(monkeypatch):
    monkeypatch.delenv("CTUQ_TEST_SLURM", raising=False)
    with pytest.raises(pytest.skip.Exception, match="CTUQ_TEST_SLURM=1"), slurm_cluster():
        pass


def test_a_hosts_own_configuration_is_refused_and_left_alone(monkeypatch, tmp_path):
    own = tmp_path / "slurm.conf"
    own.write_text("ClusterName=real")
    monkeypatch.setenv("CTUQ_TEST_SLURM", "1")
    monkeypatch.setattr("tests.workflow.slurm_cluster.CONFIGURATIONS", [own])
    with pytest.raises(pytest.fail.Exception, match="has a SLURM configuration"), slurm_cluster():
        pass
    assert own.read_text() == "ClusterName=real"


def test_the_cluster_hands_out_gpus_on_loopback_and_leaves_nothing(tmp_path):
    def submit(script, *options):
        subprocess.run(["sbatch", f"--wrap={script}", *options], cwd=tmp_path, check=True, timeout=120)

    before = set(psutil.Process().children())
    with slurm_cluster() as cluster:
        daemons = set(psutil.Process().children()) - before
        sockets = [one for daemon in daemons for one in daemon.net_connections() if one.status == "LISTEN"]
        assert [one.laddr.ip for one in sockets] == ["127.0.0.1"] * 2
        submit("sleep 600")
        submit("srun printenv CUDA_VISIBLE_DEVICES > one", "--wait", "--partition=gpu", "--gres=gpu:1")
        submit("srun printenv CUDA_VISIBLE_DEVICES > two", "--wait", "--partition=gpu", "--gpus=2")
        jobs = [(job["Partition"], gpus_requested(job), job["JobState"]) for job in cluster.jobs()]

    assert jobs == [("cpu", 0, "RUNNING"), ("gpu", 1, "COMPLETED"), ("gpu", 2, "COMPLETED")]
    assert [(tmp_path / name).read_text() for name in ("one", "two")] == ["0\n", "0,1\n"]
    assert not any(daemon.is_running() for daemon in daemons)
    assert not any(path.exists() for path in (*CONFIGURATIONS, cluster.folder))
