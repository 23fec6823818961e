"""What the five exported functions do with their arguments."""

import inspect
import re

import numpy as np
import pytest
import torch

import ctuq
from ctuq.errors import InputError

# Multiples of 1/64, which every floating type holds exactly.
IMAGES, OTHERS = np.random.default_rng(0).integers(1, 64, (2, 40, 12, 12)) / 64
CALLS = {
    "decompose": (lambda samples: ctuq.decompose(samples).predictive, [IMAGES]),
    "ssim": (ctuq.ssim, [IMAGES, OTHERS]),
    "calibration_metrics": (lambda *arrays: ctuq.calibration_metrics(*arrays), [IMAGES, OTHERS, OTHERS]),
    "upper_bound": (lambda losses: ctuq.upper_bound(losses, 0.1, "wsr"), [IMAGES[:, 0, 0]]),
    "calibrate_rcps": (lambda *arrays: ctuq.calibrate_rcps(*arrays).lam, [IMAGES, IMAGES + 1 / 64, OTHERS]),
}


def read_only(values):
    array = values.astype(np.float32)
    array.flags.writeable = False
    return array


FORMS = {
    "float64": np.array,
    "read-only float32": read_only,
    "Fortran order": np.asfortranarray,
    "list": np.ndarray.tolist,
    "tensor with a gradient": lambda values: torch.tensor(values, dtype=torch.float32, requires_grad=True),
    "bfloat16": lambda values: torch.tensor(values, dtype=torch.bfloat16),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CALLS)
def test_every_form_of_array_gives_the_same_answer_and_is_left_unchanged(name, form):
    function, arrays = CALLS[name]
    given = [FORMS[form](array) for array in arrays]
    assert function(*given) == pytest.approx(function(*map(np.array, arrays)), abs=1e-6)
    for after, before in zip(given, arrays, strict=True):
        assert (after if form == "list" else after.tolist()) == before.tolist()


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda array: np.where(array == array.max(), np.nan, array), "NaN"),
        (lambda array: np.where(array == array.max(), np.inf, array), "infinity"),
        (lambda array: array[:0], "empty"),
        (lambda array: array + 1j, "real numbers"),
        (lambda array: "scan.npy", "real numbers"),
        (lambda array: [[1, 2], [3]], "not an array"),
        (lambda array: np.ma.masked_greater(array, 0.5), "masked"),
    ],
)
def test_what_is_not_an_array_of_finite_numbers_is_refused(name, spoil, cause):
    function, arrays = CALLS[name]
    with pytest.raises(InputError, match=cause):
        function(*arrays[:-1], spoil(arrays[-1]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ctuq.decompose(np.ones(3)), "members, draws"),
        (lambda: ctuq.decompose(IMAGES, eps=-1), "eps"),
        (lambda: ctuq.ssim(IMAGES[0], IMAGES[0]), r"image\[None\]"),
        (lambda: ctuq.ssim(IMAGES, IMAGES[:2]), "truth must have the shape"),
        (lambda: ctuq.ssim(IMAGES[:, :10], IMAGES[:, :10]), "at least 11"),
        (lambda: ctuq.ssim(IMAGES, IMAGES, data_range=0), "data_range"),
        (lambda: ctuq.calibration_metrics(IMAGES, 0 * IMAGES, IMAGES), "set eps above 0"),
        (lambda: ctuq.calibration_metrics(IMAGES, IMAGES[0], IMAGES), r"std is \(12, 12\)"),
        (lambda: ctuq.upper_bound([0.5, 1.5], 0.1, "hb"), r"\[0, 1\]"),
        (lambda: ctuq.upper_bound(IMAGES, 0.1, "hb"), "one for each unit"),
        (lambda: ctuq.upper_bound([0.5], 5, "hb"), "delta"),
        (lambda: ctuq.upper_bound([0.5], 0.1, "clt"), "hoeffding, hb, wsr"),
        (lambda: ctuq.calibrate_rcps(IMAGES + 1, IMAGES, IMAGES), "swapped"),
        (lambda: ctuq.calibrate_rcps(IMAGES, IMAGES, IMAGES[1:]), "shapes"),
        (lambda: ctuq.calibrate_rcps(0, 1, 0.5), "single numbers"),
        (lambda: ctuq.calibrate_rcps(IMAGES, IMAGES, IMAGES, epsilon=10), "epsilon"),
        (lambda: ctuq.calibrate_rcps(IMAGES, IMAGES, IMAGES, epsilon=1e-12), "epsilon"),
        (lambda: ctuq.calibrate_rcps(IMAGES, IMAGES, IMAGES, groups=["a"]), "a name an image"),
        (lambda: ctuq.calibrate_rcps(IMAGES, IMAGES, IMAGES, groups=[np.nan] * 40), "None or NaN"),
    ],
)
def test_a_wrong_argument_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize("name", CALLS)
def test_the_docstring_describes_each_argument_and_the_result_and_has_an_example(name):
    function = getattr(ctuq, name)
    arguments, rest = inspect.getdoc(function).partition("Args:")[2].split("Returns:")
    assert f"ctuq.{name}(" in rest
    assert re.findall(r"^    (\w+): ", arguments, re.MULTILINE) == [*inspect.signature(function).parameters]
