import math
import re

import pandas as pd
import pytest

import ctuq
from ctuq.study.settings.resolve import resolve
from tests.docs.pages import DOCS, PAGES, README, REFERENCE


def as_shown(value, cell):
    shown, factor = cell.strip(" %HU"), 100 if "%" in cell else 1
    return shown == ("" if pd.isna(value) else f"{factor * value:.{len(shown.partition('.')[2])}f}")


def test_the_results_are_the_reference_runs():
    ranked = pd.read_csv(REFERENCE / "leaderboard.csv", index_col="method")
    columns = ["body_rmse_hu", "body_width_hu", "body_risk", "ssim_pred", "nodule_contrast_kept"]
    assert set(ranked.index) == set(resolve("compare").specs)
    for method, values in ranked[[*columns, "diameter_coverage", "metal_rmse_hu"]].iterrows():
        (row,) = re.findall(rf"(?im)^\| `?{method}\b[^|]*\| (?:yes|no) (.*)", README.read_text("utf-8"))
        assert all(as_shown(*pair) for pair in zip(values, row.split("|")[1:-1], strict=True)), method
    assert ranked["body_rmse_hu"].idxmin() == "primal_dual"
    assert ranked["diameter_coverage"].idxmin() == "crps"


def test_the_figures_of_general_are_its_benchmarks():
    card, readme = (path.read_text("utf-8") for path in (DOCS / "reference/general.md", README))
    cases = pd.read_csv(REFERENCE / "general/measured.csv")
    columns = ["rmse", "rmse_tv", "unseen_views", "unseen_views_tv", "estimated_over_true"]
    for (name, views), means in cases.groupby(["object", "views"])[[*columns, "missed"]].mean().iterrows():
        cells = " | ".join(f"{means[column]:.2f}" for column in columns)
        assert f"| {name} | {views} | {cells} | {means['missed']:.1%} |" in card
    assert f"in {(cases['rmse'] < cases['rmse_tv']).sum()} of {len(cases)} cases" in readme
    assert f"better** in {(cases['unseen_views_tv'] < cases['unseen_views']).sum()}," in card
    assert f"miss at most {cases['missed'].max():.1%} of the object" in readme
    for row in pd.read_csv(REFERENCE / "general/simulated.csv").query("kind == 'all'").to_dict("records"):
        assert (
            f"| {row['slices']} | {row['ratio']:.2f} | {row['within_1.5']:.1%} | {row['missed']:.1%} |"
            in card
        )


def test_the_figures_under_the_table_are_the_reference_runs():
    readme = " ".join(README.read_text("utf-8").split())
    risks = pd.read_csv(REFERENCE / "rcps.csv").query("chosen and procedure == 'lesion'")["miss_lesion"]
    assert f"no method misses more than {risks.max():.1%} there" in readme
    worst = pd.read_csv(REFERENCE / "divisions.csv").groupby("region")[["max_risk", "above_epsilon"]].max()
    assert f"more than {math.ceil(1000 * worst['max_risk']['body']) / 10}% of the body" in readme
    assert f"up to {worst['above_epsilon']['nodules']:.1%} of the other divisions" in readme
    ssims = pd.read_csv(REFERENCE / "ablation.csv", index_col="variant")["ssim_pred"]
    assert f"falls from {ssims['all parts']:.3f} to {ssims['no sinogram']:.3f}" in readme
    scores = pd.read_csv(REFERENCE / "calibration.csv")
    (own,) = scores.query("method == 'crps' and member == 'ensemble' and region == 'all'").itertuples()
    assert f"`crps` has {own.mace:.3f}, or {own.mace_interval:.3f} by" in readme


def test_the_figures_of_chest_are_those_in_its_file():
    tables = ctuq.load_study("chest").tables
    ssim = tables["leaderboard"].set_index("method")["ssim_pred"]["crps"]
    width = (
        tables["rcps"].query("method == 'crps' and chosen and procedure == 'lesion'")["body_width_hu"].item()
    )
    assert f"SSIM of {ssim:.3f} with intervals of {width:.0f} HU in the body" in README.read_text("utf-8")


def test_the_results_on_measured_discs_are_their_runs():
    page, readme = (path.read_text("utf-8") for path in (DOCS / "how-to/htc.md", README))
    scores = pd.read_csv(REFERENCE / "htc/htc.csv")
    for method, column in [("fbp", "mcc"), ("tv", "mcc"), ("binary", "mcc"), ("binary", "auroc")]:
        own = scores[scores["method"] == method].set_index("arc_degrees")[column]
        means = [*own.groupby(level=0).mean()[::-1], own.mean()]
        assert f"| `{method}` | {' | '.join(f'{mean:.3f}' for mean in means)} |" in page
        assert column == "auroc" or f"{own.mean():.3f}" in readme
    risks = pd.read_csv(REFERENCE / "htc/htc_risk.csv").query("procedure == 'additive'")
    for row in risks.itertuples():
        assert f"| {row.lambda_per_mm:.5f} | {row.test_risk:.3f} | {row.mean_width_per_mm:.5f} |" in page
    left_out, simulated, *_ = risks["test_risk"]
    assert f"miss {simulated:.0%} of the measured" in readme
    assert f"they miss {left_out:.1%}" in readme


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(DOCS.parent)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
