"""What an implant can be made of. Standard library only, so that the settings can check a name."""

from typing import NamedTuple


class Material(NamedTuple):
    density_g_cm3: float
    mass_fractions: dict[str, float]


MATERIALS = {
    "titanium": Material(4.5, {"Ti": 1.0}),
    "iron": Material(7.87, {"Fe": 1.0}),
    "stainless_steel": Material(8.0, {"Fe": 0.65, "Cr": 0.18, "Ni": 0.14, "Mo": 0.03}),
    "cobalt_chrome": Material(8.3, {"Co": 0.66, "Cr": 0.28, "Mo": 0.06}),
}
