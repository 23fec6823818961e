"""The arguments of a `Geometry`, from the geometries of ASTRA and deepinv. Neither library is imported."""

import cmath
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ctuq.errors import InputError

# The share of the detector's width by which the views of a circular scan may differ, as by rounding.
_ROUNDING = 1e-5
# deepinv gives an oblique ray of a fan the length of the central one. This is the most that it may lose.
_MOST_SHORTENING = 0.01


def astra_arguments(proj_geom: Mapping[str, Any], vol_geom: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `Geometry` for `Geometry.from_astra`."""
    needed = (proj_geom, "type"), (vol_geom, "GridRowCount")
    if not all(isinstance(given, Mapping) and key in given for given, key in needed):
        raise InputError("from_astra takes the result of create_proj_geom, and then that of create_vol_geom.")
    kind = proj_geom["type"]
    if kind.removesuffix("_vec") not in ("parallel", "fanflat") or "GridSliceCount" in vol_geom:
        raise InputError(f"ctuq takes ASTRA's 2-D types parallel and fanflat with a 2-D volume, not {kind}.")
    bins = proj_geom["DetectorCount"]
    if kind.endswith("_vec"):
        return _astra_grid(vol_geom) | _circular_scan(proj_geom["Vectors"], bins, kind == "fanflat_vec")
    return _astra_grid(vol_geom) | {
        "angles_degrees": [math.degrees(angle) for angle in proj_geom["ProjectionAngles"]],
        "bins": bins,
        "bin_mm": proj_geom["DetectorWidth"],
        "source_mm": proj_geom.get("DistanceOriginSource"),
        "detector_mm": proj_geom.get("DistanceOriginDetector"),
    }


def _astra_grid(vol_geom: Mapping[str, Any]) -> dict[str, Any]:
    size, columns, window = vol_geom["GridRowCount"], vol_geom["GridColCount"], vol_geom.get("option", {})
    (left, right), (bottom, top) = (
        (window.get(f"WindowMin{axis}", -size / 2), window.get(f"WindowMax{axis}", size / 2)) for axis in "XY"
    )
    if size != columns or not math.isclose(right - left, top - bottom, rel_tol=1e-6):
        raise InputError(
            f"vol_geom has {size} x {columns} pixels over {top - bottom:g} x {right - left:g}, and ctuq "
            "needs a square grid of square pixels. Pad the shorter side."
        )
    offset_mm = (left + right) / 2, (bottom + top) / 2
    return {"size": size, "pixel_mm": (right - left) / size, "offset_mm": offset_mm}


def _circular_scan(vectors: Sequence[Sequence[float]], bins: int, fan: bool) -> dict[str, Any]:
    """Read ASTRA's rows of (ray or source, the detector's middle, one bin's step), each an x and a y.

    Points are complex numbers here. Turned back by its angle, each view must be the view at 0°.
    """
    views = [[complex(*row[at : at + 2]) for at in (0, 2, 4)] for row in vectors]
    angles = [cmath.phase(step) for _, _, step in views]
    turned = [
        [point / cmath.rect(1, angle) for point in view] for view, angle in zip(views, angles, strict=True)
    ]
    source, middle, step = turned[0]
    # Parallel rays have no source, and may meet their detector at any distance.
    errors = [abs(own_step - step) * bins for _, _, own_step in turned]
    for own_source, own_middle, _ in turned:
        if fan:
            errors += [abs(own_source - 1j * source.imag), abs(own_middle - middle)]
        else:
            errors += [abs(own_source.real / abs(own_source) * step * bins), abs((own_middle - middle).real)]
    if max(errors) > _ROUNDING * max(bins * step.real, abs(source)):
        raise InputError(
            "The vectors of proj_geom are no circular scan: ctuq needs one detector that turns about the "
            "origin, at right angles to the ray through it."
        )
    if fan and source.imag > 0:
        raise InputError(
            "The bins of proj_geom run against those of fanflat. Reverse them, also in the data."
        )
    distances = {"source_mm": -source.imag, "detector_mm": round(middle.imag, 9)} if fan else {}
    return distances | {
        "angles_degrees": [round(math.degrees(angle), 9) % 360 for angle in angles],
        "bins": bins,
        "bin_mm": step.real,
        "centre_bin": round((bins - 1) / 2 - middle.real / step.real, 6),
    }


def deepinv_arguments(physics: Any, pixel_mm: float | None) -> dict[str, Any]:
    """Return the arguments of `Geometry` for `Geometry.from_deepinv`."""
    if not all(hasattr(physics, name) for name in ("radon", "img_width")):
        raise InputError(f"from_deepinv takes a deepinv.physics.Tomography, not a {type(physics).__name__}.")
    radon, size = physics.radon, physics.img_width
    if pixel_mm is None:
        pixel_mm = 1 / float(physics.operator_norm) if physics.normalize else 1.0
    # It pads the image to its diagonal, unevenly if the two sides differ in parity, and turns that.
    padded = size if radon.circle else math.ceil(math.sqrt(2) * size)
    shift_mm = (padded // 2 - size // 2 - (padded - size) / 2) * pixel_mm
    grid = {"size": size, "pixel_mm": pixel_mm, "offset_mm": (shift_mm, -shift_mm)}
    if not radon.fan_beam:
        return grid | {"angles_degrees": radon.theta, "bins": padded}
    fan = radon.fan_parameters
    per_unit = pixel_mm * (padded - 1) / padded / fan["pixel_spacing"]
    source_mm = fan["source_radius"] * per_unit
    if (shortening := 1 - math.cos(math.atan(size * pixel_mm / 2 / source_mm))) > _MOST_SHORTENING:
        raise InputError(
            f"deepinv's fan gives its outer rays {shortening:.0%} less than their line integrals, so no "
            "Geometry describes it. Simulate so wide a fan with ctuq.Projector."
        )
    return grid | {
        "angles_degrees": [angle - 90 for angle in radon.theta.tolist()],
        "bins": fan["n_detector_pixels"],
        "bin_mm": fan["detector_spacing"] * per_unit,
        "source_mm": source_mm,
        "detector_mm": fan["detector_radius"] * per_unit,
    }
