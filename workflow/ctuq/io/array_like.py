"""Check the arrays and tensors that a caller passes in, and convert them to numpy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ctuq.errors import InputError


def as_array(values: ArrayLike, name: str) -> np.ndarray:
    """Return `values` as a non-empty, finite float32 or float64 array. It may be a view: do not write."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked values, which would be used all the same: index them out.")
    try:
        array = np.asarray(without_torch(values))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must hold real numbers, but its type is {array.dtype}.")
    if array.size == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}.")
    if array.dtype != np.float32:
        array = array.astype(np.float64, copy=False)
    # The extremes show any NaN or infinity without a mask as large as the input.
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        count = np.count_nonzero(~np.isfinite(array))
        raise InputError(f"{name} holds NaN or infinity in {count} of {array.size} values: remove them.")
    return array


def without_torch(values: Any) -> Any:
    """Convert a torch tensor of any device or precision to numpy. Return anything else as it is."""
    if not hasattr(values, "detach"):
        return values
    tensor = values.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # numpy has no bfloat16
    return tensor.numpy()


def require_same_shape(**arrays: np.ndarray) -> None:
    if len({array.shape for array in arrays.values()}) > 1:
        shapes = ", ".join(f"{name} is {array.shape}" for name, array in arrays.items())
        raise InputError(f"The shapes must be the same, but {shapes}.")
