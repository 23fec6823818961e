"""The report in a real browser, on a laptop's screen and on a phone's."""

import pytest
from playwright.sync_api import expect

from ctuq.report.results import Results

UNFOLD = "document.querySelectorAll('details').forEach(one => one.open = true)"
# For each table: its heading, by how much it is wider than its box, and what is hidden once it is scrolled.
OVERHANGS = """[...document.querySelectorAll('table')].map(table => {
  const box = table.parentElement;
  box.scrollLeft = box.scrollWidth;
  const last = table.rows[0].lastElementChild.getBoundingClientRect();
  const first = table.rows[0].firstElementChild;
  const stays = getComputedStyle(first).position === 'sticky';
  const covered = stays ? first.getBoundingClientRect().right - last.left : 0;
  const hidden = Math.max(last.right - innerWidth, covered);
  return [table.rows[0].innerText, box.scrollWidth - box.clientWidth, hidden];
})"""


@pytest.fixture(params=["laptop", "phone"])
def page(request, open_page, smoke_study):
    page = open_page(smoke_study / "report.html", phone=request.param == "phone")
    yield page
    page.close()


def test_the_first_screen_has_the_three_answers(page, smoke_study):
    results, answers = Results(smoke_study), page.locator(".answers")
    expect(answers).to_be_in_viewport(ratio=1)
    ssim = results.answers["ssim_pred"].sort_values(ascending=False)
    best, risks = ssim.index[0], results.guaranteed.set_index("method")
    for words in [
        f"{len(ssim)} methods rebuilt 6 slices of 6 generated phantoms from 72 simulated X-ray views",
        f"{results.title(best)} comes closest to the truth",
        f"{results.rounded(ssim.iloc[0] - ssim.iloc[1])} above {results.title(ssim.index[1])}",
        f"Yes Over the image, the intervals of {results.title(best)} miss {risks['test_risk'][best]:.1%}",
        f"Inside inserted nodules, they miss {risks['miss_lesion'][best]:.1%}",
    ]:
        expect(answers).to_contain_text(words)


def test_no_table_is_clipped_on_a_laptop_and_each_scrolls_to_its_end_on_a_phone(page):
    page.evaluate(UNFOLD)
    tables, wide = page.evaluate(OVERHANGS), page.viewport_size["width"] > 1000
    assert len(tables) > 25
    assert [heading for heading, wider, hidden in tables if hidden > 1 or (wide and wider > 0)] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_the_navigation_stays_in_reach_and_covers_no_heading(page):
    page.click("nav a[href='#provenance']")
    expect(page.locator("nav")).to_be_in_viewport(ratio=1)
    page.click("nav a[href='#risk']")
    bar, heading = (page.locator(part).bounding_box() for part in ("nav", "#risk h2"))
    assert 0 <= heading["y"] - bar["y"] - bar["height"] < 100


def test_a_figure_enlarges_and_closes(page):
    picture = page.locator("#figure-reconstructions img")
    before = picture.bounding_box()["width"]
    picture.click()
    assert picture.bounding_box()["width"] > 1.19 * before
    page.mouse.click(100, 300)
    assert picture.bounding_box()["width"] == before


def test_each_tables_columns_are_explained_under_it(page):
    table = page.locator("#table-calibration")
    table.locator(".terms summary").click()
    assert table.locator("dt").all_inner_texts() == table.locator("th").all_inner_texts()[1:]
    expect(table.locator("dd").nth(2)).to_contain_text("Mean absolute calibration error")
