"""The graph of the workflow's rules, drawn without Graphviz."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from ctuq.figures.style import BLUE, INK, Sheet, styled

# In inches. Boxes stand upright, so that a long chain of rules fits across a page.
_BOX = (0.24, 1.05)
_STEP = (0.52, 1.2)


def ancestors(needs: Mapping[str, Sequence[str]]) -> dict[str, set[str]]:
    """All that each rule depends on, with the rules in an order in which they can run."""
    found: dict[str, set[str]] = {}
    for rule in TopologicalSorter(needs).static_order():
        found[rule] = {older for parent in needs.get(rule, ()) for older in (parent, *found[parent])}
    return found


@styled
def rule_graph(needs: Mapping[str, Sequence[str]], jobs: Mapping[str, int]) -> Figure:
    """`needs` gives the rules whose outputs each rule reads, and `jobs` how often each ran."""
    before = ancestors(needs)
    depths: dict[str, int] = {}
    layers = defaultdict(list)
    for rule in before:
        depths[rule] = 1 + max((depths[parent] for parent in needs.get(rule, ())), default=-1)
        layers[depths[rule]].append(rule)
    places = {
        rule: (depth * _STEP[0], ((len(layer) - 1) / 2 - number) * _STEP[1])
        for depth, layer in layers.items()
        for number, rule in enumerate(sorted(layer))
    }
    width, height = len(layers) * _STEP[0], max(2, *map(len, layers.values())) * _STEP[1]
    sheet = Sheet(1, 1, panel=(width, height), margins=(0.05, 0.05, 0.05, 0.05))
    axes = sheet.axes(0, 0)
    axes.set(xlim=(-_STEP[0] / 2, width - _STEP[0] / 2), ylim=(-height / 2, height / 2))
    axes.set_axis_off()
    for rule, (x, y) in places.items():
        corner = (x - _BOX[0] / 2, y - _BOX[1] / 2)
        shape = "round,pad=0,rounding_size=0.06"
        axes.add_artist(
            FancyBboxPatch(corner, *_BOX, boxstyle=shape, fc="#e6f1f8", ec=BLUE, lw=0.7, zorder=3)
        )
        label = f"{rule} × {jobs[rule]}" if jobs.get(rule, 1) > 1 else rule
        axes.text(x, y, label, rotation=90, ha="center", va="center", zorder=4)
        for parent in needs.get(rule, ()):
            implied = any(parent in before[other] for other in needs[rule])
            axes.add_artist(_arrow(places[parent], (x, y), implied))
    return sheet.figure


def _arrow(start: tuple[float, float], end: tuple[float, float], implied: bool) -> FancyArrowPatch:
    if not implied:
        ends = (start[0] + _BOX[0] / 2, start[1]), (end[0] - _BOX[0] / 2, end[1])
        return FancyArrowPatch(
            *ends, arrowstyle="-|>", mutation_scale=7, color=INK, lw=0.7, shrinkA=0, shrinkB=0
        )
    # These arch over the boxes between, or under them if an end lies low.
    side = -1 if start[1] + end[1] < 0 else 1
    ends = (start[0], start[1] + side * _BOX[1] / 2), (end[0], end[1] + side * _BOX[1] / 2)
    bend = f"arc3,rad={-side * min(0.45, 1.1 / (end[0] - start[0]))}"
    return FancyArrowPatch(
        *ends, arrowstyle="-|>", mutation_scale=6, color="#bbbbbb", lw=0.5, connectionstyle=bend, zorder=0
    )
