"""The study through a real slurmctld and slurmd."""

import shutil
from collections import Counter

from tests.workflow.bench import contents
from tests.workflow.slurm_cluster import gpus_requested, slurm_cluster

SETTINGS = ["cluster.cpu_partition=cpu", "cluster.gpu_partition=gpu", "compute.checkpoint_minutes=0"]
# Ample, so that no job times out on a busy host.
SETTINGS += [f"compute.resources.{kind}.minutes=20" for kind in ("data", "train", "infer", "evaluate")]
# This SLURM keeps no accounts, and nobody else waits for it.
FLAGS = ["--slurm-status-command=squeue", "--slurm-init-seconds-before-status-checks=2"]
FLAGS += ["--seconds-between-status-checks=1"]


def test_a_cluster_gives_the_local_tables_though_a_training_is_cancelled(finished, original):
    """A job of each kind is submitted. Each starts Snakemake twice, so the rest of the study runs here."""
    files = ["scores/dps/rules.json", "predictions/fbp/test-0.npy", "predictions/fbpconvnet/test-0.npy"]
    for name in ("models/dps", "receipts/infer"):
        shutil.rmtree(finished.study / name)
    with slurm_cluster() as cluster:
        assert """with the character '"' in""" in finished.refusal("--slurm")
        finished.name = finished.study.rename(finished.folder / "Zoë's study").name
        held = finished.trap("dps/seed-0/checkpoint.pt", passes=2)
        options = [f"--set={pair}" for pair in SETTINGS]
        with finished.start("train", "--slurm", *options, "--", *files, *FLAGS) as started:
            started.wait_until(held.exists)
            (training,) = [job for job in cluster.jobs() if "train_model_wildcards_dps" in job["Comment"]]
            cluster.cancel(training["JobId"])
            run = started.finish()
        assert run.status == 0, run.out + run.err
        assert not any(job.startswith(("train", "infer", "calibrate")) for job in finished.run("tables").jobs)
        assert contents(finished.study / "tables") == contents(original.study / "tables")
        for rule, job in {"summarise": "describe", "split_patients": "split"}.items():  # on the login node
            (finished.study / f"receipts/{job}.json").unlink()
            assert job in finished.run("tables", "--slurm", "--", "--until", rule, *FLAGS).jobs
        jobs = cluster.jobs()
    assert "Training: 1 × dps, on the cluster's GPUs." in run.out

    rules = [job["Comment"].removeprefix("rule_").partition("_wildcards")[0] for job in jobs]
    on_gpus = {"train_model": 2, "draw_samples": 1, "apply_fbpconvnet": 1}
    assert Counter(rule for rule, job in zip(rules, jobs, strict=True) if gpus_requested(job)) == on_gpus
    assert {(job["Partition"], gpus_requested(job)) for job in jobs} == {("cpu", 0), ("gpu", 1)}
    assert {"apply_fbp", "calibrate_intervals"} <= set(rules)
    assert not {"split_patients", "describe_study", "summarise"} & set(rules)

    first, second = (job for job in jobs if job["Comment"] == training["Comment"])
    assert [job for job in jobs if job["JobState"] != "COMPLETED"] == [first]
    assert first["JobState"] == "CANCELLED"
    assert (first["TimeLimit"], second["TimeLimit"]) == ("00:20:00", "00:40:00")
    assert (first["MinMemoryNode"], second["MinMemoryNode"]) == ("1000M", "2000M")
    # The third checkpoint was still to be named when the job was cancelled.
    assert "resumed from the checkpoint at step 3 of" in (finished.study / "logs/train/dps-0.log").read_text()


def test_a_training_stops_without_a_usable_gpu_and_resumes_when_preempted(finished, original):
    def submit(*words, flags=()):
        options = [f"--set={pair}" for pair in SETTINGS]
        return finished.start("train", "--slurm", *options, *words, "--", *FLAGS, *flags)

    def record(job_id):
        return next(job for job in cluster.jobs() if job["JobId"] == job_id)

    with slurm_cluster() as cluster:
        finished.name = finished.study.rename(finished.folder / "study").name
        shutil.rmtree(finished.study / "models/dps")
        held = finished.trap("dps/seed-0/checkpoint.pt", passes=1)
        with submit("--set=compute.require_gpu=true", flags=["--retries=0"]) as started:
            refused = started.finish()
        assert refused.status == 1
        assert refused.err.startswith("ctuq: error: train/dps-0: No GPU can be used on "), refused.err

        with submit() as started:
            started.wait_until(held.exists)
            training = cluster.jobs()[-1]["JobId"]
            cluster.preempt("REQUEUE")
            finished.trap("dps/seed-0/checkpoint.pt", passes=1)
            cluster.hurry(training)
            started.wait_until(held.exists)
            # Here SLURM does not requeue, and the user does as the cluster page says.
            cluster.preempt("CANCEL")
            assert record(training)["JobState"] == "PREEMPTED"
            cluster.requeue(training)
            cluster.hurry(training)
            run = started.finish()
        assert run.status == 0, run.out + run.err
        assert (record(training)["JobState"], record(training)["Restarts"]) == ("COMPLETED", "2")
    assert "resumed from the checkpoint at step 4 of" in (finished.study / "logs/train/dps-0.log").read_text()
    weights = "models/dps/seed-0/weights.pt"
    assert (finished.study / weights).read_bytes() == (original.study / weights).read_bytes()
