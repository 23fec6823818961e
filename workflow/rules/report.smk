# From the scores to tables, figures and the report. Figures and the report read only RESULTS.

from ctuq.domains.choice import domain_of
from ctuq.report.figures.catalogue import about, figure_names
from ctuq.study.result_files import (
    JOINED,
    TABLES,
    paper_files,
    results,
    summary_files,
    table_names,
    tabulated,
)

RESULTS = results(plan.settings)
TABLE_FILES = expand("tables/{name}.{suffix}", name=table_names(plan.settings), suffix=["csv", "md", "tex"])
FIGURES = figure_names(
    samplers=plan.samplers,
    trained=any(spec.trains for spec in plan.specs.values()),
    shifts=plan.shifts,
    procedures=plan.settings.rcps.procedures,
    measured=plan.settings.measured,
    nodules=plan.settings.has_nodules,
)
FIGURE_FILES = expand("figures/{name}.{suffix}", name=FIGURES, suffix=["png", "pdf"])
CALIBRATIONS = expand(
    "scores/{method}/{name}",
    method=plan.settings.with_intervals,
    name=["rules.json", "review.json", "probe.npz"],
)
PAPER_FILES = paper_files(plan.settings)
FINISHED = ["report.html", "headline.txt", *FIGURE_FILES, *PAPER_FILES]
if not plan.redraw:
    FINISHED += [*RESULTS, *TABLE_FILES, *CALIBRATIONS]
    # Lost weights come back from their checkpoint. A model that was deleted whole is not trained unasked.
    FINISHED += [
        weights
        for weights, checkpoint in zip(plan.model_files("weights.pt"), plan.model_files("checkpoint.pt"))
        if (plan.request.study / checkpoint).exists()
    ]


def predictions_of(methods, name):
    return [path for method in methods for path in plan.predictions(method, name)]


def table_files(names):
    listed = lambda path: report(path, caption="../report/table.rst", category="Tables")
    return [
        listed(path) if path.endswith(".csv") else path for path in TABLE_FILES if Path(path).stem in names
    ]


report: "../report/workflow.rst"


rule figures:
    input:
        plan.target(FINISHED),
    localrule: True


rule report:
    input:
        plan.target(FINISHED),
    localrule: True


if not plan.redraw:

    rule tables:
        input:
            plan.target(TABLE_FILES, RESULTS),
        localrule: True

    rule tabulate:
        input:
            plan.inputs(
                "tabulate",
                scores=expand(
                    "scores/{method}/{name}.csv",
                    method=plan.methods,
                    name=["ssim", "calibration", "slices", "curves", "scaling"],
                )
                + expand(
                    "scores/{method}/{name}.csv",
                    method=plan.settings.calibrated,
                    name=["rcps", "losses", "risk_curves", "blocks"],
                )
                + expand(
                    "scores/{method}/{name}.csv",
                    method=plan.settings.with_intervals,
                    name=["shift", "shift_scores"],
                ),
                predictions=predictions_of(plan.samplers, plan.held_out["test"]),
                models=plan.model_files("model.json"),
            ),
        output:
            tables=table_files(TABLES),
            summary=JOINED,
        log:
            "logs/tabulate.log",
        benchmark:
            "benchmarks/tabulate/tabulate.tsv"
        resources:
            **plan.resources("evaluate"),
        params:
            job=plan.job(
                "tabulate", "ensemble.eps", "rcps.epsilon", "rcps.procedure", runtime_settings=["methods"]
            ),
        shell:
            STEP

    rule summarise:
        input:
            plan.inputs(
                "summarise",
                study="study.json",
                cost="tables/cost.csv",
                tabulated=tabulated(plan.settings),
                index_file="data/index.csv",
                splits=expand("data/splits/{split}.csv", split=[*SPLITS[:-1], plan.held_out["test"]]),
                left_out="data/left_out.json",
                test=predictions_of(plan.methods, plan.held_out["test"]),
                metal=predictions_of(plan.samplers, "metal") if "metal" in plan.shifts else [],
                rules=expand("scores/{method}/rules.json", method=plan.samplers),
                reviews=expand("scores/{method}/review.json", method=plan.samplers),
                histories=plan.model_files("history.csv"),
                models=plan.model_files("model.json"),
            ),
        output:
            **summary_files(plan.settings),
        log:
            "logs/summarise.log",
        benchmark:
            "benchmarks/summarise/summarise.tsv"
        localrule: True
        resources:
            **plan.resources("small"),
        params:
            job=plan.job("summarise", "ensemble.eps"),
        shell:
            STEP


rule draw_figure:
    input:
        plan.inputs("draw", results=RESULTS),
    output:
        png=report("figures/{figure}.png", caption="../report/figure.rst", category="Figures"),
        pdf="figures/{figure}.pdf",
    log:
        "logs/draw/{figure}.log",
    benchmark:
        "benchmarks/draw/{figure}.tsv"
    wildcard_constraints:
        figure="|".join(FIGURES),
    localrule: True
    resources:
        **plan.resources("small"),
    params:
        job=plan.job("draw"),
        about=lambda w: about(w.figure, domain_of(plan.settings.model_dump())),
    shell:
        STEP


rule write_report:
    input:
        plan.inputs("report", results=RESULTS, figures=FIGURE_FILES),
    output:
        page=report("report.html", caption="../report/report.rst", category="Report"),
        headline="headline.txt",
    log:
        "logs/report.log",
    benchmark:
        "benchmarks/report/report.tsv"
    localrule: True
    resources:
        **plan.resources("small"),
    params:
        job=plan.job("report"),
    shell:
        STEP
