"""Every command and example of the tutorial and of two how-to pages, in order, beside a smoke study."""

import re
import shlex

import pandas as pd
import pytest

from tests.api.scenes import ctuq_command
from tests.conftest import SOURCES

# The smoke study stands for these.
SETTING_UP = [["./run", "smoke"], ["source", ".venv/bin/activate"]]


def run_page(name, smoke_study, tmp_path, monkeypatch):
    """Returns the names that its Python defines."""
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "smoke").symlink_to(smoke_study)
    monkeypatch.chdir(tmp_path)
    page = (SOURCES.parent / "docs" / name).read_text(encoding="utf-8")
    names = {}
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(block, names)
            continue
        for line in block.replace("\\\n", " ").splitlines():
            program, *words = shlex.split(line, comments=True)
            if [program, *words] not in SETTING_UP:
                assert program == "ctuq"
                ctuq_command(*words)
    return names


@pytest.mark.slow
def test_the_tutorial_runs_and_gives_what_it_says(smoke_study, tmp_path, monkeypatch):
    names = run_page("tutorial.md", smoke_study, tmp_path, monkeypatch)
    assert names["summary"]["guaranteed"].all()
    assert not pd.read_csv("results/fewer/summary.csv")["guaranteed"].any()
    assert names["result"].summary["body_miss_rate"].mean() < 0.1


@pytest.mark.slow
def test_the_page_on_regions_runs(smoke_study, tmp_path, monkeypatch):
    names = run_page("how-to/nodules.md", smoke_study, tmp_path, monkeypatch)
    assert names["samples"].shape == (1, 2, 10, 64, 64)
    assert (tmp_path / "results" / "regions" / "regions.csv").is_file()
    assert (tmp_path / "results" / "drawn-scores" / "tables" / "ssim.csv").is_file()


@pytest.mark.slow
def test_the_commands_and_examples_run(smoke_study, tmp_path, monkeypatch):
    names = run_page("how-to/reconstruct.md", smoke_study, tmp_path, monkeypatch)
    assert (tmp_path / "results" / "scan" / "series-001" / "mean" / "00001.dcm").is_file()
    assert (tmp_path / "results" / "mine" / "study.json").is_file()
    assert names["result"].maps["upper"].shape == (6, 64, 64)
