"""The figures that are grids of images, such as the paper's Figures 2 and 3."""

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from ctuq.domains.domain import Domain
from ctuq.io.tables import select
from ctuq.report.figures.mosaic import Cell, Mosaic, grey, scale_top
from ctuq.report.figures.style import INK, ORANGE
from ctuq.report.glossary import NODULES
from ctuq.report.results import Results
from ctuq.study.result_files import ARCS, CLOSE_UPS
from ctuq.uq.stretch import missed

_CASES = {"clean": "Clean", "metal": "With metal"}
_SCANS = {"truth": "Truth", "member_mean": "Mean\none sampler", "mean": "Mean\nensemble"}
_SPREADS = {"member_std": "Predictive\none sampler", "predictive": "Predictive\nensemble"}
_SPREADS |= {"aleatoric": "Aleatoric\nensemble", "epistemic": "Epistemic\nensemble"}
_METHODS_A_LINE = 6
_INSET = (0.6, 0.0, 0.4)
# Beyond this multiple of the clean maps' top the scale is cut off, or those maps would be black.
_MOST_OVER_CLEAN = 4


def uncertainty_maps(results: Results, method: str) -> Figure:
    """Show one sampler beside the ensemble on a clean slice and, if the examples hold it, with metal."""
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
    """Show each example by each method, with a zoomed inset, above the absolute error."""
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
    rows = [text for k, _ in shown for text in (f"Test slice {examples['slice'][k]}", "Truth and errors")]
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


def discs_by_arc(results: Results) -> Figure:
    """Show a disc of each arc: its truth, each method's image, and a sampler's spread and mistakes."""
    arrays, domain, rows = results.arrays(ARCS), results.domain, {("", "truth"): "Full scan"}
    for method in results.methods:
        rows[method, "mean"] = results.title(method)
        if method in results.samplers:
            rows |= {(method, "predictive"): "Predictive\nSD", (method, "wrong"): "Wrongly\nsegmented"}
    discs = arrays["disc"].tolist()
    headings = [f"{arc:g}°\ndisc {disc}" for arc, disc in zip(arrays["arc_degrees"], discs, strict=True)]
    mosaic, scores = Mosaic(list(rows.values()), headings), results.table("htc").set_index(["method", "disc"])
    spreads = [arrays[f"{method}/predictive"] * domain.span for method in results.samplers]
    top = scale_top(spreads, 99.9, domain)
    for row, (method, kind) in enumerate(rows):
        for column, image in enumerate(arrays[f"{method}/{kind}" if method else kind]):
            cell = row, column
            if kind == "predictive":
                shown = mosaic.show(cell, X=image * domain.span, cmap="magma", vmin=0, vmax=top)
            elif kind == "wrong":
                mosaic.show(cell, X=image.astype(float), cmap="gray", vmin=0, vmax=1, interpolation="auto")
            else:
                mosaic.show(cell, **grey(image, domain, "overview"))
            if kind == "mean":
                mosaic.label(cell, f"MCC {scores['mcc'][method, discs[column]]:.3f}")
    mosaic.colour_bar(shown, "Standard deviation", domain)
    return mosaic.figure


def close_ups(results: Results, sampler: str) -> Figure:
    """Show nodules: the truth, each single answer, and one sampler's mean, samples and interval."""
    arrays = results.arrays(CLOSE_UPS)
    nodules = zip(arrays["kinds"], arrays["diameters_mm"], strict=True)
    if not (columns := [f"{NODULES[kind]}\n{diameter_mm:.3g} mm" for kind, diameter_mm in nodules]):
        mosaic = Mosaic([""], [""])
        mosaic.note((0, 0), "No test slice has\nlung for a nodule")
        return mosaic.figure
    plain = [method for method in results.methods if method not in results.samplers]
    rows = ["Truth", *map(results.title, plain), "Mean", "A sample", "Another", "Lower end", "Upper end"]
    mosaic = Mosaic(rows, columns)
    for column in range(len(columns)):
        truth, mask, own = arrays[f"{column}/truth"], arrays[f"{column}/mask"], f"{column}/{sampler}"
        means = [arrays[f"{column}/{method}/mean"] for method in (*plain, sampler)]
        lower, upper = arrays[f"{own}/interval"]
        for row, image in enumerate([truth, *means, *arrays[f"{own}/samples"], lower, upper]):
            mosaic.show((row, column), **grey(image, results.domain, "overview"), interpolation="nearest")
        misses = missed(lower, upper, truth) & mask
        for row, beyond in enumerate([truth < lower, truth > upper], start=len(rows) - 2):
            mosaic.mark((row, column), misses & beyond, marker="x", ms=2.5, mew=0.7, color=ORANGE)
    return mosaic.figure


