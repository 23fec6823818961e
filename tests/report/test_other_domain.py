"""A made-up domain goes through the same steps as the chest, and only its own words and numbers appear."""

import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.text import Text

from ctuq.domains import choice
from ctuq.domains.domain import Window
from ctuq.report.figures.drawing import draw
from ctuq.report.overview import headline
from ctuq.report.page import render
from ctuq.report.results import Results
from tests.report.synthetic import make_study
from tests.report.test_page import small_copy, words

pytestmark = pytest.mark.slow

CHEST_WORDS = re.compile(r"\bHU\b|(?i:lung|bone|soft.tissue|chest)")
CASTING = replace(
    choice.CHEST,
    name="casting",
    unit="1/m",
    low=0.0,
    high=50.0,
    water=13.0,
    foreground=lambda image: image > 0.15,
    regions={"resin": "Resin", "insert": "Insert"},
    region_labels=lambda image: np.select([image > 0.33, image > 0.15], [1, 0], 2),
    windows={"overview": Window("full", 0, 25), "detail": Window("resin", 10, 16), "wide": Window("", 0, 50)},
    remarks={},
)


@pytest.fixture(scope="module")
def casting(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choice, "CHEST", CASTING)
        yield small_copy(make_study(tmp_path_factory.mktemp("casting")), tmp_path_factory.mktemp("copy"))


def test_lengths_are_in_the_domains_unit_and_misses_in_its_regions(studies, casting):
    chest = Results(studies["whole"])
    for table, column in (("ssim", "rmse_hu"), ("rcps", "lambda_hu"), ("rcps", "mean_width_before_hu")):
        np.testing.assert_allclose(casting.table(table)[column], chest.table(table)[column] * 50 / 4000)
    by_region = casting.table("rcps", procedure="tissue", chosen=True).filter(like="miss_")
    assert list(by_region) == ["miss_resin", "miss_insert", "miss_worst_block"]
    assert (by_region[["miss_resin", "miss_insert"]] <= 0.1).all(axis=None)


def test_figures_use_the_domains_unit_regions_and_windows(casting):
    figures = {name: draw(name, casting) for name in casting.figures}
    labels = {name: " ".join(map(Text.get_text, figure.findobj(Text))) for name, figure in figures.items()}
    assert not CHEST_WORDS.findall(" ".join(labels.values()))
    for name in ("reconstructions", "metal-dps", "shifts", "risk", "widths", "profile", "training"):
        assert "1/m" in labels[name], name
    assert re.search(r"RMSE 0\.\d\d 1/m", labels["reconstructions"])
    assert "Resin Insert" in labels["tissues"]
    whole, inset = figures["reconstructions"].axes[0].images[:2]
    assert (whole.get_clim(), inset.get_clim()) == ((0, 25), (10, 16))
    np.testing.assert_allclose(whole.get_array(), 50 * casting.examples["truth"][0])


def test_the_page_and_the_headline_speak_of_the_domain_alone(casting):
    # The list of settings has the name under which the fixture puts this domain.
    text = words(render(casting)).replace("data.domain chest", "", 1)
    assert not CHEST_WORDS.findall(text + headline(casting.folder))
    assert "0 is 0 1/m and 1 is 50 1/m" in text
    assert "in the resin window (10 to 16 1/m)" in text
    assert "for each of resin and insert at once" in text
    assert "Misses in insert" in text
