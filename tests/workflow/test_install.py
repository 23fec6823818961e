"""An installed ctuq carries its workflow, and runs in any folder. The dependencies are this environment's."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.api.shapes import write_chest
from tests.workflow.bench import CHECKOUT, contents, copy_sources


def call(*command, **where):
    done = subprocess.run(command, capture_output=True, text=True, **where)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def install(what, bench):
    """Make `bench` run what pip installs from `what`, and return the path of its command."""
    site = bench.folder / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    call(*pip, "--target", site, what)
    # In a real installation, ctuq's folder lies among those of its libraries.
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if "ctuq" not in library.name and not (site / library.name).exists():
            (site / library.name).symlink_to(library)
    bench.variables = {"PYTHONPATH": str(site)}
    where = "import ctuq.layout; print(ctuq.layout.ROOT)"
    root = subprocess.check_output([sys.executable, "-c", where], env=bench.environment, text=True)
    assert root.strip() == str(site / "ctuq" / "bundled")
    return site / "bin" / "ctuq"


def check_ranges(wheel):
    """The wheel asks for ranges that admit the pins."""
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        lines = [line for line in archive.read(name).decode().splitlines() if "extra ==" not in line]
    ranges = [Requirement(line.partition(": ")[2]) for line in lines if line.startswith("Requires-Dist")]
    pins = map(Requirement, (CHECKOUT / "envs" / "requirements.txt").read_text().split())
    pinned = {pin.name: next(iter(pin.specifier)).version for pin in pins}
    assert {asked.name for asked in ranges} == pinned.keys()
    for asked in ranges:
        assert pinned[asked.name] in asked.specifier
        assert {one.operator for one in asked.specifier} == {">=", "<"}


def check_chest(bench, program):
    """The trained study comes along, and works in a folder that holds nothing."""
    (folder := bench.folder / "anywhere").mkdir()
    write_chest(scan := bench.folder / "scan.nii")
    printed = call(program, "reconstruct", "chest", scan, "--out", "maps", cwd=folder, env=bench.environment)
    assert "With 95% confidence" in printed
    assert (folder / "maps" / "series-001" / "upper.nii.gz").is_file()
    assert (folder / "maps" / "viewer.html").is_file()


@pytest.fixture
def checkout(tmp_path):
    return copy_sources(tmp_path / "checkout", shipped=True)


def test_a_wheel_gives_the_tables_of_the_checkout_from_nothing(empty, checkout, original, tmp_path):
    # As for a release, the wheel is built from the source distribution.
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", checkout)
    shutil.rmtree(checkout)
    program = install(wheel := next(tmp_path.glob("dist/*.whl")), empty)
    check_ranges(wheel)
    empty.run()
    assert contents(empty.study / "tables") == contents(original.study / "tables")
    assert (empty.study / "report.html").is_file()
    check_chest(empty, program)


def test_an_install_from_git_carries_on_a_study_and_records_its_commit(finished, checkout):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "--message", "All"]):
        call(*git, *words, cwd=checkout)
    commit = call(*git, "rev-parse", "HEAD", cwd=checkout)
    install(f"git+{checkout.as_uri()}", finished)
    assert (finished.folder / "site/ctuq/shipped/chest.ctuq").is_file()
    shutil.rmtree(checkout)

    assert not finished.run().jobs
    assert finished.run("scores", "--set", "rcps.delta=0.1").jobs == {
        "calibrate/dps",
        "detect/dps",
        "describe",
    }
    assert json.loads((finished.study / "study.json").read_text())["commit"] == commit