def width_maps(results: Results) -> Figure:
    """Show the width of each sampler's intervals under each procedure, in the first example."""
    mosaic, cells = _by_procedure(results)
    ends = {cell: results.examples.get(f"{method}/interval/{name}") for cell, (method, name) in cells.items()}
    widths = {cell: (own[1] - own[0]) * results.domain.span for cell, own in ends.items() if own is not None}
    norm = PowerNorm(0.5, 0, scale_top(widths.values(), 99, results.domain))
    for cell in cells:
        if cell in widths:
            image = mosaic.show(cell, X=widths[cell], cmap="viridis", norm=norm)
            mosaic.label(cell, f"mean {results.amount(widths[cell].mean())}")
        else:
            mosaic.note(cell, "infeasible")
    mosaic.colour_bar(image, "Width", results.domain)
    return mosaic.figure


def block_misses(results: Results) -> Figure:
    """Show the miss rate in each block of the image. A cross marks a block above ε."""
    epsilon, bound = results.chosen[["epsilon", "bound"]].iloc[0]
    (mosaic, cells), image = _by_procedure(results), None
    for cell, (method, name) in cells.items():
        own, raw = results.summary("blocks", method=method), name == "raw"
        if (blocks := own if raw else select(own, procedure=name, bound=bound)).empty:
            mosaic.note(cell, "not tallied:\nno feasible rule" if raw else "infeasible")
            continue
        rates = np.empty((blocks["row"].max() + 1,) * 2)
        rates[blocks["row"], blocks["column"]] = blocks["miss_rate_before" if raw else "miss_rate"]
        image = mosaic.show(cell, X=rates, cmap="viridis", vmin=0, vmax=min(2 * epsilon, 1))
        mosaic.mark(cell, rates > epsilon, marker="x", color=INK, ms=min(4, 50 / len(rates)), mew=0.7)
    if image is not None:
        mosaic.colour_bar(image, "Share missed")
    return mosaic.figure


def _by_procedure(results: Results) -> tuple[Mosaic, dict[Cell, tuple[str, str]]]:
    """Return a mosaic of the samplers against the procedures, and the sampler and procedure of each cell."""
    rows, columns = results.samplers, ["raw", *results.procedures]
    cells = {(i, k): (method, name) for i, method in enumerate(rows) for k, name in enumerate(columns)}
    return Mosaic([*map(results.title, rows)], [results.procedure_titles[name] for name in columns]), cells


def _frame_change(mosaic: Mosaic, cell: Cell, changed: np.ndarray) -> None:
    """Draw a square with some room around the changed pixels, which are too few to catch the eye."""
    if changed.any():
        places = (np.argwhere(changed) + 0.5) / len(changed)
        (down, across), side = (places.min(0) + places.max(0)) / 2, np.ptp(places, axis=0).max() + 0.09
        mosaic.frame(cell, (across - side / 2, down - side / 2, side))


def _with_inset(mosaic: Mosaic, cell: Cell, image: np.ndarray, domain: Domain) -> None:
    """Show the whole image, with its middle fifth enlarged in the window for details."""
    rows, columns = (slice(2 * side // 5, side - 2 * side // 5) for side in image.shape)
    mosaic.show(cell, **grey(image, domain, "overview"))
    mosaic.show(cell, _INSET, **grey(image[rows, columns], domain, "detail"))
    margin = rows.start / len(image)
    mosaic.frame(cell, (margin, margin, 1 - 2 * margin))
    mosaic.frame(cell, _INSET)
