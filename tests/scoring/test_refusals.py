"""Bad input to `ctuq score` gets one message that names the cause, and costs no earlier result."""

import numpy as np
import pytest

from tests.scoring.posterior import contents, gaussian_set, score

GOOD = gaussian_set(4)
SAMPLES, TRUTH = GOOD["samples"], GOOD["truth"]


def spoiled(array, value):
    array = array.copy()
    array[3, ..., 5, 5] = value
    return array


def refusal(*arguments):
    with pytest.raises(SystemExit) as stopped:
        score(*arguments)
    message = stopped.value.code
    assert message.startswith("ctuq: error: ")
    assert "\n" not in message
    return message


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (GOOD | {"samples": spoiled(SAMPLES, np.nan)}, "samples holds NaN or infinity in 20 of"),
        (GOOD | {"truth": spoiled(TRUTH, np.inf)}, "In image 3 of"),
        (GOOD | {"truth": TRUTH[:3]}, "(4, 2, 10, 16, 16) and truth (3, 16, 16)"),
        (GOOD | {"truth": TRUTH[:, :12]}, "truth (4, 12, 16)"),
        (GOOD | {"truth": TRUTH[:, None]}, "no channel axis"),
        (GOOD | {"samples": SAMPLES[:, :, :1]}, "a single draw"),
        (GOOD | {"samples": SAMPLES[:, 0, :1]}, "a single draw"),
        (GOOD | {"samples": SAMPLES[:, 0, 0]}, "(images, members, draws, H, W)"),
        ({"samples": SAMPLES[:0], "truth": TRUTH[:0]}, "empty"),
        ({"samples": SAMPLES[..., :8], "truth": TRUTH[..., :8]}, "at least 11"),
        (GOOD | {"samples": SAMPLES * 4000 - 1000}, "far outside the data range 0 to 1"),
        (GOOD | {"truth": (TRUTH * 255).astype(np.uint8)}, "--range"),
        (GOOD | {"samples": SAMPLES * 1j}, "real numbers"),
        ({"samples": SAMPLES}, "no array 'truth'"),
        (GOOD | {"patients": np.arange(4)}, "has 'patients' but no 'patient'"),
        (GOOD | {"patient": np.arange(3)}, "shape (4,)"),
        (GOOD | {"patient": [0, 1, np.nan, 2]}, "Image 2 of"),
        (GOOD | {"split": ["test", "train", "test", "test"]}, "holds 'train'"),
        (GOOD | {"patient": np.full(4, 2**31, "u4").view("U1")}, "damaged"),
        (GOOD | {"patient": ["a" * 2000] * 4}, "1024 characters"),
        (GOOD | {"split": ["calibration"] * 4}, "nothing to score"),
        (GOOD | {"split": ["calibration", "test"] * 2, "patient": [7, 7, 8, 9]}, "Patient '7'"),
    ],
)
def test_bad_arrays_are_named_and_leave_no_folder(tmp_path, arrays, cause):
    assert cause in refusal(tmp_path, arrays)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--range 1 0", "the lower first"),
        ("--hu 0 nan", "--hu"),
        ("--epsilon 10", "--epsilon"),
        ("--epsilon 1e-9", "beyond any calibration set"),
        ("--eps 0", "--eps"),
        ("--eps 1e300", "--eps"),
        ("--alpha 1e-300", "--alpha"),
        ("--hu 0 1e300", "Rescale"),
        ("--hu 0 1e-300", "Rescale"),
        ("--range 0 1e38", "Rescale"),
        ("--alpha 0.01", "at least 199 samples"),
    ],
)
def test_bad_options_are_named(tmp_path, options, cause):
    assert cause in refusal(tmp_path, GOOD, *options.split())


def test_pickled_objects_are_never_loaded(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    objects = np.array([Touch()] * 4)
    assert "Python objects" in refusal(tmp_path, GOOD | {"patient": objects})
    assert "real numbers" in refusal(tmp_path, GOOD | {"samples": objects})
    assert not (tmp_path / "loaded").exists()


def test_missing_and_damaged_files_are_named(tmp_path):
    assert "does not exist" in refusal(tmp_path, tmp_path / "none.npz")
    assert "holds no .npz file" in refusal(tmp_path, tmp_path)
    np.save(tmp_path / "plain.npy", SAMPLES)
    assert "no .npz file" in refusal(tmp_path, tmp_path / "plain.npy")
    np.savez(path := tmp_path / "samples.npz", **GOOD)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert "damaged" in refusal(tmp_path, path)
    at = whole.index(SAMPLES[2].tobytes())
    path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    assert "damaged" in refusal(tmp_path, path)


def test_files_of_a_folder_must_agree(tmp_path):
    np.savez(tmp_path / "a.npz", samples=SAMPLES[0], truth=TRUTH[0], patient="a")
    np.savez(tmp_path / "b.npz", samples=SAMPLES[1, :, :5], truth=TRUTH[1], patient="b")
    assert "(2, 5, 16, 16) in" in refusal(tmp_path, tmp_path)
    np.savez(tmp_path / "b.npz", samples=SAMPLES[1], truth=TRUTH[1])
    assert "b.npz has no patient" in refusal(tmp_path, tmp_path)


def test_a_failed_run_keeps_the_earlier_results(tmp_path):
    before = contents(score(tmp_path, GOOD))
    refusal(tmp_path, GOOD | {"samples": spoiled(SAMPLES, np.nan)})
    assert contents(tmp_path / "out") == before


def test_a_studys_tables_are_not_overwritten(tmp_path):
    (tmp_path / "out/tables").mkdir(parents=True)
    (tmp_path / "out/tables/ssim.csv").write_text("the study's")
    assert "did not write" in refusal(tmp_path, GOOD)
    assert contents(tmp_path / "out") == {"tables/ssim.csv": b"the study's"}
