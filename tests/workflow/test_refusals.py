"""What is plainly wrong stops the run before any job, with one message."""

import json

import pytest


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--set", "scan.veiws=36"], "Did you mean scan.views?"),
        (["--set", "rcps.epsilon=2"], "rcps.epsilon is 2"),
        (["--data", "nowhere"], "nowhere does not exist"),
        (["--data", "."], "would lie among the scans"),
        (["--splits", "absent.csv"], "absent.csv cannot be read"),
        (["--configfile", "absent.yaml"], "absent.yaml cannot be read"),
        (["--set", "methods.mine.sampler=absent.py:Mine"], "absent.py, which does not exist"),
        (["--set", "rcps.blocks=33"], "at most the image's side, data.size = 32"),
        (["--", "--no-such-flag"], "Snakemake does not take the flags after --"),
        (["tabels"], "'tabels' is neither a preset"),
        (["figures"], "lacks study.json, tables, summary"),
    ],
)
def test_bad_input_is_refused_before_the_folder_is_made(empty, words, message):
    assert message in empty.refusal(*words)
    assert not list(empty.folder.iterdir())


def test_slurm_without_sbatch_is_refused(empty):
    empty.variables["PATH"] = str(empty.folder)
    assert "needs the command sbatch" in empty.refusal("--slurm")


@pytest.mark.parametrize("target", ["all", "figures"])
@pytest.mark.parametrize(
    ("study", "message"),
    [({"format": 4}, "has the study format 4, and this ctuq reads up to 3"), ({"format": 1}, "is damaged")],
)
def test_a_newer_or_damaged_study_is_refused_and_left_alone(empty, target, study, message):
    empty.study.mkdir()
    (empty.study / "study.json").write_text(json.dumps(study))
    assert message in empty.refusal(target)
    assert [path.name for path in empty.study.iterdir()] == ["study.json"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--config", "scan={veiws: 3}"], "Did you mean scan.views?"),
        (["--directory", "there"], "out=DIR"),
        (["figures"], "lacks study.json"),
    ],
)
def test_plain_snakemake_also_gives_one_message(empty, words, message):
    run = empty.snakemake("--cores", "1", "-n", *words)
    assert run.status == 1
    assert message in run.err
    assert "Traceback" not in run.out + run.err
