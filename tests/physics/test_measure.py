import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from ctuq.physics.measure import measure, project
from tests.physics.scenes import phantom, scanner

TRUTHS = np.stack([phantom(seed)[0] * scale for seed, scale in enumerate([1, 0.01, 0.5])])


def noise_of(ct, measured):
    return measured["sinogram"].astype(float) - project(ct, measured["truth"])


@pytest.mark.parametrize(("snr_db", "kind"), [(50, "ct"), (20, "ct"), (50, "denoising")])
def test_every_slice_has_the_stated_signal_to_noise_ratio(snr_db, kind):
    ct = scanner(snr_db=snr_db, kind=kind)
    for measured in measure(ct, TRUTHS, [1, 2, 3]):
        ratio = np.linalg.norm(project(ct, measured["truth"])) / np.linalg.norm(noise_of(ct, measured))
        assert 20 * np.log10(ratio) == pytest.approx(snr_db, abs=1e-4)


def test_noise_is_gaussian_and_independent_between_seeds_and_opposite_views():
    ct = scanner()
    one, other = (noise_of(ct, measured) for measured in measure(ct, TRUTHS[[0, 0]], [1, 2**63 - 1]))
    assert stats.kstest(one.ravel() / one.std(), "norm").pvalue > 0.01
    for a, b in [(one, other), (one[:36], one[36:, ::-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 4 / np.sqrt(a.size)


def test_a_slices_result_does_not_depend_on_its_batch():
    [alone] = measure(scanner(), TRUTHS[1:2], [7])
    among = measure(scanner(), TRUTHS[::-1], [5, 7, 9])[1]
    assert set(alone) == {"truth", "sinogram", "fbp"}
    for name, array in alone.items():
        assert array.dtype == np.float32
        np.testing.assert_array_equal(array, among[name])


def test_flipped_read_only_and_empty_slices_are_measured():
    flipped = TRUTHS[:1, ::-1]
    flipped.flags.writeable = False
    [got], [expected] = measure(scanner(), flipped, [0]), measure(scanner(), flipped.copy(), [0])
    np.testing.assert_array_equal(got["fbp"], expected["fbp"])
    assert not measure(scanner(), np.zeros_like(flipped), [0])[0]["fbp"].any()


def test_denoising_measures_the_image_itself():
    [measured] = measure(scanner(kind="denoising"), TRUTHS[:1], [0])
    np.testing.assert_array_equal(measured["fbp"], measured["sinogram"])
    np.testing.assert_allclose(measured["fbp"], TRUTHS[0], atol=0.003)


@pytest.mark.slow
def test_measuring_imports_neither_astra_nor_the_shifts(pytestconfig):
    code = "import sys, ctuq.physics.measure; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=pytestconfig.rootpath / "workflow")
    shift_code = {f"ctuq.domains.chest.{name}" for name in ("shifted_scans", "metal", "anatomy", "materials")}
    assert not set(loaded.decode().split()) & {"astra", "xraydb", *shift_code}
