"""The paper's Figures 2 and 3, from the arrays of `evaluation.examples`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from ctuq.domains.chest.units import HU_PER_UNIT
from ctuq.report.figures.catalogue import LUNG_WINDOW, SOFT_WINDOW, WIDE_WINDOW
from ctuq.report.figures.mosaic import Cell, Mosaic, grey, scale_top
from ctuq.report.figures.names import method_name
from ctuq.report.figures.style import styled

Examples = Mapping[str, np.ndarray]

_CASES = {"clean": "Clean", "metal": "With metal"}
_SCANS = {"truth": "Truth", "member_mean": "Mean\none sampler", "mean": "Mean\nensemble"}
_SPREADS = {
    "member_std": "Predictive\none sampler",
    "predictive": "Predictive\nensemble",
    "aleatoric": "Aleatoric\nensemble",
    "epistemic": "Epistemic\nensemble",
}
_INSET = (0.6, 0.0, 0.4)
# Beyond this multiple of the clean maps' top the scale is cut off, or those maps would be black.
_MOST_OVER_CLEAN = 4


@styled
def uncertainty_maps(examples: Examples, method: str) -> Figure:
    """One sampler against the ensemble on a clean slice and, if the examples hold it, with metal."""
    cases = [case for case in _CASES if f"{method}/{case}/mean" in examples]
    # Both rows share the scale so that they can be compared, and the root keeps the fainter row visible.
    tops = [scale_top([examples[f"{method}/{case}/predictive"] * HU_PER_UNIT], 99.9) for case in cases]
    top = min(max(tops), _MOST_OVER_CLEAN * tops[0])
    columns, norm = _SCANS | _SPREADS, PowerNorm(0.5, 0, top)
    mosaic = Mosaic([_CASES[case] for case in cases], list(columns.values()))
    for row, case in enumerate(cases):
        for column, name in enumerate(columns):
            values = examples[f"{method}/{case}/{name}"]
            if name in _SCANS:
                mosaic.show((row, column), **grey(values, WIDE_WINDOW))
            else:
                image = mosaic.show((row, column), X=values * HU_PER_UNIT, cmap="magma", norm=norm)
    if "metal" in cases:
        _frame_change(mosaic, (1, 0), examples[f"{method}/metal/truth"] != examples[f"{method}/clean/truth"])
    mosaic.colour_bar(image, "Standard deviation (HU)" if len(cases) > 1 else "SD (HU)")
    return mosaic.figure


@styled
def reconstructions(examples: Examples, methods: Sequence[str], denoising: bool = False) -> Figure:
    """Each example by each method, with a zoomed inset, above the absolute error."""
    truths = examples["truth"]
    errors = {method: np.abs(examples[f"{method}/mean"] - truths) * HU_PER_UNIT for method in methods}
    # On FBP's scale the learned methods' errors would be black.
    top = scale_top([errors[method] for method in methods if method != "fbp"] or list(errors.values()), 99.5)
    rows = [heading for index in examples["slice"] for heading in (f"Test slice {index}", "Truth and errors")]
    mosaic = Mosaic(rows, ["Truth", *(method_name(method, denoising) for method in methods)])
    for number, truth in enumerate(truths):
        row = 2 * number
        _with_inset(mosaic, (row, 0), truth)
        mosaic.show((row + 1, 0), **grey(truth, SOFT_WINDOW))
        for column, method in enumerate(methods, 1):
            _with_inset(mosaic, (row, column), examples[f"{method}/mean"][number])
            error = errors[method][number]
            image = mosaic.show((row + 1, column), X=error, cmap="magma", vmin=0, vmax=top)
            mosaic.label((row + 1, column), f"RMSE {np.sqrt(np.mean(error**2)):.0f} HU")
    mosaic.colour_bar(image, "Absolute error (HU)")
    return mosaic.figure


def _frame_change(mosaic: Mosaic, cell: Cell, changed: np.ndarray) -> None:
    """A square with some room around the changed pixels, which are too few to catch the eye."""
    if changed.any():
        places = (np.argwhere(changed) + 0.5) / len(changed)
        (down, across), side = (places.min(0) + places.max(0)) / 2, np.ptp(places, axis=0).max() + 0.09
        mosaic.frame(cell, (across - side / 2, down - side / 2, side))


def _with_inset(mosaic: Mosaic, cell: Cell, image: np.ndarray) -> None:
    """The lung window, with the middle fifth enlarged in the soft-tissue window."""
    rows, columns = (slice(2 * side // 5, side - 2 * side // 5) for side in image.shape)
    mosaic.show(cell, **grey(image, LUNG_WINDOW))
    mosaic.show(cell, _INSET, **grey(image[rows, columns], SOFT_WINDOW))
    margin = rows.start / len(image)
    mosaic.frame(cell, (margin, margin, 1 - 2 * margin))
    mosaic.frame(cell, _INSET)
