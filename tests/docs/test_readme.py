import re

import pandas as pd
import pytest

from tests.docs.pages import DOCS

README = DOCS.parent / "README.md"
REFERENCE = DOCS.parent / "results" / "reference"
PAGES = [README, REFERENCE / "README.md", *sorted(DOCS.glob("*.md"))]
# The table, rows and column behind each column of the README's results.
COLUMNS = [
    ("ssim", "member == 'ensemble'", "ssim_pred"),
    ("calibration", "member == 'ensemble' and region == 'body'", "mace"),
    ("rcps", "procedure == 'additive' and bound == 'wsr'", "mean_width_hu"),
    ("rcps", "procedure == 'additive' and bound == 'wsr'", "test_risk"),
    ("shift", "shift == 'metal' and uncertainty == 'epistemic'", "ratio"),
    ("shift", "shift == 'metal' and uncertainty == 'epistemic'", "auroc"),
]


@pytest.mark.parametrize("method", ["fbp", "fbpconvnet", "dps", "crps", "crps_shared"])
def test_the_results_are_the_reference_runs(method):
    (row,) = re.findall(rf"^\| `?{method}\b.*", README.read_text("utf-8"), re.MULTILINE | re.IGNORECASE)
    for cell, (name, rows, column) in zip(row.split("|")[2:-1], COLUMNS, strict=True):
        table = pd.read_csv(REFERENCE / f"{name}.csv", dtype={"member": str}).fillna({"member": "ensemble"})
        values = table.query(f"method == '{method}' and {rows}")[column]
        shown = cell.strip(" ×HU")
        assert "".join(f"{value:.{len(shown.partition('.')[2])}f}" for value in values) == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(DOCS.parent)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
