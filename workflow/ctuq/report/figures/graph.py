"""The graph of the workflow's steps, drawn without Graphviz."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import count

from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from ctuq.report.figures.style import BLUE, INK, Sheet
from ctuq.report.results import Results

# Across and down, in inches.
_BOX = (1.15, 0.2)
_STEP = (1.45, 0.38)

# For each step, the steps whose outputs it reads.
Needs = Mapping[str, Sequence[str]]


def direct_needs(needs: Needs) -> dict[str, list[str]]:
    """Drop the edges that a longer path implies, and put the steps in an order that can run."""
    before: dict[str, set[str]] = {}
    direct = {}
    for step in TopologicalSorter(needs).static_order():
        parents = needs.get(step, ())
        implied = {older for parent in parents for older in before[parent]}
        before[step], direct[step] = implied | {*parents}, [one for one in parents if one not in implied]
    return direct


def arrange(direct: Needs) -> dict[str, tuple[int, int]]:
    """Give each step a row, as early as it can run, and a lane that is kept free down to its last reader."""
    rows: dict[str, int] = {}
    for step, parents in direct.items():
        rows[step] = 1 + max((rows[parent] for parent in parents), default=-1)
    readers = {step: [other for other in direct if step in direct[other]] for step in direct}
    # A step that reads nothing stands just above its first reader.
    for step in (step for step in direct if not direct[step]):
        rows[step] = min((rows[reader] for reader in readers[step]), default=1) - 1
    below: dict[str, int] = {}
    for step in reversed(list(direct)):
        below[step] = 1 + max((below[reader] for reader in readers[step]), default=0)
    taken, places = set[tuple[int, int]](), {}
    # In each row the step with the longest chain below it gets the first free lane.
    for step in sorted(direct, key=lambda step: (rows[step], -below[step], not direct[step], step)):
        span = range(rows[step], max((rows[reader] for reader in readers[step]), default=rows[step] + 1))
        lane = next(lane for lane in count() if not any((row, lane) in taken for row in span))
        taken |= {(row, lane) for row in span}
        places[step] = (rows[step], lane)
    return places


def workflow_graph(results: Results) -> Figure:
    last_steps = {"draw": ["summarise", "tabulate"], "report": ["draw"]}
    direct, jobs = direct_needs(results.facts["needs"] | last_steps), results.jobs
    centres = {
        step: ((lane + 0.5) * _STEP[0], (row + 0.5) * _STEP[1])
        for step, (row, lane) in arrange(direct).items()
    }
    width, height = (max(centre[k] for centre in centres.values()) + _STEP[k] / 2 for k in (0, 1))
    sheet = Sheet(1, 1, panel=(width, height), margins=(0.05, 0, 0.05, 0), least_width=0)
    axes = sheet.axes(0, 0, xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    for step, (x, y) in centres.items():
        corner, shape = (x - _BOX[0] / 2, y - _BOX[1] / 2), "round,pad=0,rounding_size=0.06"
        axes.add_artist(FancyBboxPatch(corner, *_BOX, boxstyle=shape, fc="#e6f1f8", ec=BLUE, lw=0.7))
        label = f"{step} × {jobs[step]}" if jobs.get(step, 1) > 1 else step
        axes.text(x, y, label, ha="center", va="center_baseline")
        for parent in direct[step]:
            axes.add_artist(_arrow(centres[parent], (x, y)))
    return sheet.figure


def _arrow(start: tuple[float, float], end: tuple[float, float]) -> FancyArrowPatch:
    """Draw an arrow down the lane of `start`, and across to that of `end` in the last gap."""
    aside = 0.42 * ((start[0] > end[0]) - (start[0] < end[0]))
    lane, edge = start[0] - aside, _BOX[1] / 2
    points = [(lane, start[1] + edge), (lane, end[1] - _STEP[1] + edge), (end[0] + aside, end[1] - edge)]
    return FancyArrowPatch(path=Path(points), arrowstyle="-|>", mutation_scale=7, color=INK, lw=0.7)
