"""The study through a real slurmctld and slurmd."""

from collections import Counter

from tests.workflow.bench import contents
from tests.workflow.slurm_cluster import gpus_requested, slurm_cluster

SETTINGS = ["cluster.cpu_partition=cpu", "cluster.gpu_partition=gpu", "compute.checkpoint_minutes=0"]
# Ample, so that no job times out on a busy host.
SETTINGS += [f"compute.resources.{kind}.minutes=20" for kind in ("data", "train", "infer", "evaluate")]
# This SLURM keeps no accounts, and nobody else waits for it.
FLAGS = ["--slurm-status-command=squeue", "--slurm-init-seconds-before-status-checks=2"]
FLAGS += ["--seconds-between-status-checks=1"]


def test_a_cluster_gives_the_local_tables_though_a_training_is_cancelled(empty, request):
    with slurm_cluster() as cluster:
        assert """with the character '"' in""" in empty.refusal("--slurm")
        empty.name = "Zoë's study"
        held = empty.trap("dps/seed-0/checkpoint.pt", passes=2)
        with empty.start(
            "tables", "--slurm", *(f"--set={pair}" for pair in SETTINGS), "--", *FLAGS
        ) as started:
            started.wait_until(held.exists)
            (training,) = [job for job in cluster.jobs() if "train_model_wildcards_dps" in job["Comment"]]
            cluster.cancel(training["JobId"])
            run = started.finish()
        jobs = cluster.jobs()
    assert run.status == 0, run.out + run.err
    assert "Training: 1 × dps, 1 × fbpconvnet, on the cluster's GPUs." in run.out

    rules = [job["Comment"].removeprefix("rule_").partition("_wildcards")[0] for job in jobs]
    on_gpus = {"train_model": 3, "draw_samples": 1, "apply_fbpconvnet": 1}
    assert Counter(rule for rule, job in zip(rules, jobs, strict=True) if gpus_requested(job)) == on_gpus
    assert {(job["Partition"], gpus_requested(job)) for job in jobs} == {("cpu", 0), ("gpu", 1)}
    assert {"simulate_scans", "apply_fbp", "calibrate_intervals"} <= set(rules)
    assert not {"split_patients", "describe_study", "summarise"} & set(rules)

    first, second = (job for job in jobs if job["Comment"] == training["Comment"])
    assert [job for job in jobs if job["JobState"] != "COMPLETED"] == [first]
    assert first["JobState"] == "CANCELLED"
    assert (first["TimeLimit"], second["TimeLimit"]) == ("00:20:00", "00:40:00")
    assert (first["MinMemoryNode"], second["MinMemoryNode"]) == ("1000M", "2000M")
    # The third checkpoint was still to be named when the job was cancelled.
    assert "resumed from the checkpoint at step 3 of" in (empty.study / "logs/train/dps-0.log").read_text()
    assert contents(empty.study / "tables") == contents(request.getfixturevalue("original").study / "tables")
