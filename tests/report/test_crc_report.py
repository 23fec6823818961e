"""Wherever the report shows conformal risk control, it says that the guarantee is weaker."""

import numpy as np
import pytest

from ctuq.io.tables import write_csv
from ctuq.report.captions import measured
from ctuq.report.figures.drawing import draw
from ctuq.report.overview import headline
from ctuq.report.page import render
from ctuq.report.results import Results
from tests.report.synthetic import make_study
from tests.report.test_page import STORED, small_copy, words

pytestmark = pytest.mark.slow

WEAKER = "This guarantee of conformal risk control is weaker"


@pytest.fixture(scope="module")
def nine(tmp_path_factory):
    options = {"samplers": ["dps"], "fbpconvnet": False, "shifts": [], "layer": {"rcps": {"bound": "crc"}}}
    study = make_study(tmp_path_factory.mktemp("nine"), calibration=9, **options)
    return small_copy(study, tmp_path_factory.mktemp("copy"))


def legend(results):
    return set(draw("risk", results).axes[0].get_legend_handles_labels()[1])


def test_a_study_under_crc_states_its_guarantee_and_no_confidence(nine):
    findings, _, rest = words(render(nine)).partition("The main numbers")
    for text in (findings, rest, " ".join(headline(nine.folder).split())):
        assert WEAKER in text
        assert "% confidence" not in text
    assert headline(nine.folder).isascii()
    assert all("weaker" in measured(name, nine) for name in ("risk", "losses", "tissues"))
    (claim,) = nine.table("claims", name="rcps").itertuples()
    assert claim.measured == "infeasible: needs at least 29 calibration patients, has 9"


def test_under_another_bound_only_the_rows_and_curves_of_crc_are_called_weaker(studies, tmp_path):
    results = small_copy(studies["whole"], tmp_path)
    assert words(render(results)).count(WEAKER) == 1
    assert "With 95% confidence" in " ".join(headline(tmp_path).split())
    assert ["weaker" in measured(name, results) for name in ("risk", "losses")] == [True, False]


def test_the_figure_draws_only_the_curves_that_there_are(nine, tmp_path):
    assert {"Test risk", "CRC (in expectation)"} <= legend(nine)
    curves = small_copy(nine.folder, tmp_path).summary("risk_curves")
    write_csv(curves.assign(test_risk=np.nan), tmp_path / "summary" / "risk_curves.csv")
    assert legend(nine) - legend(Results(tmp_path)) == {"Test risk"}


def test_a_study_from_before_crc_does_not_mention_it(tmp_path):
    results = small_copy(STORED / "format-1" / "study", tmp_path)
    assert "WSR" in legend(results)
    assert "CRC" not in words(render(results)) + "".join(legend(results))


def test_the_legend_of_every_bound_fits_under_one_samplers_panels(nine):
    figure = draw("risk", nine)
    (shown,) = figure.legends
    assert len(shown.get_texts()) == 7
    assert 0 <= shown.get_window_extent().x0 < shown.get_window_extent().x1 <= figure.bbox.width
