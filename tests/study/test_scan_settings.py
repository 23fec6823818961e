"""The settings under `scan`: what is refused, what the report says of them, and the memory that they take."""

import tracemalloc
from types import SimpleNamespace

import psutil
import pytest

from ctuq.errors import InputError
from ctuq.physics.geometry import ParallelBeam, geometry_of
from ctuq.physics.scan_settings import describe_scan, half_the_views, projector_bytes, study_scanner_arrays
from ctuq.physics.scanner import scanner_arrays
from ctuq.pipeline.preflight import check_projector_memory
from tests.study.test_settings import with_pairs


def scan_of(pairs):
    return with_pairs(*(f"scan.{pair}" for pair in pairs.split())).scan.model_dump()


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("beam=cone", "'parallel' or 'fan'"),
        ("source_mm=500", "scan.source_mm has no effect while scan.beam is parallel. Set scan.beam=fan"),
        ("photons=1e4", "Set scan.noise=poisson, or scan.photons=null"),
        ("kind=denoising oversample=2", "Set scan.kind=ct, or scan.oversample=1"),
        ("beam=fan source_mm=54", "inside the field: its corners are 255 mm from the axis"),
        ("beam=fan detector_mm=-1", "scan.detector_mm is -1"),
        ("noise=poisson photons=0", "scan.photons is 0"),
        ("oversample=1.5", "scan.oversample is 1.5"),
        ("oversample=9", "less than or equal to 8"),
        ("angles_degrees=[0]", "at least 2"),
        ("angles_degrees=[0,.nan]", "finite"),
        ("bins=4", "4 bins, and can have 8 to 8,192"),
        ("bin_mm=0.001", "check scan.bin_mm against scan.field_mm"),
        ("bins=100 bin_mm=100", "over a quarter of scan.field_mm"),
        ("bins=100 centre_bin=100", "off the detector. Give 0 to 99"),
        ("arcs_degrees=[90,2]", "lists 2. An arc must hold two views"),
        ("arc_degrees=90 arcs_degrees=[120]", "at most the 90 degrees"),
        ("views=720 oversample=4", "data.size² × scan.oversample × scan.oversample .* limit is 268,435,456"),
        ("views=720 bin_mm=0.1", "× the bins to a pixel .* limit is 268,435,456"),
    ],
)
def test_a_scan_that_cannot_be_made_is_refused_with_its_cure(pairs, message):
    with pytest.raises(InputError, match=message):
        scan_of(pairs)


def test_the_defaults_store_the_papers_scanner_and_nothing_more():
    stored, released = (
        study_scanner_arrays(16, scan_of(""), 0.1),
        scanner_arrays(ParallelBeam(16, 72, 360.0, 50.0)),
    )
    assert [(name, one.tobytes()) for name, one in stored.items()] == [
        (name, one.tobytes()) for name, one in released.items()
    ]


def test_half_of_listed_angles_is_every_other_one_around_the_circle():
    half = half_the_views(scan_of("angles_degrees=[50,0,10,30,20,40]"))
    assert geometry_of(16, half).angles_degrees == (0, 20, 40)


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
    text = describe_scan(256, scan_of(pairs))
    assert [phrase for phrase in phrases if phrase not in text] == []


@pytest.mark.parametrize("pairs", ["beam=fan", "beam=fan bin_mm=3", "bin_mm=12", "beam=fan oversample=3"])
def test_the_estimate_of_the_projectors_memory_is_near_what_building_it_takes(pairs):
    scan = scan_of(pairs)
    tracemalloc.start()
    try:
        held = study_scanner_arrays(64, scan, 0.1)
        geometry_of(64, scan).beam.finer(scan["oversample"]).matrix()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert held
    assert projector_bytes(64, scan) == pytest.approx(peak, rel=0.3)


def test_a_projector_that_cannot_fit_in_memory_is_refused_before_the_run(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=8e9))
    large = "data.size=512", "scan.beam=fan", "scan.views=720"
    with pytest.raises(InputError, match=r"about 12.8 GB of memory, and this machine has 8.0 GB.*scan.views"):
        check_projector_memory(with_pairs(*large), local=True)
    with pytest.raises(InputError, match=r"compute.resources.data.mem_mb is 2000. Raise that"):
        check_projector_memory(with_pairs(*large), local=False)
    check_projector_memory(with_pairs(*large, "compute.resources.data.mem_mb=16000"), local=False)
    check_projector_memory(with_pairs(*large[:2]), local=True)
