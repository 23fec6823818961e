"""The code in the manual's pages."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
README, REFERENCE = DOCS.parent / "README.md", DOCS.parent / "results" / "reference"
PAGES = [README, DOCS.parent / "CHANGELOG.md", REFERENCE / "README.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page: str, language: str) -> list[str]:
    text = (DOCS / page).read_text(encoding="utf-8")
    found = re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert found, f"{page} has no {language} block"
    return found


def commands(page: str) -> list[list[str]]:
    """The words of each line of the page's shell blocks."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True) for line in lines]
