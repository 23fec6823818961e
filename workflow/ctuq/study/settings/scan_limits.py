"""Settings under `scan` that are at odds with one another."""

import math

from ctuq.physics.angles import middle_views
from ctuq.physics.geometry import fan_distances_mm
from ctuq.study.settings.schema import Scan, Settings

_FEWEST_BINS, MOST_BINS = 8, 8192
_OF_RAYS = ["beam", "angles_degrees", "bins", "bin_mm", "centre_bin", "noise", "oversample", "arcs_degrees"]
# Settings that have an effect only while another has a certain value.
_NEEDS = {"source_mm": ("beam", "fan"), "detector_mm": ("beam", "fan"), "photons": ("noise", "poisson")}
_NEEDS |= dict.fromkeys(_OF_RAYS, ("kind", "ct"))


def scan_misfit(settings: Settings) -> str | None:
    """The cause and the cure, if there is a misfit."""
    scan = settings.scan
    for key, (switch, needed) in _NEEDS.items():
        if (
            getattr(scan, key) != (default := Scan.model_fields[key].default)
            and getattr(scan, switch) != needed
        ):
            return (
                f"scan.{key} has no effect while scan.{switch} is {getattr(scan, switch)}. "
                f"Set scan.{switch}={needed}, or scan.{key}={default or 'null'}"
            )
    corner_mm = scan.field_mm / math.sqrt(2)
    if scan.beam == "fan" and (source_mm := fan_distances_mm(dict(scan))[0]) <= 1.001 * corner_mm:
        return (
            f"scan.source_mm is {source_mm:g}, which is inside the field: its corners are {corner_mm:.0f} mm "
            f"from the axis. Raise it, or lower scan.field_mm, the image's side, from {scan.field_mm:g}"
        )
    if not (geometry := settings.geometry).has_rays:
        return None
    beam = geometry.beam
    if not _FEWEST_BINS <= beam.bins <= MOST_BINS:
        return (
            f"the detector would have {beam.bins:,} bins, and can have {_FEWEST_BINS} to {MOST_BINS:,}. "
            f"Set scan.bins, or check scan.bin_mm against scan.field_mm, which is {scan.field_mm:g}"
        )
    if beam.axis_bin_pixels > beam.size / 4:
        return f"scan.bin_mm is over a quarter of scan.field_mm, which is {scan.field_mm:g}. Lower it"
    if not 0 <= beam.centre_bin <= beam.bins - 1:
        return f"scan.centre_bin is {beam.centre_bin:g}, off the detector. Give 0 to {beam.bins - 1}"
    for arc in set(scan.arcs_degrees or ()):
        if arc > beam.arc_degrees or sum(middle_views(beam.angles_degrees, arc)) < 2:
            return (
                f"scan.arcs_degrees lists {arc:g}. An arc must hold two views or more, and be at most the "
                f"{beam.arc_degrees:g} degrees that all views span"
            )
    return None
