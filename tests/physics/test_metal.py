import numpy as np
import pytest
import xraydb
from scipy import optimize

from ctuq.domains.chest import metal
from ctuq.domains.chest.hounsfield import from_hu
from ctuq.domains.chest.materials import MATERIALS
from ctuq.errors import InputError
from ctuq.physics.measure import project
from tests.physics.scenes import phantom, radii, scanner

NO_METAL = np.zeros((64, 64), bool)
PIXEL_CM = 0.3
NOISELESS = 1e17


def simulate(image, implants=NO_METAL, pixel_mm=10 * PIXEL_CM, *, ct=None, **beam):
    beam = {"material": "titanium", "photons": NOISELESS, "kvp": 120} | beam
    return metal.metal_sinogram(ct or scanner(), image, implants, pixel_mm, np.random.default_rng(0), **beam)


def water_per_cm(kev):
    return 0.192 * xraydb.material_mu("H2O", kev * 1e3, 1) / xraydb.material_mu("H2O", 70e3, 1)


def relative_error(sinogram, plain):
    return np.linalg.norm(sinogram - plain) / np.linalg.norm(plain)


@pytest.mark.parametrize(
    ("mixture", "published"),
    [
        (metal.WATER, [0.2059, 0.1837]),
        (metal.BONE, [0.3148, 0.2229]),
        (MATERIALS["titanium"].mass_fractions, [0.7661, 0.4052]),
        (MATERIALS["iron"].mass_fractions, [1.205, 0.5952]),
    ],
)
def test_mass_attenuation_equals_the_standard_tables_at_60_and_80_kev(mixture, published):
    assert metal.mass_attenuation(mixture, np.array([60.0, 80.0])) == pytest.approx(published, rel=0.005)


@pytest.mark.parametrize("name", MATERIALS)
def test_every_material_is_whole_and_above_the_hu_window(name):
    density, fractions = MATERIALS[name]
    assert sum(fractions.values()) == pytest.approx(1)
    assert density * metal.mass_attenuation(fractions, np.array([70.0]))[0] > 4 * 0.192


def test_the_spectrum_is_that_of_a_filtered_ct_tube():
    kev, shares = metal.spectrum(120)
    assert shares.sum() == pytest.approx(1)
    assert 115 < kev.max() <= 120
    assert 55 < kev @ shares < 65


@pytest.mark.parametrize("kvp", [20, 1000])
def test_a_voltage_outside_the_tables_is_refused(kvp):
    with pytest.raises(InputError, match=r"shift\.metal\.kvp"):
        metal.spectrum(kvp)


@pytest.mark.parametrize(("pixel_mm", "kvp"), [(1, 120), (7, 120), (5, 80)])
def test_the_correction_undoes_all_hardening_in_water(pixel_mm, kvp):
    image = from_hu(np.where(radii(64) < 30, np.where(radii(64) < 12, -800, 50), -1000))
    assert relative_error(simulate(image, pixel_mm=pixel_mm, kvp=kvp), project(scanner(), image)) < 1e-5


def test_a_beam_of_70_kev_alone_gives_the_plain_projection_plus_the_metals_attenuation(monkeypatch):
    monkeypatch.setattr(metal, "spectrum", lambda kvp: (np.array([70.0]), np.array([1.0])))
    image, implants = phantom(0)[0], radii(64) < 3
    titanium = xraydb.material_mu("Ti", 70e3, 4.5) / (4 * 0.192)
    plain = project(scanner(), np.where(implants, titanium, image))
    assert relative_error(simulate(image, implants), plain) < 1e-5


@pytest.mark.parametrize(("material", "formula", "density"), [("titanium", "Ti", 4.5), ("iron", "Fe", 7.87)])
def test_a_ray_through_slabs_of_water_bone_and_metal_follows_beer_and_lambert(material, formula, density):
    hu, implants = np.zeros((64, 64)), NO_METAL.copy()
    hu[:10], implants[30:33] = 800, True  # 800 HU is half bone, and attenuates 1.8 times as much as water
    kev, shares = metal.spectrum(120)
    bone = metal.mass_attenuation(metal.BONE, kev)
    exponent = PIXEL_CM * (
        (51 + 10 * 0.9) * water_per_cm(kev)
        + 10 * 0.9 * 0.192 * bone / bone[kev == 70]
        + 3 * xraydb.material_mu(formula, kev * 1e3, density)
    )
    water = water_per_cm(kev)
    water_cm = optimize.brentq(lambda cm: shares @ (np.exp(-water * cm) - np.exp(-exponent)), 0, 200)
    vertical_ray = simulate(from_hu(hu), implants, material=material)[0, 45]
    assert vertical_ray == pytest.approx(water_cm / PIXEL_CM / 4, rel=1e-4)


def test_metal_hardens_the_beam_so_twice_as_much_attenuates_less_than_twice():
    slab = np.indices((64, 64))[0]
    thin, thick = (simulate(np.zeros((64, 64)), slab < rows)[0, 45] for rows in (2, 4))
    assert 1.5 < thick / thin < 1.9


@pytest.mark.parametrize("photons", [2e5, 2e7])
def test_photon_noise_has_poissons_variance(photons):
    image = np.full((64, 64), 0.25)
    plain = project(scanner(), image)
    kev, shares = metal.spectrum(120)
    water = water_per_cm(kev)
    arriving = shares * np.exp(-4 * PIXEL_CM * plain[..., None] * water)
    # log(count) has variance 1 / count, and changes with the path by the arriving beam's mean attenuation.
    slope = 4 * PIXEL_CM * (arriving @ water) / arriving.sum(-1)
    standard = (simulate(image, photons=photons) - plain) * slope * np.sqrt(photons * arriving.sum(-1))
    assert standard.std() == pytest.approx(1, abs=0.03)
    assert standard.mean() == pytest.approx(0, abs=0.05)


def test_rays_that_no_photon_survives_stay_finite():
    sinogram = simulate(np.full((64, 64), 0.25), radii(64) < 25, material="iron", photons=1e3)
    assert np.isfinite(sinogram).all()
    assert (sinogram[:, 45] == sinogram.max()).all()


@pytest.mark.parametrize("seed", range(3))
def test_with_no_metal_a_phantom_is_within_one_percent_of_its_plain_projection(seed):
    image, pixel_mm, _ = phantom(seed)
    assert relative_error(simulate(image, NO_METAL, pixel_mm, photons=2e7), project(scanner(), image)) < 0.01


def test_with_no_metal_real_slices_are_within_one_percent_of_their_plain_projection(real_slices):
    ct = scanner(128)
    for one in real_slices:
        sinogram = simulate(one.image, one.image < 0, one.pixel_mm, ct=ct, photons=2e7)
        assert relative_error(sinogram, project(ct, one.image)) < 0.01
