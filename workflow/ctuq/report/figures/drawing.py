"""The function that draws each kind of figure in the catalogue."""

import matplotlib as mpl
from matplotlib.figure import Figure

from ctuq.report.figures import (
    arcs,
    graph,
    images,
    interval_plots,
    nodule_plots,
    quality,
    risk_plots,
    shift_plots,
)
from ctuq.report.figures.catalogue import split_name
from ctuq.report.figures.style import STYLE
from ctuq.report.results import Results

_DRAWINGS = {
    "reconstructions": images.reconstructions,
    "arcs": arcs.discs_by_arc,
    "scaling": quality.scaling_curves,
    "calibration": quality.calibration_curves,
    "shifts": shift_plots.shift_scores,
    "risk": risk_plots.risk_curves,
    "losses": risk_plots.loss_distributions,
    "widths": interval_plots.width_maps,
    "profile": interval_plots.line_profile,
    "tissues": risk_plots.region_misses,
    "blocks": risk_plots.block_misses,
    "training": quality.training_curves,
    "cost": quality.cost_against_quality,
    "workflow": graph.workflow_graph,
}
_OF_A_SAMPLER = {
    "metal": images.uncertainty_maps,
    "uncertainty": images.uncertainty_maps,
    "nodules": nodule_plots.close_ups,
}


def draw(name: str, results: Results) -> Figure:
    kind, sampler = split_name(name)
    with mpl.rc_context(STYLE):
        return _OF_A_SAMPLER[kind](results, sampler) if sampler else _DRAWINGS[kind](results)
