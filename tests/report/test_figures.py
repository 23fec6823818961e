"""Figures are checked by what their artists hold. Only a few are rendered, which is the slow part."""

import numpy as np
import pytest
from PIL import Image

from ctuq.io.tables import select
from ctuq.methods.registry import MethodSpec
from ctuq.report.figures.catalogue import KINDS, figure_names, split_name
from ctuq.report.figures.drawing import draw, save
from ctuq.report.figures.graph import arrange, direct_needs
from ctuq.report.figures.style import PAGE_WIDTH
from ctuq.report.results import Results
from tests.report.synthetic import HOSTILE


@pytest.fixture(scope="module")
def whole(studies):
    return Results(studies["whole"])


def test_the_set_of_figures_follows_the_settings(studies):
    whole, sparse, none = (set(Results(studies[name]).figures) for name in ("whole", "sparse", "no_sampler"))
    # The workflow's tests draw those, from measured discs, inserted nodules and a leaderboard.
    assert {split_name(name)[0] for name in whole | sparse} == set(KINDS) - {"arcs", "nodules", "divisions"}
    assert whole - sparse == {"metal-dps", "metal-crps"}
    assert sparse - whole == {"uncertainty-my_sampler"}
    assert none == {"reconstructions", "training", "cost", "workflow"}
    assert not {"risk", "shifts"} & {
        *figure_names(samplers=["a"], trained=True, shifts=[], procedures=["krcps"])
    }


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["sparse", "no_sampler"])
def test_every_figure_is_drawn_for_an_unusual_study(studies, variant):
    results = Results(studies[variant])
    for name in results.figures:
        assert draw(name, results).axes


def test_the_metal_figure_shows_its_maps_in_hu_on_one_scale(whole):
    maps = [image for image in draw("metal-crps", whole).axes[0].images if image.cmap.name != "gray"]
    assert len(maps) == 8
    assert len({image.get_clim() for image in maps}) == 1
    np.testing.assert_allclose(maps[-1].get_array(), 4000 * whole.examples["crps/metal/epistemic"])


def test_a_huge_spread_at_the_metal_leaves_the_clean_maps_visible(whole):
    results = Results(whole.folder)
    results.examples["crps/metal/predictive"] *= 1000
    clean = draw("metal-crps", results).axes[0].images[4]
    assert clean.norm(clean.get_array().max()) >= 0.5


@pytest.mark.slow
def test_every_figure_fits_a_page_and_cuts_off_no_label(studies, whole):
    names = Results(studies["sparse"])
    figures = {name: draw(name, whole) for name in whole.figures if name != "metal-crps"}
    for name, figure in (figures | {"one row": draw("widths", names)}).items():
        (width, height), ink = figure.get_size_inches(), figure.get_tightbbox()
        assert width <= PAGE_WIDTH + 1e-9, name
        assert min(ink.x0, ink.y0, width - ink.x1, height - ink.y1) > -1e-6, name


def test_error_maps_and_widths_are_in_hu(whole):
    examples = whole.examples
    error = draw("reconstructions", whole).axes[0].images[-1].get_array()
    np.testing.assert_allclose(error, 4000 * abs(examples["crps/mean"][2] - examples["truth"][2]))
    low, high = examples["dps/interval/additive"]
    np.testing.assert_allclose(draw("widths", whole).axes[0].images[1].get_array(), 4000 * (high - low))


def test_the_profile_marks_exactly_the_pixels_outside_the_interval(studies):
    results = Results(studies["sparse"])
    (low, high), truth = results.examples["my_sampler/interval/raw"][:, 12], results.examples["truth"][0, 12]
    missed = np.flatnonzero((truth < low) | (truth > high))
    assert len(missed)
    np.testing.assert_array_equal(draw("profile", results).axes[0].lines[-1].get_xdata(), missed)


def test_only_feasible_bounds_get_a_dot_at_their_lambda(whole):
    dots = [line for line in draw("risk", whole).axes[0].lines if line.get_marker() == "o"]
    rules = select(whole.table("rcps"), method="dps", procedure="additive", status="ok")
    assert list(rules["bound"]) == ["hb", "wsr", "crc"]
    assert [dot.get_xydata()[0].tolist() for dot in dots] == [[lam, 0.1] for lam in rules["lambda_hu"]]
    sizes = [dot.get_markersize() for dot in sorted(dots, key=lambda dot: dot.get_zorder())]
    assert (np.diff(sizes) < -1).all(), "a dot would hide one that coincides with it"


def test_bars_and_blocks_hold_the_tables_miss_rates(whole):
    rules = select(whole.table("rcps"), method="dps", chosen=True)
    bars = draw("tissues", whole).axes[0].containers[2]
    assert [bar.get_width() for bar in bars] == rules["miss_bone"].fillna(0).tolist()
    shown = draw("blocks", whole).axes[0].images[1].get_array()
    for cell in select(whole.summary("blocks"), method="dps", procedure="additive", bound="wsr").itertuples():
        assert shown[cell.row, cell.column] == cell.miss_rate


def test_histograms_count_every_test_patient(whole):
    assert [patch.get_data().values.sum() for patch in draw("losses", whole).axes[0].patches] == [6, 6]


def test_scores_and_their_threshold_share_a_unit(whole):
    *dots, threshold = draw("shifts", whole).axes[0].lines
    assert len(dots) == 4
    assert threshold.get_xdata()[0] in dots[0].get_xdata()


@pytest.mark.slow
def test_files_are_the_same_each_time_and_a_name_is_never_a_formula(whole, tmp_path):
    results = Results(whole.folder)
    results.specs["dps"] = MethodSpec(HOSTILE, "")
    for name in ("first", "second"):
        save(draw("scaling", results), tmp_path / name)
    for suffix in ("png", "pdf"):
        assert (tmp_path / f"first.{suffix}").read_bytes() == (tmp_path / f"second.{suffix}").read_bytes()
    assert (tmp_path / "first.pdf").read_bytes().startswith(b"%PDF")
    assert np.asarray(Image.open(tmp_path / "first.png")).std() > 0


def test_the_graph_keeps_direct_edges_and_runs_none_of_them_through_a_box():
    direct = direct_needs(
        {"b": ["a"], "c": ["b", "a"], "d": ["c", "x", "b"], "y": ["b", "x"], "e": ["d", "y"]}
    )
    assert direct == {
        "a": [],
        "x": [],
        "b": ["a"],
        "c": ["b"],
        "d": ["c", "x"],
        "y": ["b", "x"],
        "e": ["d", "y"],
    }
    places = arrange(direct)
    assert len(set(places.values())) == len(places)
    for step, parents in direct.items():
        for start, lane in map(places.get, parents):
            assert start < places[step][0]
            assert not {(column, lane) for column in range(start + 1, places[step][0])} & {*places.values()}
