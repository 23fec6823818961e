"""Whether a slice was measured as those were that set a method's λ."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ctuq.datasets.measured_record import RECORD, is_recorded, record_beams, recorded_beams
from ctuq.physics.angles import middle_views
from ctuq.physics.beam import Beam
from ctuq.physics.scanner import Scanner


def measured_rays(scanner: Scanner, sinogram: np.ndarray) -> Beam:
    """The scanner's rays, without the views of zeros, which were not measured."""
    beam = scanner.geometry.beam
    return replace(beam, angles_degrees=tuple(np.array(beam.angles_degrees)[sinogram.any(1)]))


def other_measurement(
    fitted: Mapping[str, Any], own: Scanner, used: Scanner, sinogram: np.ndarray
) -> str | None:
    """The measurement of `sinogram` by `used`, in words, if `fitted` was set for none like it.

    `own` is the study's scanner. Its simulation set λ, unless `fitted` records other rays.
    """
    if not own.geometry.has_rays:
        return None
    rays = measured_rays(used, sinogram)
    return None if is_recorded(rays, _record(fitted, own)) else rays.describe()


def calibrated_measurements(fitted: Mapping[str, Any], own: Scanner) -> list[str]:
    """What `fitted` was set for, each in words."""
    beams = recorded_beams(_record(fitted, own)) if own.geometry.has_rays else []
    return [beam.describe() for beam in beams]


def mix_caution(measurements: Collection[str]) -> str:
    """A sentence to follow a promise that was set on these `measurements`, if they differ."""
    if (count := len(set(measurements))) < 2:
        return ""
    return (
        f" The calibration set mixes {count} geometries, so the promise is an average over that mix and "
        "holds for no single one: those with the fewest views may miss far more."
    )


def in_words(measurements: Collection[str]) -> str:
    first, *others = dict.fromkeys(measurements)
    return f"{first}, and {len(others)} other geometr{'ies' if others[1:] else 'y'}" if others else first


def _record(fitted: Mapping[str, Any], own: Scanner) -> Mapping[str, Any]:
    if RECORD in fitted:
        return fitted[RECORD]
    whole = own.geometry.beam
    angles = np.array(whole.angles_degrees)
    arcs = [angles[middle_views(whole.angles_degrees, arc)] for arc in own.simulation.arcs_degrees or ()]
    return record_beams([replace(whole, angles_degrees=tuple(arc)) for arc in arcs] or [whole])
