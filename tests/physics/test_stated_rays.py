"""Finding the centre of rotation, and telling a wrong geometry from a right one, on exact sinograms."""

import re

import numpy as np
import pytest

from ctuq.data.sinograms.checks.geometry import geometry_fault
from ctuq.io.unusable import Unusable
from ctuq.physics.centre import find_centre
from tests.physics.ellipses import beam_of, body, scan

HALF, FULL = np.arange(0, 180, 2.0), np.arange(0, 360, 3.0)
OBJECT = body(0, 55, (6, -4))


@pytest.mark.parametrize("radius", [55, 100])
@pytest.mark.parametrize(
    "angles", [HALF, -FULL, np.linspace(20, 200, 181)], ids=["half", "falling", "closed"]
)
def test_the_centre_is_found_to_half_a_bin_also_if_the_object_overhangs(angles, radius):
    for seed, centre in enumerate([79.5, 71.2, 88.7]):
        sinogram = scan(body(seed, radius, (6, -4)), beam_of(angles, centre=centre), 0.003)
        assert find_centre(sinogram, angles) == pytest.approx(centre, abs=0.5)


def test_without_opposite_views_or_an_object_the_centre_is_asked_for():
    with pytest.raises(Unusable, match=r"has none; give it with --centre"):
        find_centre(scan(OBJECT, beam_of(HALF[:60])), HALF[:60])
    with pytest.raises(Unusable, match="shows no object"):
        find_centre(np.random.default_rng(0).normal(size=(90, 160)), HALF)


RIGHT = {
    "half a turn": beam_of(HALF, centre=74),
    "clockwise and sparse": beam_of(-FULL[::6], centre=83.3),
    "fan": beam_of(FULL, source=250),
    "a short arc of a fan": beam_of(np.arange(100, 130.5, 0.5), source=400),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_geometry_passes_with_noise_hardening_metal_and_overhang(name):
    beam, metal = RIGHT[name], [(30, 10, -20, 3, 3, 0)]
    plain = scan(OBJECT, beam, 0.01)
    hardened = plain * (1 - 0.15 * plain / plain.max()) + 0.01 * plain.max()
    starved = scan(np.vstack([OBJECT, metal]), beam, 0.002).clip(max=1.3 * plain.max())
    for sinogram in (plain, hardened, starved, scan(body(1, 110), beam, 0.002)):
        assert geometry_fault(sinogram, beam) is None


PARALLEL, FAN = beam_of(FULL), beam_of(FULL, source=200)
READINGS = scan(OBJECT, PARALLEL, 0.002)
WRONG = {
    "seems to be at bin 7[34]": (scan(OBJECT, beam_of(HALF, centre=74)), beam_of(HALF)),
    "reverse order": (scan(OBJECT, beam_of(FULL, centre=72))[:, ::-1], beam_of(FULL, centre=72)),
    "in a scan of 180°": (scan(OBJECT, beam_of(FULL / 2)), PARALLEL),
    "in a scan of 360°": (READINGS, beam_of(FULL / 2)),
    "a fan about .* not parallel": (scan(OBJECT, FAN), PARALLEL),
    "parallel, not a fan": (READINGS, FAN),
    "turn the other way": (scan(OBJECT, FAN), beam_of(-FULL, source=200)),
    "shuffled": (np.random.default_rng(0).permutation(READINGS), PARALLEL),
    "transposed": (scan(OBJECT, beam_of(np.arange(160) * 2.25)).T, beam_of(np.arange(160) * 2.25)),
    "transmissions": (np.exp(-READINGS / 50), PARALLEL),
    "raw counts": (4e4 * np.exp(-READINGS / 50), PARALLEL),
    "minus sign": (-READINGS, PARALLEL),
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_geometry_is_named(cause):
    assert re.search(cause, geometry_fault(*WRONG[cause]) or "")
