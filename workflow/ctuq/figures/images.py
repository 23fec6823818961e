"""The paper's Figures 2 and 3, from the arrays of `evaluation.examples`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from ctuq.figures.catalogue import LUNG_WINDOW, SOFT_WINDOW, WIDE_WINDOW
from ctuq.figures.names import method_name
from ctuq.figures.style import ORANGE, Sheet, note, styled
from ctuq.units import HU_PER_UNIT, to_hu

Examples = Mapping[str, np.ndarray]

_SCANS = {"truth": "Truth", "member_mean": "Mean\none sampler", "mean": "Mean\nensemble"}
_SPREADS = {
    "member_std": "Predictive\none sampler",
    "predictive": "Predictive\nensemble",
    "aleatoric": "Aleatoric\nensemble",
    "epistemic": "Epistemic\nensemble",
}
_INSET = 0.42


def image_sheet(rows: int, columns: int, top: float = 0.25) -> Sheet:
    return Sheet(
        rows, columns, panel=(1.2, 1.2), gap=(0.04, 0.04), margins=(0.28, top, 0.75, 0.08), least_width=0
    )


def show(axes: Axes, image: np.ndarray, **options: Any) -> AxesImage:
    axes.set_axis_off()
    return axes.imshow(image, **options)


def show_scan(axes: Axes, image: np.ndarray, window: tuple[int, int]) -> None:
    show(axes, to_hu(image), cmap="gray", vmin=window[0], vmax=window[1])


def scale_top(maps: Sequence[np.ndarray], percentile: float) -> float:
    """The top of a shared colour scale, which a few pixels may pass."""
    return max(*(float(np.percentile(one, percentile)) for one in maps), 1e-3)


@styled
def uncertainty_maps(examples: Examples, method: str) -> Figure:
    """One sampler against the ensemble on a clean slice and, if the examples hold it, with metal."""
    cases = [case for case in ("clean", "metal") if f"{method}/{case}/mean" in examples]
    # Both rows share the scale so that they can be compared, and the root keeps the fainter row visible.
    norm = PowerNorm(
        0.5, 0, scale_top([examples[f"{method}/{case}/predictive"] * HU_PER_UNIT for case in cases], 99.9)
    )
    sheet = image_sheet(len(cases), len(_SCANS) + len(_SPREADS), top=0.4)
    for row, case in enumerate(cases):
        sheet.name_row(row, "With metal" if case == "metal" else "Clean")
        for column, (name, title) in enumerate((_SCANS | _SPREADS).items()):
            axes = sheet.axes(row, column, "" if row else title)
            values = examples.get(f"{method}/{case}/{name}")
            if values is None:
                note(axes, "not kept")
            elif name in _SCANS:
                show_scan(axes, values, WIDE_WINDOW)
            else:
                image = show(axes, values * HU_PER_UNIT, cmap="magma", norm=norm)
    sheet.colour_bar(image, "Standard dev. (HU)", extend="max")
    return sheet.figure


@styled
def reconstructions(examples: Examples, methods: Sequence[str], denoising: bool = False) -> Figure:
    """Each example by each method, with a zoomed inset, above the absolute error."""
    truths = examples["truth"]
    errors = {method: np.abs(examples[f"{method}/mean"] - truths) * HU_PER_UNIT for method in methods}
    # FBP's streaks would leave the learned methods' errors black.
    top = scale_top([errors[method] for method in methods if method != "fbp"] or list(errors.values()), 99.5)
    sheet = image_sheet(2 * len(truths), 1 + len(methods))
    for number, truth in enumerate(truths):
        row = 2 * number
        sheet.name_row(row, f"Test slice {examples['slice'][number]}")
        _with_inset(sheet.axes(row, 0, "" if row else "Truth"), truth)
        show_scan(sheet.axes(row + 1, 0), truth, SOFT_WINDOW)
        sheet.name_row(row + 1, "Soft tissue; errors")
        for column, method in enumerate(methods, 1):
            title = "" if row else method_name(method, denoising)
            _with_inset(sheet.axes(row, column, title), examples[f"{method}/mean"][number])
            axes, error = sheet.axes(row + 1, column), errors[method][number]
            image = show(axes, error, cmap="magma", vmin=0, vmax=top)
            rmse = f"RMSE {np.sqrt(np.mean(error**2)):.0f} HU"
            backing = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 1.2}
            axes.text(0.03, 0.03, rmse, transform=axes.transAxes, color="white", fontsize=6.5, bbox=backing)
    sheet.colour_bar(image, "Absolute error (HU)", extend="max")
    return sheet.figure


def _with_inset(axes: Axes, image: np.ndarray) -> None:
    """The lung window, with the place in front of the spine enlarged in the soft-tissue window."""
    height, width = image.shape
    rows, columns = max(height // 5, 1), max(width // 5, 1)
    top, left = min(height // 2, height - rows), (width - columns) // 2
    show_scan(axes, image, LUNG_WINDOW)
    limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
    corner, size = ((1 - _INSET) * width - 0.5, -0.5), (_INSET * width, _INSET * height)
    axes.imshow(
        to_hu(image[top : top + rows, left : left + columns]),
        cmap="gray",
        vmin=SOFT_WINDOW[0],
        vmax=SOFT_WINDOW[1],
        extent=(corner[0], corner[0] + size[0], corner[1] + size[1], corner[1]),
    )
    for place, sides in ((corner, size), ((left - 0.5, top - 0.5), (columns, rows))):
        axes.add_patch(Rectangle(place, *sides, fill=False, edgecolor=ORANGE, linewidth=0.6))
    axes.set(**limits)
