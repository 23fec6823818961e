"""A sinogram in another convention than its truth is refused, with the change that would make them fit."""

import copy
import re

import astra
import numpy as np
import pytest
from ctuq.data.sinograms.target import Target

from ctuq.data.inputs import from_paths
from ctuq.data.sinograms.field import Setup
from ctuq.domains.chest.chest import CHEST
from ctuq.domains.chest.shifted_scans import shift
from ctuq.errors import InputError
from ctuq.physics.geometry import ParallelBeam
from ctuq.physics.scanner import Scanner, scanner_arrays
from ctuq.physics.scanner_file import load_scanner
from tests.api.scenes import measured, refusal

ANGLES = np.arange(72) * 5.0


@pytest.fixture(scope="module")
def truths(smoke_study):
    return measured(smoke_study)["truth"][[0, -1]]


@pytest.fixture(scope="module")
def scanner(smoke_study):
    return load_scanner(smoke_study / "measurements/scanner-all.npz")


def scan(truths, degrees=ANGLES):
    """At any angles, by another of ASTRA's projectors than the study's, with noise of about 50 dB."""
    rays = astra.create_proj_geom("parallel", 1.0, 91, np.radians(degrees))
    projector = astra.create_projector("strip", rays, astra.create_vol_geom(64, 64))
    clean = np.reshape([astra.OpTomo(projector) @ truth.ravel() for truth in truths], (len(truths), -1, 91))
    astra.projector.delete(projector)
    return clean + np.random.default_rng(0).normal(0, 0.003 * np.sqrt(np.mean(clean**2)), clean.shape)


def verdict(tmp_path, scanner, sinogram, truth):
    """The reason why the file is refused, or the number of its usable slices."""
    np.savez(tmp_path / "a.npz", sinogram=sinogram, truth=truth)
    try:
        return len(from_paths([tmp_path / "a.npz"], Target(scanner, Setup(scanner.geometry, CHEST, {}))))
    except InputError as error:
        return str(error)


CHANGES = {
    "clockwise": (
        lambda t: (scan(t, -ANGLES), t),
        "were flipped upside down, as when the views run clockwise;",
    ),
    "reversed detector": (lambda t: (scan(t)[..., ::-1], t), "were turned by 180 degrees"),
    "left to right": (lambda t: (scan(t), t[..., ::-1]), "were flipped left to right"),
    "transposed": (lambda t: (scan(t), t.transpose(0, 2, 1)), "were transposed;"),
    "a quarter turn": (lambda t: (scan(t), np.rot90(t, axes=(1, 2))), "were turned by 90 degrees clockwise"),
    "first angle": (lambda t: (scan(t, ANGLES + 23), t), "the first view is at 23 degrees"),
    "half a view late": (lambda t: (scan(t, ANGLES + 2.5), t), "degrees clockwise, as when the first view"),
    "one view late": (lambda t: (np.roll(scan(t), 1, axis=1), t), "turned by 5 degrees anticlockwise"),
    "views reversed": (lambda t: (scan(t)[:, ::-1], t), "the views run clockwise from -5 degrees"),
    "slices reversed": (lambda t: (scan(t), t[::-1]), "reverse order of slices"),
    "flipped and in mm": (lambda t: (scan(t, -ANGLES) * 0.8, t), "clockwise and multiplied by 0.8,"),
}


@pytest.mark.parametrize("case", CHANGES)
def test_a_flip_or_a_turn_is_named(tmp_path, scanner, truths, case):
    arrays, words = CHANGES[case]
    assert words in verdict(tmp_path, scanner, *arrays(truths))


@pytest.mark.parametrize("factor", [1.03, 0.9, 1.2, 6, 0.001, -1])
def test_a_factor_is_named(tmp_path, scanner, truths, factor):
    found = re.search(r"were multiplied by (\S+),", verdict(tmp_path, scanner, scan(truths) * factor, truths))
    assert float(found[1]) == pytest.approx(factor, rel=0.005)


@pytest.mark.parametrize("arc", [180, 90])
def test_the_first_angle_is_found_on_a_shorter_arc(tmp_path, truths, arc):
    scanner, degrees = Scanner(scanner_arrays(ParallelBeam(64, 30, arc, 50))), np.arange(30) * arc / 30
    assert verdict(tmp_path, scanner, scan(truths, degrees), truths) == 2
    assert "first view is at -45 degrees" in verdict(tmp_path, scanner, scan(truths, degrees - 45), truths)


@pytest.mark.parametrize(
    ("kind", "metal"),
    [
        ("noise", {}),
        ("metal", {}),
        ("metal", {"kvp": 70}),
        ("metal", {"material": "iron", "diameter_mm": 14}),
    ],
)
def test_metal_and_noise_pass_and_do_not_hide_a_flip(tmp_path, study, scanner, truths, kind, metal):
    options = copy.deepcopy(study.settings["shift"])
    options["metal"] |= metal
    one = shift(kind, scanner, truths[0], 6.0, 0, options)
    for truth in (one["truth"], truths[0]):
        assert verdict(tmp_path, scanner, one["sinogram"], truth) == 1
    assert "flipped upside down" in verdict(tmp_path, scanner, one["sinogram"], one["truth"][::-1])


def test_a_truth_that_no_change_fits_passes(tmp_path, scanner, truths):
    assert verdict(tmp_path, scanner, scan(truths[:1]), truths[1]) == 1
    assert verdict(tmp_path, scanner, scan(truths), truths * 0) == 2


def test_one_slice_on_a_wild_scale_does_not_cost_the_others(tmp_path, scanner, truths):
    three = truths[[0, 1, 0]]
    assert verdict(tmp_path, scanner, scan(three) * [[[1]], [[1000]], [[1]]], three) == 2


def test_the_command_refuses_and_writes_nothing(study, tmp_path, truths):
    np.savez(tmp_path / "a.npz", sinogram=scan(truths, -ANGLES), truth=truths)
    words = "reconstruct", study.path, tmp_path / "a.npz", "--out", tmp_path / "out", "--method=fbp"
    assert "leave truth out" in refusal(*words)
    assert not (tmp_path / "out").exists()
