"""How `ctuq score` owns --out: beside another run, after a kill, and among the user's files."""

import multiprocessing
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from ctuq.io.output_folder import OutputFolder
from tests.scoring.posterior import contents, gaussian_set, score


def score_until_killed(folder, path):
    """Score, and die at the moment when a file is about to be moved to `path`."""
    replace = Path.replace
    Path.replace = lambda old, new: os.kill(os.getpid(), signal.SIGKILL) if new == path else replace(old, new)
    score(folder, gaussian_set())


def test_a_second_run_is_turned_away_while_the_first_is_at_work(tmp_path):
    with OutputFolder(tmp_path / "out", "score").staging(resumable=False):
        (work := tmp_path / "out/.ctuq-score/stage/half.csv").write_text("half")
        with pytest.raises(SystemExit, match="Another run is at work"):
            score(tmp_path, gaussian_set())
        assert work.read_text() == "half"
    assert (score(tmp_path, gaussian_set()) / "tables/ssim.csv").exists()


@pytest.mark.slow
@pytest.mark.parametrize("before", [".ctuq-score/scratch/test.npy", "score.json", "maps/000003.npz"])
def test_the_next_run_clears_all_that_a_killed_one_left(tmp_path, before):
    out = tmp_path / "out"
    killed = multiprocessing.get_context("fork").Process(
        target=score_until_killed, args=(tmp_path, out / before)
    )
    killed.start()
    killed.join()
    assert killed.exitcode == -signal.SIGKILL
    assert contents(out)
    assert not (out / "tables/ssim.csv").exists()
    fewer = gaussian_set(2)
    assert contents(score(tmp_path, fewer)) == contents(score(tmp_path, fewer, out="fresh"))
    assert not list(out.glob(".*"))


@pytest.mark.slow
def test_each_result_that_the_user_edited_is_kept(tmp_path, capsys):
    first = contents(out := score(tmp_path, gaussian_set()))
    edits = {f"kept/{number}/tables/ssim.tex": f"edit {number}".encode() for number in (1, 2)}
    for name, edit in edits.items():
        (out / "tables/ssim.tex").write_bytes(edit)
        score(tmp_path, gaussian_set())
        assert name in capsys.readouterr().out
    assert contents(out) == first | edits


@pytest.mark.slow
@pytest.mark.parametrize("name", ["maps/000000.npz", "maps/000007.npz"], ids=["rewritten", "removed"])
def test_samples_saved_over_an_earlier_result_are_never_replaced(tmp_path, name):
    out = score(tmp_path, gaussian_set())
    np.savez(out / name, **gaussian_set(2))
    before = contents(out)
    with pytest.raises(SystemExit, match="an input"):
        score(tmp_path, out / name)
    assert contents(out) == before


@pytest.mark.slow
def test_samples_may_lie_beside_their_results(tmp_path):
    np.savez(tmp_path / "samples.npz", **gaussian_set())
    before = contents(tmp_path)
    for _ in range(2):
        score(tmp_path, tmp_path, out=".")
    assert before.items() < contents(tmp_path).items()
