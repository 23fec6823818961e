"""What is said of a method comes from its `MethodSpec`, and never from its name."""

from dataclasses import replace

import pytest

from ctuq.methods.registry import METHODS
from ctuq.report.figures.drawing import draw
from ctuq.report.page import render
from ctuq.report.results import Results
from tests.report.synthetic import make_study
from tests.report.test_page import small_copy, words

pytestmark = pytest.mark.slow

NAMES = ["fbpconvnet", "dps", "crps"]


@pytest.fixture(scope="module")
def namesakes(tmp_path_factory):
    """Plug-ins with the names of built-in methods, beside the built-in `crps_shared`."""
    folder = tmp_path_factory.mktemp("namesakes")
    study = make_study(folder, samplers=[*NAMES, "crps_shared"], plugins=NAMES, shifts=[], calibration=4)
    return small_copy(study, tmp_path_factory.mktemp("copy"))


def test_a_plugin_with_a_built_in_name_is_not_judged_as_the_papers_method(studies, namesakes):
    assert set(Results(studies["whole"]).table("claims", method="dps")["note"]) == {"the test data differ"}
    claims = namesakes.table("claims", method="dps").set_index("name")
    assert claims["note"]["ssim_pred"].endswith("the paper's claim is about DPS")
    assert claims["measured"]["beats_fbpconvnet"] == "FBPConvNet was not run"
    assert [one for one in namesakes.stored.description["departures"] if one.startswith("methods.")] == [
        f"methods.{name}: a plug-in has this name, so the paper's method was not run." for name in NAMES[:2]
    ]


def test_a_plugin_with_a_built_in_name_is_shown_as_a_plugin(namesakes):
    text = words(render(namesakes))
    for name in NAMES:
        assert f"{name} : a sampler named in the settings" in text
    assert "published 0.4591" in text
    for absent in ("published 0.9330", "published 0.8968", "published 0.2606", "of the training time of"):
        assert absent not in text
    spreads = draw("training", namesakes).axes[2].lines
    colours = {line.get_label(): line.get_color() for line in spreads}
    assert list(colours) == [*NAMES, "Shared-trunk CRPS"]
    assert len(set(colours.values())) == 4


def test_any_kind_of_method_may_be_trained_once_or_for_each_seed(monkeypatch, tmp_path):
    monkeypatch.setitem(METHODS, "fbpconvnet", replace(METHODS["fbpconvnet"], title="Averaged", seeded=True))
    study = make_study(tmp_path / "study", samplers=["crps", "crps_shared"], shifts=[], calibration=4)
    results = small_copy(study, tmp_path / "copy")
    members = results.table("ssim").groupby("method")["member"].agg(list)
    assert (members["fbpconvnet"], members["crps_shared"]) == ([""], ["0", "ensemble"])
    cost = results.table("cost").set_index("method")
    assert cost["trainings"].to_dict() == {"fbpconvnet": 2, "crps": 2, "crps_shared": 1}
    assert cost["ssim_pred"].to_dict() == results.answers["ssim_pred"].drop("fbp").to_dict()
    text = words(render(results))
    assert "Averaged this run" in text
    assert "Shared-trunk CRPS took 47% of the training time of CRPS" in text
