"""The borders of a mask's regions, for the viewer."""

from collections.abc import Mapping

import numpy as np


def find_outlines(
    labels: np.ndarray, names: Mapping[int, str]
) -> tuple[dict[str, str], dict[str, list[int]]]:
    """Return by each label's name an SVG path along its edges, and its pixel count and box.

    A box is the top, left, bottom and right pixel.
    """
    paths, places = {}, {}
    for label in np.unique(labels[labels > 0]).tolist():
        rows, columns = np.nonzero(mask := labels == label)
        places[names[label]] = [
            len(rows),
            *(int(end(one)) for end in (np.min, np.max) for one in (rows, columns)),
        ]
        across = (f"M{start} {line}H{stop}" for line, start, stop in _edges(mask))
        down = (f"M{line} {start}V{stop}" for line, start, stop in _edges(mask.T))
        paths[names[label]] = "".join([*across, *down])
    return paths, places


def _edges(mask: np.ndarray) -> list[list[int]]:
    """Each straight run of the border between two rows: the lower of them, its first column and its end."""
    border = np.diff(np.pad(mask, 1), axis=0)
    lines, ends = np.nonzero(np.diff(border, axis=1))
    return np.column_stack([lines[::2], ends[::2], ends[1::2]]).tolist()
