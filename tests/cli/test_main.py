"""What every command shares: the version, paths as users type them, and errors in one line."""

import tomllib

import numpy as np
import pytest

import ctuq
from ctuq.cli import inspect
from ctuq.cli.main import main
from tests.api.scenes import python, refusal
from tests.conftest import SOURCES
from tests.scoring.posterior import gaussian_set

COMMANDS = [
    "inspect PATH",
    "score PATH --out out",
    "score samples.npz --out PATH",
    "reconstruct PATH scans --out out",
    "reconstruct study PATH --out out",
    "reconstruct study scans --out PATH",
    "calibrate study --data PATH --out out",
    "calibrate study --data scans --out PATH",
    "run smoke --data PATH",
    "run smoke --configfile PATH",
    "run smoke --out PATH",
]


def test_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["--version"])
    assert (stopped.value.code, capsys.readouterr().out) == (0, f"ctuq {ctuq.__version__}\n")
    project = tomllib.loads((SOURCES.parent / "pyproject.toml").read_text())["project"]
    assert "version" in project.get("dynamic", ()) or project["version"] == ctuq.__version__


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "path",
    ["~no-such-user/x", "x" * 5000, "new/" + "x" * 300, "x/" * 5000],
    ids=["~", "name", "new", "depth"],
)
def test_a_path_that_cannot_be_is_refused_in_one_short_line(tmp_path, monkeypatch, command, path):
    monkeypatch.chdir(tmp_path)
    message = refusal(*(path if word == "PATH" else word for word in command.split()))
    assert path[:15] in message
    assert "cannot be a path" in message
    assert len(message) < 400
    assert not list(tmp_path.iterdir())


def test_a_quoted_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    np.savez(tmp_path / "samples.npz", **gaussian_set(2))
    main(["score", "~/samples.npz", "--out", "~/out", "--no-figures"])
    assert (tmp_path / "out/tables/ssim.csv").exists()


def test_the_home_of_a_user_who_cannot_log_in_is_a_missing_path():
    assert "does not exist" in refusal("inspect", "~nobody/x")


def test_an_unexpected_exception_is_one_line_unless_its_traceback_is_asked_for(monkeypatch):
    def fail(**_):
        raise ZeroDivisionError("two\nlines")

    monkeypatch.setattr(inspect, "inspect", fail)
    monkeypatch.delenv("CTUQ_TRACEBACK", raising=False)
    expected = "ctuq: error: Unexpected ZeroDivisionError: two lines. Set CTUQ_TRACEBACK=1 to see where."
    assert refusal("inspect", ".") == expected
    monkeypatch.setenv("CTUQ_TRACEBACK", "1")
    with pytest.raises(ZeroDivisionError):
        main(["inspect", "."])


@pytest.mark.parametrize("command", ["score", "calibrate"])
def test_the_help_says_what_krcps_is(capsys, command):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert "krcps, a variant of K-RCPS" in " ".join(capsys.readouterr().out.split())


@pytest.mark.slow
def test_scoring_and_the_statistics_work_without_astra_and_snakemake(tmp_path):
    np.savez(tmp_path / "samples.npz", **gaussian_set(80))
    code = """
import sys
sys.modules.update(astra=None, snakemake=None)  # importing either now raises ModuleNotFoundError
import ctuq, numpy as np
from ctuq.cli.main import main
from matplotlib.figure import Figure
Figure.savefig = lambda _, path, **options: open(path, "wb").close()  # rendering would be half of the time
main(["score", sys.argv[1], "--out", sys.argv[2], "--procedure", "krcps"])
samples, truth = np.load(sys.argv[1]).values()
parts, pooled = ctuq.decompose(samples[0]), samples.reshape(80, -1, 16, 16)
assert np.allclose(parts.mean, pooled[0].mean(0))
assert np.allclose(ctuq.ssim(truth[:1], truth[0]), 1)
assert ctuq.calibration_metrics(pooled.mean(1), pooled.std(1), truth)["mace"] < 0.05
ends = pooled.min(1), pooled.max(1)
low, high = ctuq.calibrate_rcps(*ends, truth).apply(*ends)
assert np.mean((truth < low) | (truth > high)) < 0.1
assert np.isclose(ctuq.upper_bound(np.zeros(50), 0.05, "hoeffding"), np.sqrt(np.log(20) / 100))
"""
    run = python(code, tmp_path / "samples.npz", tmp_path / "out")
    assert run.returncode == 0, run.stderr
    assert "krcps, a variant of K-RCPS" in run.stdout
    assert (tmp_path / "out/figures/risk.png").exists()
