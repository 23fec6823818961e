"""A disc study's page, tables and figures speak of discs and attenuation, and keep their digits."""

import re

import pytest
from matplotlib.text import Text

from ctuq.io.tables import read_stored
from ctuq.methods.registry import MethodSpec
from ctuq.report.figures.drawing import draw
from ctuq.report.overview import headline
from ctuq.report.page import render
from ctuq.report.results import Results
from tests.report.synthetic import make_study
from tests.report.test_page import small_copy, words

FOREIGN = re.compile(r"\bHU\b|_hu\b|(?i:hounsfield|patient|lung|bone|body|chest|luna|metal|lesion)")
OF_THE_SOURCES = re.compile(
    r"(?i:published|the paper's (?:table|figure)|departs|judged|verdict|contradicts \d)"
)
# A number with decimals of which none is significant, and a 0 that is given as an error or a width.
ZERO = re.compile(r"(?<![\d.])0\.0+(?!\d)|(?:RMSE|mean|at|of|:) 0 /mm(?!, which)")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return make_study(
        tmp_path_factory.mktemp("discs"),
        samplers=["mine"],
        plugins=["mine"],
        shifts=[],
        calibration=14,
        test=14,
        layer={
            "data": {"domain": "disc"},
            "shift": {"kinds": []},
            "rcps": {"epsilon": 0.3, "procedures": ["additive", "scaled", "krcps", "tissue", "entrywise"]},
        },
    )


@pytest.fixture(scope="module")
def discs(study, tmp_path_factory):
    return small_copy(study, tmp_path_factory.mktemp("copy"))


@pytest.fixture(scope="module")
def page(discs):
    return render(discs)


def test_a_users_words_stay_as_they_are(discs):
    results = Results(discs.folder)
    results.specs["mine"] = MethodSpec("Patient body", "a sampler of tissue")
    assert "Patient body : a sampler of tissue" in words(render(results))


def test_the_scan_finds_the_words_of_a_chest_study(studies):
    text = headline(studies["whole"])
    assert {"HU", "patient", "Body"} <= set(FOREIGN.findall(text))
    assert OF_THE_SOURCES.search(text)
    assert len(ZERO.findall("+0.0 (-0.00 to 0.001) RMSE 0 /mm 10.0")) == 3


def test_the_page_speaks_of_discs_and_judges_no_source(page):
    text = words(page)
    assert not FOREIGN.findall(text)
    assert not OF_THE_SOURCES.findall(text)
    assert "neither reproduces nor refutes them" in text
    assert "By region gives that guarantee for each of acrylic, holes and edges" in text


def test_the_page_has_every_figure_and_no_dead_link(discs, page):
    assert sorted(re.findall(r'id="figure-([^"]*)"', page)) == sorted(discs.figures)
    assert all(f'id="{link}"' in page for link in re.findall(r'href="#([^"]*)"', page))
    assert "<body>" in page
    assert "body {" in page


def test_values_per_mm_keep_three_figures_wherever_they_are_quoted(discs, page):
    text, printed = words(page), headline(discs.folder)
    assert not FOREIGN.findall(printed) + OF_THE_SOURCES.findall(printed) + ZERO.findall(printed)
    assert not ZERO.findall(text.split("Risk control The raw intervals")[0])
    ssim, rcps, gaps = (
        read_stored(discs.folder / f"tables/{name}.csv") for name in ("ssim", "rcps", "differences")
    )
    rmse = ssim.query("member == 'ensemble'")["rmse_per_mm"].item()
    rule = rcps.query("chosen and procedure == 'additive'").iloc[0]
    gap = gaps.query("metric == 'rmse_per_mm' and first == 'mine' and second == 'fbp'")["difference"].item()
    for where, lead, value in [
        (text, r"RMSE over all test slices.*? mine", rmse),
        (printed, r"mine(?: +[\d.]+){4} +", rmse),
        (text, "at a mean width of", rule["mean_width_per_mm"]),
        (text, "Mean width in the disc .*? mine", rule["body_width_per_mm"]),
        (text, "The additive λ .*? mine", rule["lambda_per_mm"]),
        (text, "Additive WSR ok 14 [-\\d.]+", rule["lambda_per_mm"]),
        (text, r"mine − FBP \S+ \(.*?\)", gap),
    ]:
        assert float(re.search(rf"{lead} ?(-?\d+\.\d+)", where)[1]) == pytest.approx(value, rel=0.006), lead


def test_tables_for_people_have_the_discs_words_and_digits(study):
    for path in [*study.glob("tables/*.md"), *study.glob("tables/*.tex")]:
        assert not FOREIGN.findall(path.read_text()), path.name
    for name in ("ssim", "rcps"):
        head, _, *rows = (
            line.split(" | ") for line in (study / f"tables/{name}.md").read_text().splitlines()
        )
        cells = [cell for row in rows for key, cell in zip(head, row, strict=True) if "_per_mm" in key]
        assert cells
        assert not ZERO.findall(" ".join(cells))
    assert not any("_hu" in path.read_text() for path in study.glob("[ts][au]*/*.csv"))
    assert read_stored(study / "tables/claims.csv").empty


@pytest.mark.slow
def test_figures_have_the_discs_words_and_legible_ticks(discs):
    labels = {}
    for name in discs.figures:
        figure = draw(name, discs)
        (width, height), ink = figure.get_size_inches(), figure.get_tightbbox()
        assert min(ink.x0, ink.y0, width - ink.x1, height - ink.y1) > -1e-6, name
        labels[name] = " ".join(text.get_text() for text in figure.findobj(Text))
        assert not re.search(r"(?i:tissue)|(RMSE|mean) 0\.?0* ", labels[name]), name
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if "10⁻³" in axis.get_label_text():
                ticks = [float(text.get_text().replace("−", "-")) for text in axis.get_ticklabels()]
                assert len(ticks) > 2, name
                assert ticks == pytest.approx(1000 * axis.get_ticklocs()), name
    assert not FOREIGN.findall(" ".join(labels.values()))
    for name in ("reconstructions", "uncertainty-mine", "risk", "widths", "profile", "training"):
        assert "/mm)" in labels[name], name
