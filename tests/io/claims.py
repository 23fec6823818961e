"""Array files whose headers claim more than they hold, or that hold only zeros."""

import io
import zipfile

import numpy as np
from numpy.lib import format as npy


def header(shape, dtype="<f4", fortran_order=False) -> bytes:
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": dtype, "fortran_order": fortran_order, "shape": shape})
    return file.getvalue()


def zeros(shape, fortran_order=False) -> bytes:
    return header(shape, "|u1", fortran_order) + bytes(int(np.prod(shape)))


def save_members(path, compression=zipfile.ZIP_DEFLATED, **members):
    """Each member is an array, or the bytes of a .npy."""
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            with archive.open(f"{name}.npy", "w") as file:
                file.write(content) if isinstance(content, bytes) else np.save(file, content)
    return path
