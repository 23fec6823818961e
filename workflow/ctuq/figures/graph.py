"""The graph of the workflow's steps, drawn without Graphviz."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import count

from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from ctuq.figures.style import BLUE, INK, Sheet, styled

# In inches. Boxes stand upright, so that a long chain of steps fits across a page.
_BOX = (0.24, 1.0)
_STEP = (0.55, 1.12)

Needs = Mapping[str, Sequence[str]]


def direct_needs(needs: Needs) -> dict[str, list[str]]:
    """The graph without the edges that a longer path implies, with the steps in an order that can run."""
    before: dict[str, set[str]] = {}
    direct = {}
    for step in TopologicalSorter(needs).static_order():
        parents = needs.get(step, ())
        implied = {older for parent in parents for older in before[parent]}
        before[step], direct[step] = implied | {*parents}, [one for one in parents if one not in implied]
    return direct


def arrange(direct: Needs) -> dict[str, tuple[int, int]]:
    """Each step's column, as late as it can run, and its lane, which is kept free up to its last reader."""
    readers: dict[str, list[int]] = defaultdict(list)
    columns = {}
    for step in reversed(list(direct)):
        columns[step] = min(readers[step], default=1) - 1
        for parent in direct[step]:
            readers[parent].append(columns[step])
    depths: dict[str, int] = {}
    for step, parents in direct.items():
        depths[step] = 1 + max((depths[parent] for parent in parents), default=0)
    first, taken, places = min(columns.values()), set[tuple[int, int]](), {}
    # The longest chain is placed first, and so gets the top lane.
    for step in sorted(direct, key=lambda step: (columns[step] - depths[step], step)):
        span = range(columns[step], max(readers[step], default=1))
        lane = next(lane for lane in count() if not any((column, lane) in taken for column in span))
        taken |= {(column, lane) for column in span}
        places[step] = (columns[step] - first, lane)
    return places


@styled
def rule_graph(needs: Needs, jobs: Mapping[str, int]) -> Figure:
    """`needs` gives the steps whose outputs each step reads, and `jobs` how many jobs each has."""
    direct = direct_needs(needs)
    centres = {
        step: ((column + 0.5) * _STEP[0], (lane + 0.5) * _STEP[1])
        for step, (column, lane) in arrange(direct).items()
    }
    width, height = (max(centre[k] for centre in centres.values()) + _STEP[k] / 2 for k in (0, 1))
    sheet = Sheet(1, 1, panel=(width, height), margins=(0.05, 0.05, 0.05, 0.05))
    axes = sheet.axes(0, 0, xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    for step, (x, y) in centres.items():
        corner, shape = (x - _BOX[0] / 2, y - _BOX[1] / 2), "round,pad=0,rounding_size=0.06"
        axes.add_artist(FancyBboxPatch(corner, *_BOX, boxstyle=shape, fc="#e6f1f8", ec=BLUE, lw=0.7))
        label = f"{step} × {jobs[step]}" if jobs.get(step, 1) > 1 else step
        axes.text(x, y, label, rotation=90, ha="center", va="center")
        for parent in direct[step]:
            axes.add_artist(_arrow(centres[parent], (x, y)))
    return sheet.figure


def _arrow(start: tuple[float, float], end: tuple[float, float]) -> FancyArrowPatch:
    """Along the lane of `start`, and across to that of `end` in the last gap."""
    aside = 0.25 * ((start[1] > end[1]) - (start[1] < end[1]))
    level, edge = start[1] - aside, _BOX[0] / 2
    points = [(start[0] + edge, level), (end[0] - _STEP[0] + edge, level), (end[0] - edge, end[1] + aside)]
    return FancyArrowPatch(path=Path(points), arrowstyle="-|>", mutation_scale=7, color=INK, lw=0.7)
