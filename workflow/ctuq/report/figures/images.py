"""The paper's Figures 2 and 3, from the arrays of `evaluation.examples`."""

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from ctuq.domains.domain import Domain
from ctuq.report.figures.mosaic import Cell, Mosaic, grey, scale_top
from ctuq.report.results import Results

_CASES = {"clean": "Clean", "metal": "With metal"}
_SCANS = {"truth": "Truth", "member_mean": "Mean\none sampler", "mean": "Mean\nensemble"}
_SPREADS = {
    "member_std": "Predictive\none sampler",
    "predictive": "Predictive\nensemble",
    "aleatoric": "Aleatoric\nensemble",
    "epistemic": "Epistemic\nensemble",
}
_METHODS_A_LINE = 6
_INSET = (0.6, 0.0, 0.4)
# Beyond this multiple of the clean maps' top the scale is cut off, or those maps would be black.
_MOST_OVER_CLEAN = 4


def uncertainty_maps(results: Results, method: str) -> Figure:
    """One sampler against the ensemble on a clean slice and, if the examples hold it, with metal."""
    examples, domain = results.examples, results.domain
    cases = [case for case in _CASES if f"{method}/{case}/mean" in examples]
    # Both rows share the scale so that they can be compared, and the root keeps the fainter row visible.
    spreads = [examples[f"{method}/{case}/predictive"] * domain.span for case in cases]
    tops = [scale_top([spread], 99.9, domain) for spread in spreads]
    top = min(max(tops), _MOST_OVER_CLEAN * tops[0])
    columns, norm = _SCANS | _SPREADS, PowerNorm(0.5, 0, top)
    rows = [_CASES[case] for case in cases] if domain.shift_kinds else [f"Test slice {examples['slice'][0]}"]
    mosaic = Mosaic(rows, list(columns.values()))
    for row, case in enumerate(cases):
        for column, name in enumerate(columns):
            values = examples[f"{method}/{case}/{name}"]
            if name in _SCANS:
                mosaic.show((row, column), **grey(values, domain, "wide"))
            else:
                image = mosaic.show((row, column), X=values * domain.span, cmap="magma", norm=norm)
    if "metal" in cases:
        _frame_change(mosaic, (1, 0), examples[f"{method}/metal/truth"] != examples[f"{method}/clean/truth"])
    mosaic.colour_bar(image, "Standard deviation" if len(cases) > 1 else "SD", domain)
    return mosaic.figure


def reconstructions(results: Results) -> Figure:
    """Each example by each method, with a zoomed inset, above the absolute error."""
    examples, domain, methods = results.examples, results.domain, results.methods
    truths = examples["truth"]
    errors = {method: np.abs(examples[f"{method}/mean"] - truths) * domain.span for method in methods}
    # On the scale of the methods that need no training, the others' errors would be black.
    trained = [errors[method] for method in methods if results.specs[method].trains]
    top = scale_top(trained or errors.values(), 99.5, domain)
    # Too many methods for one line go on in a second, and then only the first slice is shown.
    lines = -(-len(methods) // _METHODS_A_LINE)
    count = -(-len(methods) // lines)
    groups = [methods[start : start + count] for start in range(0, len(methods), count)]
    shown = [(number, group) for number in range(len(truths) if lines == 1 else 1) for group in groups]
    rows = [
        heading
        for number, _ in shown
        for heading in (f"Test slice {examples['slice'][number]}", "Truth and errors")
    ]
    mosaic = Mosaic(rows, ["Truth", *(map(results.title, methods) if lines == 1 else [""] * count)])
    for place, (number, group) in enumerate(shown):
        row, truth = 2 * place, truths[number]
        _with_inset(mosaic, (row, 0), truth, domain)
        mosaic.show((row + 1, 0), **grey(truth, domain, "detail"))
        for column, method in enumerate(group, 1):
            _with_inset(mosaic, (row, column), examples[f"{method}/mean"][number], domain)
            if lines > 1:
                mosaic.label((row, column), results.title(method)[:20])
            error = errors[method][number]
            image = mosaic.show((row + 1, column), X=error, cmap="magma", vmin=0, vmax=top)
            mosaic.label((row + 1, column), f"RMSE {results.amount(np.sqrt(np.mean(error**2)))}")
    mosaic.colour_bar(image, "Absolute error", domain)
    return mosaic.figure


def _frame_change(mosaic: Mosaic, cell: Cell, changed: np.ndarray) -> None:
    """A square with some room around the changed pixels, which are too few to catch the eye."""
    if changed.any():
        places = (np.argwhere(changed) + 0.5) / len(changed)
        (down, across), side = (places.min(0) + places.max(0)) / 2, np.ptp(places, axis=0).max() + 0.09
        mosaic.frame(cell, (across - side / 2, down - side / 2, side))


def _with_inset(mosaic: Mosaic, cell: Cell, image: np.ndarray, domain: Domain) -> None:
    """The whole image, with its middle fifth enlarged in the window for details."""
    rows, columns = (slice(2 * side // 5, side - 2 * side // 5) for side in image.shape)
    mosaic.show(cell, **grey(image, domain, "overview"))
    mosaic.show(cell, _INSET, **grey(image[rows, columns], domain, "detail"))
    margin = rows.start / len(image)
    mosaic.frame(cell, (margin, margin, 1 - 2 * margin))
    mosaic.frame(cell, _INSET)
