"""All that code outside a domain's own package may know about what is imaged.

Everywhere else an image is on the [0, 1] scale, and is shown or stored in the domain's `unit`.
The released names of table columns end in `_hu`, and hold values in that unit.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """The range of values, in the domain's unit, that a picture shows from black to white."""

    name: str
    low: float
    high: float


@dataclass(frozen=True)
class Domain:
    """A kind of object, such as the chest.

    Attributes:
        unit: What values are measured in, as shown to people.
        low: The value that 0 stands for. `high` is the one that 1 stands for.
        bulk: What most of an object is made of, by name, and its value.
        foreground: From an (H, W) image to the mask of the object. Tables call that region `body`.
        regions: The title of each part of the object, by its name in the tables.
        region_labels: From an (H, W) image to each pixel's index into `regions`, or `outside`.
        windows: For the roles `overview`, `detail` (insets and small contrasts) and `wide` (everything).
    """

    unit: str
    low: float
    high: float
    bulk: tuple[str, float]
    foreground: Callable[[np.ndarray], np.ndarray]
    regions: Mapping[str, str]
    region_labels: Callable[[np.ndarray], np.ndarray]
    windows: Mapping[str, Window]

    @property
    def span(self) -> float:
        """What a difference or a spread on the [0, 1] scale is multiplied by to be in `unit`."""
        return self.high - self.low

    @property
    def outside(self) -> int:
        """The label of the pixels that lie in no region."""
        return len(self.regions)

    def to_scale(self, values: np.ndarray | float) -> np.ndarray:
        """Values in `unit`, clipped to the range and mapped to [0, 1], as float32."""
        return (np.clip(np.asarray(values, np.float32), self.low, self.high) - self.low) / self.span

    def to_unit(self, image: np.ndarray) -> np.ndarray:
        """Values on the [0, 1] scale, in `unit`."""
        return image * self.span + self.low
