"""The settings under `scan`: what is refused, and what the report says of them."""

import pytest

from ctuq.errors import InputError
from ctuq.study.settings.layers import from_pair
from ctuq.study.settings.resolve import resolve


def scan_of(pairs):
    return resolve("paper", [from_pair(f"scan.{pair}") for pair in pairs.split()]).scan


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("beam=cone", "scan.beam"),
        ("source_mm=500", "scan.source_mm .* scan.beam=fan"),
        ("photons=1e4", "scan.noise=poisson.* scan.photons=null"),
        ("kind=denoising oversample=2", "scan.kind=ct.* scan.oversample=1"),
        ("beam=fan source_mm=54", "scan.source_mm is 54.* 255 mm"),
        ("beam=fan detector_mm=-1", "scan.detector_mm is -1"),
        ("noise=poisson photons=0", "scan.photons is 0"),
        ("oversample=1.5", "scan.oversample is 1.5"),
        ("oversample=9", "scan.oversample .* 8"),
        ("angles_degrees=[0]", "scan.angles_degrees .* 2"),
        ("angles_degrees=[0,.nan]", "scan.angles_degrees"),
        ("bins=4", "4 bins.* 8 to 8,192"),
        ("bin_mm=0.001", "scan.bin_mm .* scan.field_mm"),
        ("bins=100 bin_mm=100", "scan.bin_mm .* scan.field_mm"),
        ("bins=100 centre_bin=100", "scan.centre_bin .* 0 to 99"),
        ("arcs_degrees=[90,2]", "scan.arcs_degrees lists 2"),
        ("arc_degrees=90 arcs_degrees=[120]", "scan.arcs_degrees .* 90 degrees"),
        ("beam=fan views=2048 bins=8000 oversample=8", "131,072,000 rays.* 67,108,864.*scan.oversample"),
    ],
)
def test_a_scan_that_cannot_be_made_is_refused_with_its_cure(pairs, message):
    with pytest.raises(InputError, match=message):
        scan_of(pairs)


def test_the_defaults_store_the_papers_scanner_and_nothing_more():
    released = {"size": 16, "views": 72, "arc_degrees": 360.0, "snr_db": 50.0, "kind": "ct"}
    assert list(scan_of("").spec(16, 0.1).items()) == list(released.items())


def test_half_of_listed_angles_is_every_other_one_around_the_circle():
    half = scan_of("angles_degrees=[50,0,10,30,20,40]").with_half_the_views()
    assert half.geometry(16).angles_degrees == (0, 20, 40)


@pytest.mark.parametrize(
    ("pairs", "phrases"),
    [
        ("", ["72 parallel-beam views over 360° (36 distinct", "at 50 dB", "own 256 × 256 grid"]),
        ("oversample=2", ["on a 512 × 512 grid, finer than the reconstruction's 256 × 256"]),
        (
            "beam=fan arc_degrees=350",
            ["fan-beam views over 350°,", "540 mm from the axis", "detector 450 mm"],
        ),
        ("noise=poisson", ["Poisson noise of 100,000 photons a ray", "360 mm wide"]),
        ("angles_degrees=[40,-10,5,20] arcs_degrees=[30,20]", ["from -10° to 40°", "drawn from 20°, 30°"]),
    ],
)
def test_the_words_for_a_scan_hold_its_settings(pairs, phrases):
    text = scan_of(pairs).describe(256)
    assert [phrase for phrase in phrases if phrase not in text] == []
