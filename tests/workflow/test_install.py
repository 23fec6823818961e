"""An installed ctuq carries its workflow, and runs in any folder. The dependencies are this environment's."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.workflow.bench import contents, copy_sources


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def install(what, bench):
    """Make `bench` run the command that pip installs from `what`."""
    site = bench.folder / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    call(*pip, "--target", site, what)
    # In a real installation, ctuq's folder lies among those of its libraries.
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if "ctuq" not in library.name and not (site / library.name).exists():
            (site / library.name).symlink_to(library)
    bench.program, bench.variables = [site / "bin" / "ctuq"], {"PYTHONPATH": str(site)}
    where = "import ctuq.layout; print(ctuq.layout.ROOT)"
    root = subprocess.check_output([sys.executable, "-c", where], env=bench.environment, text=True)
    assert root.strip() == str(site / "ctuq" / "bundled")


@pytest.fixture
def checkout(sources, tmp_path):
    return copy_sources(tmp_path / "checkout", sources)


def test_a_wheel_gives_the_tables_of_the_checkout_from_nothing(empty, checkout, original, tmp_path):
    # As for a release, the wheel is built from the source distribution.
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", checkout)
    shutil.rmtree(checkout)
    install(next(tmp_path.glob("dist/*.whl")), empty)
    empty.run()
    assert contents(empty.study / "tables") == contents(original.study / "tables")
    assert (empty.study / "report.html").is_file()


def test_an_install_from_git_carries_on_a_study_and_records_its_commit(finished, checkout):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "--message", "All"]):
        call(*git, *words, cwd=checkout)
    commit = call(*git, "rev-parse", "HEAD", cwd=checkout)
    install(f"git+{checkout.as_uri()}", finished)
    shutil.rmtree(checkout)

    # No job is stale, so every source file that a job runs is installed as it is in the checkout.
    assert not finished.run().jobs
    assert finished.run("scores", "--set", "rcps.delta=0.1").jobs == {
        "calibrate/dps",
        "detect/dps",
        "describe",
    }
    assert json.loads((finished.study / "study.json").read_text())["commit"] == commit
