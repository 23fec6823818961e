"""A sinogram in another convention than its truth is refused, with the change that would make them fit."""

import math
import re

import astra
import numpy as np
import pytest

from ctuq.data.inputs import from_paths
from ctuq.data.target import Target
from ctuq.domains.chest.chest import CHEST
from ctuq.domains.chest.shifted_scans import shift
from ctuq.errors import InputError
from ctuq.study.settings.resolve import resolve
from tests.api.scenes import measured, refusal

ANGLES = np.arange(72) * 5.0


@pytest.fixture(scope="module")
def truths(smoke_study):
    return measured(smoke_study)["truth"][[0, -1]]


def target_with(**scan):
    return Target.of(resolve("smoke").scan.model_copy(update=scan), 64, CHEST)


@pytest.fixture(scope="module")
def target():
    return target_with()


def scan(truths, degrees=ANGLES):
    """At any angles, by another of ASTRA's projectors than the study's, with noise of about 50 dB."""
    rays = astra.create_proj_geom("parallel", 1.0, 91, np.radians(degrees))
    projector = astra.create_projector("strip", rays, astra.create_vol_geom(64, 64))
    clean = np.reshape([astra.OpTomo(projector) @ truth.ravel() for truth in truths], (len(truths), -1, 91))
    astra.projector.delete(projector)
    return clean + np.random.default_rng(0).normal(0, 0.003 * np.sqrt(np.mean(clean**2)), clean.shape)


def verdict(tmp_path, target, sinogram, truth):
    """The reason why the file is refused, or the number of its usable slices."""
    np.savez(tmp_path / "a.npz", sinogram=sinogram, truth=truth)
    try:
        return len(from_paths([tmp_path / "a.npz"], target))
    except InputError as error:
        return str(error)


def turn_in(reason):
    """Whether the reason says to flip the truth, and by how many degrees to turn it then."""
    assert ": sinogram and truth disagree: " in reason
    return "flipped" in reason, float(re.search(r"(-?[\d.]+) degrees", reason)[1])


# With the flip upside down and the anticlockwise turn that mend the truth.
CHANGES = {
    "clockwise": (lambda t: (scan(t, -ANGLES), t), True, 0),
    "reversed detector": (lambda t: (scan(t)[..., ::-1], t), False, 180),
    "left to right": (lambda t: (scan(t), t[..., ::-1]), True, 180),
    "transposed": (lambda t: (scan(t), t.transpose(0, 2, 1)), True, -90),
    "a quarter turn": (lambda t: (scan(t), np.rot90(t, axes=(1, 2))), False, -90),
    "first angle": (lambda t: (scan(t, ANGLES + 23), t), False, -23),
    "half a view late": (lambda t: (scan(t, ANGLES + 2.5), t), False, -2.5),
    "one view late": (lambda t: (np.roll(scan(t), 1, axis=1), t), False, 5),
    "views reversed": (lambda t: (scan(t)[:, ::-1], t), True, -5),
    "flipped and in mm": (lambda t: (scan(t, -ANGLES) * 0.8, t), True, 0),
}


@pytest.mark.parametrize("case", CHANGES)
def test_a_flip_or_a_turn_is_refused_and_named(tmp_path, target, truths, case):
    arrays, flipped, degrees = CHANGES[case]
    found = turn_in(verdict(tmp_path, target, *arrays(truths)))
    assert found[0] == flipped
    assert abs(math.remainder(found[1] - degrees, 360)) < 0.5


def test_truths_in_the_reverse_order_are_refused(tmp_path, target, truths):
    assert ": sinogram and truth disagree: " in verdict(tmp_path, target, scan(truths), truths[::-1])


@pytest.mark.parametrize("factor", [1.03, 0.9, 1.2, 6, 0.001, -1])
def test_a_factor_is_named(tmp_path, target, truths, factor):
    found = re.search(r"multiplied by (\S+)", verdict(tmp_path, target, scan(truths) * factor, truths))
    assert float(found[1]) == pytest.approx(factor, rel=0.005)


@pytest.mark.parametrize("arc", [180, 90])
def test_the_first_angle_is_found_on_a_shorter_arc(tmp_path, truths, arc):
    target, degrees = target_with(views=30, arc_degrees=arc), np.arange(30) * arc / 30
    assert verdict(tmp_path, target, scan(truths, degrees), truths) == 2
    reason = verdict(tmp_path, target, scan(truths, degrees - 45), truths)
    assert turn_in(reason) == (False, pytest.approx(45, abs=0.5))


@pytest.mark.parametrize(
    ("kind", "metal"),
    [
        ("noise", {}),
        ("metal", {}),
        ("metal", {"kvp": 70}),
        ("metal", {"material": "iron", "diameter_mm": 14}),
    ],
)
def test_metal_and_noise_pass_and_do_not_hide_a_flip(tmp_path, target, truths, kind, metal):
    options = resolve("smoke").model_dump()["shift"]
    options["metal"] |= metal
    one = shift(kind, target.scanner, truths[0], 6.0, 0, options)
    for truth in (one["truth"], truths[0]):
        assert verdict(tmp_path, target, one["sinogram"], truth) == 1
    assert turn_in(verdict(tmp_path, target, one["sinogram"], one["truth"][::-1]))[0]


def test_a_truth_that_no_change_fits_passes(tmp_path, target, truths):
    assert verdict(tmp_path, target, scan(truths[:1]), truths[1]) == 1
    assert verdict(tmp_path, target, scan(truths), truths * 0) == 2


def test_one_slice_on_a_wild_scale_does_not_cost_the_others(tmp_path, target, truths):
    three = truths[[0, 1, 0]]
    assert verdict(tmp_path, target, scan(three) * [[[1]], [[1000]], [[1]]], three) == 2


def test_the_command_refuses_and_writes_nothing(study, tmp_path, truths):
    np.savez(tmp_path / "a.npz", sinogram=scan(truths, -ANGLES), truth=truths)
    words = "reconstruct", study.path, tmp_path / "a.npz", "--out", tmp_path / "out", "--method=fbp"
    assert "sinogram and truth disagree" in refusal(*words)
    assert not (tmp_path / "out").exists()
