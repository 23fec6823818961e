"""Each figure of the catalogue, from a study's results."""

from collections.abc import Callable

from matplotlib.figure import Figure

from ctuq.report.figures import graph, images, quality
from ctuq.report.figures import interval_plots as intervals
from ctuq.report.figures import risk_plots as risk
from ctuq.report.figures import shift_plots as shifts
from ctuq.report.figures.catalogue import split_name
from ctuq.report.results import Results


def draw(name: str, results: Results) -> Figure:
    kind, sampler = split_name(name)
    if sampler:
        return images.uncertainty_maps(results.examples, sampler)
    table, summary, rcps = results.table, results.summary, results.settings["rcps"]
    drawings: dict[str, Callable[[], Figure]] = {
        "reconstructions": lambda: images.reconstructions(
            results.examples, results.methods, results.denoising
        ),
        "scaling": lambda: quality.scaling_curves(summary("scaling")),
        "calibration": lambda: quality.calibration_curves(summary("curves")),
        "shifts": lambda: shifts.shift_scores(summary("shift_scores"), results.thresholds),
        "risk": lambda: risk.risk_curves(summary("risk_curves"), table("rcps")),
        "losses": lambda: risk.loss_distributions(
            summary("maps"), summary("losses"), table("rcps"), rcps["procedure"]
        ),
        "widths": lambda: intervals.width_maps(results.examples, results.samplers, results.procedures),
        "profile": lambda: intervals.line_profile(results.examples, results.samplers, rcps["procedure"]),
        "tissues": lambda: risk.tissue_misses(table("rcps")),
        "blocks": lambda: risk.block_misses(summary("blocks"), table("rcps")),
        "training": lambda: quality.training_curves(summary("histories")),
        "cost": lambda: quality.cost_against_quality(summary("cost")),
        "workflow": lambda: graph.rule_graph(*results.rules),
    }
    return drawings[kind]()
