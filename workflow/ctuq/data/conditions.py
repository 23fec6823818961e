"""How one slice was acquired and what it shows, which decides whether a calibration covers it."""

from dataclasses import dataclass

import numpy as np

from ctuq.domains.domain import Domain
from ctuq.physics.geometry import Geometry
from ctuq.physics.noise_floor import estimate_noise


@dataclass(frozen=True)
class Conditions:
    """The conditions of one slice.

    Attributes:
        measured: Whether the user gave its sinogram. Otherwise ctuq simulated that from an image.
        geometry: Its measured views. None in a study that denoises images.
        snr_db: The noise behind the object, against the readings. `air_snr_db` is that beside the object.
        photons: The count of a ray through air that has this noise. A simulation states this or the SNR.
            A measured sinogram gives an estimate of each, since its scanner may hold any of them fixed.
        size: The pixels a side of the reconstruction, which are `pixel_mm` wide, if that is known.
        shows_organ: Whether any slice of its series shows the domain's organ: for a chest, lung.
        generated: Whether it is one of ctuq's phantoms.
        overhangs: Whether the object is wider than the detector.
        enlarged: Whether its rays were simulated through an enlarged, and so blurred, copy of a coarse scan.
        settings: `Scan.unseen_in_rays`, if a study read it.
    """

    measured: bool
    geometry: Geometry | None
    snr_db: float | None
    photons: float | None
    size: int
    pixel_mm: float | None
    shows_organ: bool
    generated: bool = False
    overhangs: bool = False
    air_snr_db: float | None = None
    enlarged: bool = False
    settings: list[float | None] | None = None

    @classmethod
    def of_sinogram(
        cls,
        sinogram: np.ndarray,
        geometry: Geometry | None,
        pixel_mm: float | None,
        domain: Domain,
        shows_organ: bool = False,
    ) -> "Conditions":
        """Describe a measured `sinogram`, in a study's units. Without a geometry it is a noisy image."""
        size, noise = geometry.size if geometry else len(sinogram), estimate_noise(sinogram)
        # Without a pixel size it is only compared with others that have none.
        photons = (noise.floor * domain.attenuation() * (pixel_mm or 1)) ** -2
        snr_db, air_snr_db = noise.snr_db(noise.in_object), noise.snr_db(noise.floor)
        geometry = measured_geometry(geometry, sinogram)
        return cls(True, geometry, snr_db, photons, size, pixel_mm, shows_organ, air_snr_db=air_snr_db)


def is_enlarged(scan_side: int, size: int, oversample: int) -> bool:
    """Say whether a scan has clearly fewer pixels a side than the finer grid that a study simulates on."""
    return oversample > 1 and bool(1.1 * scan_side < size * oversample)


def measured_geometry(geometry: Geometry | None, sinogram: np.ndarray) -> Geometry | None:
    """Leave out the views of zeros, which were not measured."""
    return geometry and geometry.with_views(np.flatnonzero(sinogram.any(1)))
