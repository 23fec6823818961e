import numpy as np
import pytest

from ctuq import decompose
from ctuq.domains.chest.chest import CHEST
from ctuq.evaluation.examples import collect_examples, example_slices
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.procedures import IntervalFit
from ctuq.models.reduce import SliceReducer


@pytest.mark.parametrize(
    ("patients", "chosen"),
    [
        ("abcdefghi", [1, 4, 7]),
        ("ihgfedcba", [7, 4, 1]),
        ("aaabbbbbc", [1, 5, 8]),
        ("aaa", [1]),
        ("ba", [1, 0]),
    ],
)
def test_examples_are_the_middle_slices_of_evenly_spaced_patients(patients, chosen):
    assert example_slices(list(patients)) == chosen


def test_the_maps_are_standard_deviations_of_the_right_slice_and_member():
    samples = np.random.default_rng(0).uniform(0.2, 0.4, (4, 2, 20, 16, 16))
    records = []
    for one in samples:
        reducer = SliceReducer(2, 20, eps=0.01, alpha=0.1, truth=one[0, 0])
        for member, draws in enumerate(one):
            reducer.add(member, draws)
        records.append(reducer.result().with_extras({"truth": one[0, 0]}))
    fits = [
        IntervalFit(chosen=True, lambdas=[0.05]),
        IntervalFit(chosen=False, lambdas=[0.1]),
        IntervalFit("scaled", chosen=True, status="infeasible"),
    ]
    arrays = collect_examples(
        {"m": records[:2]},
        ["b", "a"],
        domain=CHEST,
        eps=0.01,
        calibrations={"m": Calibration(0.1, 0.05, "wsr", "image", 1, (0, 1), fits)},
        metal={"m": records[2:]},
    )
    for case, shown in (("clean", samples[1]), ("metal", samples[3])):
        np.testing.assert_allclose(arrays[f"m/{case}/member_std"], np.hypot(shown[0].std(0), 0.01), rtol=1e-4)
        np.testing.assert_allclose(arrays[f"m/{case}/epistemic"], shown.mean(1).std(0), atol=1e-6)
        np.testing.assert_allclose(
            arrays[f"m/{case}/predictive"] ** 2, decompose(shown, 0.01).predictive, rtol=1e-4
        )
    moved = arrays["m/interval/additive"] - arrays["m/interval/raw"]
    np.testing.assert_allclose(moved.mean(axis=(1, 2)), [-0.05, 0.05], atol=1e-6)
    assert "m/interval/scaled" not in arrays
