"""What a Data Exchange file states of its geometry. Each function adds to `notes` what it had to assume."""

import h5py
import numpy as np

from ctuq.io.projections.hdf5 import dataset_at
from ctuq.io.projections.stated import MAX_VIEWS, MILLIMETRES, as_angles, as_text, look_like_radians
from ctuq.io.unusable import Unusable

_INSTRUMENT = "/measurement/instrument"
_OBJECTIVES = (f"{_INSTRUMENT}/detection_system/objective", f"{_INSTRUMENT}/objective")
_CENTRES = ("rotation_center", "rotation_centre", "center_of_rotation", "centre_of_rotation")
_SPELLED = {"micron": "um", "micrometer": "um", "millimeter": "mm", "nanometer": "nm", "meter": "m"}
_PITCH_MM = (1e-6, 5.0)


def stated_angles(file: h5py.File, views: int, notes: list[str]) -> np.ndarray:
    """In degrees."""
    shifts = dataset_at(file, "/exchange/data_shift_x")
    if shifts is not None and shifts.size == views and np.any(shifts[()]):
        notes.append("the shifts in /exchange/data_shift_x are not applied")
    if (theta := dataset_at(file, "/exchange/theta")) is None:
        notes.append("it has no /exchange/theta, so the views are taken as evenly spaced from 0° to 180°")
        return np.linspace(0, 180, views)
    if theta.size > MAX_VIEWS:
        raise Unusable(f"too large: /exchange/theta has {theta.size} entries, and the limit is {MAX_VIEWS}")
    angles, units = as_angles(np.asarray(theta[()]), "/exchange/theta"), as_text(theta.attrs.get("units"))
    if len(angles) != views:
        raise Unusable(
            f"wrong shape: /exchange/theta has {len(angles)} angles, and /exchange/data {views} views; give "
            "one angle for each view, and if the views are not the first axis, an attribute such as "
            'axes="y:theta:x"'
        )
    if not units and look_like_radians(angles):
        notes.append("/exchange/theta has no units, and is taken as radians since it spans at most 2π")
        return np.degrees(angles)
    if units.startswith("rad"):
        return np.degrees(angles)
    if units and not units.startswith(("deg", "°")):
        raise Unusable(f"invalid geometry: /exchange/theta is in {units[:40]!r}; give degrees or radians")
    return angles


def stated_pitch(file: h5py.File, axis: str, notes: list[str]) -> float | None:
    """The size of a detector pixel at the sample in mm, along the `axis` x or y."""
    zooms = (_number(file, f"{objective}/magnification") for objective in _OBJECTIVES)
    # The format's default is SI, but tomoScan, which writes `resolution`, gives micrometres.
    places = [(f"{objective}/resolution", "um", 1.0) for objective in _OBJECTIVES]
    places += [(f"{_INSTRUMENT}/detector/actual_pixel_size_{axis}", "m", 1.0)]
    places += [(f"{_INSTRUMENT}/detector/pixel_size_{axis}", "m", next(filter(None, zooms), 1.0))]
    for name, default, zoom in places:
        if not (value := _number(file, name)):
            continue
        stated = as_text(file[name].attrs.get("units"))
        unit = _SPELLED.get(stated.replace("metre", "meter").removesuffix("s"), stated) or default
        if _PITCH_MM[0] <= (pitch := value * MILLIMETRES.get(unit, 0) / zoom) <= _PITCH_MM[1]:
            if not stated:
                notes.append(f"{name} has no units, and is taken as {value:g} {unit}")
            return pitch
        notes.append(f"{name} is not used, since {value:g} {unit[:20]} is no pixel size; correct its units")
        break
    return None


def stated_centre(file: h5py.File, bins: int, notes: list[str]) -> float | None:
    """The format keeps it with the settings of a reconstruction, in a group that each program names."""
    names: list[str] = []
    file.visit_links(lambda name: names.append(name) if str(name).endswith(_CENTRES) else None)
    centres = {centre for name in names if (centre := _number(file, name))}  # 0 is a writer's blank
    if len(centres) == 1 and 0 < min(centres) <= bins - 1:
        return centres.pop()
    if centres:
        listed = ", ".join(f"{centre:g}" for centre in sorted(centres)[:5])
        notes.append(f"its rotation centre ({listed}) is not used, since it is not one bin of the detector")
    return None


def _number(file: h5py.File, name: str) -> float | None:
    """Some writers store numbers as text."""
    if (dataset := dataset_at(file, name)) is None or dataset.size != 1:
        return None
    try:
        value = float(np.asarray(dataset[()]).item())
    except (TypeError, ValueError):
        return None
    return value if np.isfinite(value) else None
