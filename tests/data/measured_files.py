"""Writers of the formats in which measurements come."""

import h5py
import numpy as np
from scipy.io import savemat


def write_htc(path, sinogram, angles_degrees, bin_mm=0.2, source_mm=410.66, detector_mm=143.08, **changes):
    """A file laid out as HTC 2022's. `changes` replace its parameters, and None removes one."""
    magnification = (source_mm + detector_mm) / source_mm
    parameters = {
        "geometryType": "Cone",
        "distanceSourceOrigin": source_mm,
        "distanceSourceDetector": source_mm + detector_mm,
        "distanceUnit": "mm",
        "geometricMagnification": magnification,
        "numberImages": len(angles_degrees),
        "angles": np.asarray(angles_degrees, float),
        "pixelSize": bin_mm / 4,
        "binningPost": 4,
        "pixelSizePost": bin_mm,
        "effectivePixelSizePost": bin_mm / magnification,
        "numDetectorsPost": np.shape(sinogram)[-1],
    } | changes
    parameters = {key: value for key, value in parameters.items() if value is not None}
    name = "CtDataLimited" if "limited" in path.name else "CtDataFull"
    data = {"type": "2d", "sinogram": np.asarray(sinogram, float), "parameters": parameters}
    savemat(path, {name: data}, do_compression=True)
    return path


def exchange_datasets(sinograms, angles_degrees):
    """What a detector of uneven gain and dark current reads for line integrals (rows, views, bins)."""
    rng = np.random.default_rng(0)
    rows, _, bins = sinograms.shape
    gain, dark = rng.uniform(2e4, 3e4, (rows, bins)), rng.uniform(90, 110, (rows, bins))
    drift = np.array([-1.0, 0, 1])[:, None, None]
    return {
        "exchange/data": dark + gain * np.exp(-sinograms.transpose(1, 0, 2)),
        "exchange/data_white": dark + gain + 300 * drift,
        "exchange/data_dark": dark + 5 * drift,
        "exchange/theta": (angles_degrees, {"units": "degrees"}),
    }


def write_hdf5(path, datasets):
    """Each dataset is its values, a pair of values and attributes, or None to leave it out."""
    with h5py.File(path, "w") as file:
        for name, content in datasets.items():
            values, attributes = content if isinstance(content, tuple) else (content, {})
            if values is not None:
                file[name] = values
            for key, value in attributes.items():
                file[name].attrs[key] = value
    return path
