"""Finding the centre of rotation, and telling a wrong geometry from a right one, on exact sinograms."""

import re

import numpy as np
import pytest

from ctuq.data.sinograms.checks.geometry import Verdict, check_geometry, mirror_fault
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
def test_a_right_geometry_passes_with_noise_hardening_metal_drift_and_overhang(name):
    beam, metal = RIGHT[name], [(30, 10, -20, 3, 3, 0)]
    plain = scan(OBJECT, beam, 0.01)
    hardened = plain * (1 - 0.15 * plain / plain.max()) + 0.01 * plain.max()
    starved = scan(np.vstack([OBJECT, metal]), beam, 0.002).clip(max=1.3 * plain.max())
    drifting = plain + np.linspace(0, 0.05 * plain.max(), beam.views)[:, None]
    for sinogram in (plain, hardened, starved, drifting, scan(body(1, 110), beam, 0.002)):
        assert check_geometry(sinogram, beam).fault is None


PARALLEL, FAN = beam_of(FULL), beam_of(FULL, source=200)
READINGS = scan(OBJECT, PARALLEL, 0.002)
WRONG = {
    "reversed bins": (scan(OBJECT, beam_of(FULL, centre=72))[:, ::-1], beam_of(FULL, centre=72)),
    "half a turn for a full one": (scan(OBJECT, beam_of(FULL / 2)), PARALLEL),
    "a full turn for half of one": (READINGS, beam_of(FULL / 2)),
    "a fan for parallel rays": (scan(OBJECT, FAN), PARALLEL),
    "a narrow fan": (scan(OBJECT, beam_of(FULL, source=700)), PARALLEL),
    "parallel rays for a fan": (READINGS, FAN),
    "the other sense": (scan(OBJECT, FAN), beam_of(-FULL, source=200)),
    "shuffled": (np.random.default_rng(0).permutation(READINGS), PARALLEL),
    "transposed": (scan(OBJECT, beam_of(np.arange(160) * 2.25)).T, beam_of(np.arange(160) * 2.25)),
}


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_geometry_is_refused(case):
    assert check_geometry(*WRONG[case]).fault.startswith("wrong geometry: ")


@pytest.mark.parametrize("angles", [HALF, FULL], ids=["half", "full"])
def test_a_wrong_centre_is_refused_with_the_right_one(angles):
    fault = check_geometry(scan(OBJECT, beam_of(angles, centre=74)), beam_of(angles)).fault
    assert float(re.search(r"bin ([\d.]+)", fault)[1]) == pytest.approx(74, abs=0.5)


def test_what_is_no_line_integral_is_refused():
    for values in (np.exp(-READINGS / 50), 4e4 * np.exp(-READINGS / 50), -READINGS, READINGS - 60):
        assert check_geometry(values, PARALLEL).fault.startswith("not line integrals: ")


def test_noise_alone_neither_fits_nor_is_a_fault():
    noise = np.random.default_rng(0).normal(size=PARALLEL.shape)
    assert check_geometry(noise, PARALLEL) == Verdict(None, fits=False)
    assert check_geometry(READINGS, PARALLEL) == Verdict(None, fits=True)


def test_only_opposite_views_that_were_both_measured_must_mirror_each_other():
    brighter = READINGS * np.where(FULL < 180, 1, 1.2)[:, None]
    assert mirror_fault(brighter).startswith("wrong geometry: ")
    assert mirror_fault(brighter * (FULL < 180)[:, None]) is None
