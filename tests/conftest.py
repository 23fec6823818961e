"""Fixtures that tests of every part share."""

import gc
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
from filelock import FileLock

SOURCES = Path(__file__).resolve().parents[1] / "workflow"

# Before torch is imported. Its threads spin while they wait, which is ten times slower on a busy machine.
os.environ["OMP_NUM_THREADS"] = "1"
# Many tests compare numbers to the last bit, which a GPU does not repeat. Their subprocesses inherit this.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# Thousands of modules and tests stay alive, and Python would keep searching them for garbage.
gc.set_threshold(50_000)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the slow tests too")


def pytest_collection_modifyitems(config, items):
    """Slow tests run with --all, or if they are named. Workflows come first, so that no worker ends alone."""
    for item in items:
        if item.path.parent.name in ("workflow", "benchmarks") or "open_page" in item.fixturenames:
            item.add_marker("slow")
    if not config.getoption("--all") and config.args_source != config.ArgsSource.ARGS:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    items.sort(key=lambda item: (item.path.name != "test_slurm.py", item.path.parent.name != "workflow"))


@pytest.fixture(autouse=True)
def _ordinary_arithmetic() -> None:
    """A job's code turns on the flushing of subnormal numbers, which must not reach the next test."""
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)


@pytest.fixture(scope="session")
def test_data() -> Path:
    """The folder with the real scans (chest-ct, odd, luna16), which are not part of the repository."""
    if not (named := os.environ.get("CTUQ_TEST_DATA")):
        pytest.skip("needs real scans: set CTUQ_TEST_DATA to the folder that holds chest-ct, odd and luna16")
    if not (Path(named) / "chest-ct").is_dir():
        pytest.fail(f"CTUQ_TEST_DATA is {named}, which holds no chest-ct folder.")
    return Path(named).resolve()


@pytest.fixture(scope="module")
def open_page():
    """`open_page(file, phone=False)` shows it in Chromium, offline. A script's error fails the tests."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    faults = []

    def opened(file: Path, phone: bool = False):
        size = {"width": 360, "height": 760} if phone else {"width": 1280, "height": 720}
        page = browser.new_page(viewport=size, is_mobile=phone, has_touch=phone, offline=True)
        page.on("pageerror", faults.append)
        page.on("request", lambda asked: asked.url.startswith(("file:", "data:")) or faults.append(asked.url))
        page.goto(file.as_uri())
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
        yield opened
        browser.close()
    assert not faults


@pytest.fixture(scope="session")
def build_once(tmp_path_factory: pytest.TempPathFactory) -> Callable[[str, Callable[[Path], object]], Path]:
    """`build_once(name, build)` is a folder that `build` has filled, once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def built(name: str, build: Callable[[Path], object]) -> Path:
        folder, done = shared / name, shared / f"{name}.done"
        with FileLock(shared / f"{name}.lock"):
            if not done.exists():
                if folder.exists():
                    pytest.fail(f"{folder} could not be built: see the first test that asked for it.")
                folder.mkdir()
                build(folder)
                done.touch()
        return folder

    return built


@pytest.fixture(scope="session")
def smoke_study(build_once: Callable[[str, Callable[[Path], object]], Path], pytestconfig) -> Path:
    """A finished `ctuq run smoke`. Copy it before changing it. CTUQ_TEST_STUDY names one that exists."""
    if named := os.environ.get("CTUQ_TEST_STUDY"):
        if not (Path(named) / "report.html").is_file():
            pytest.fail(f"CTUQ_TEST_STUDY is {named}, which is not a finished study.")
        return Path(named).resolve()

    def build(folder: Path) -> None:
        from tests.workflow.forking import Fork

        # With --all it runs as for a user. The quick tests spare each job the start of Python.
        start = subprocess.Popen if pytestconfig.getoption("--all") else Fork
        command = [sys.executable, "-m", "ctuq", "run", "smoke"]
        environment = os.environ | {"PYTHONPATH": str(SOURCES)}
        with (folder / "output.txt").open("w") as output:
            status = start(command, cwd=folder, env=environment, stdout=output, stderr=output).wait()
        assert status == 0, (folder / "output.txt").read_text()

    return build_once("smoke", build) / "results" / "smoke"
