# The methods side by side: the leaderboard, the check by Uncertainty Toolbox, and tables that fit a paper.

from ctuq.layout import NODULE_SETS
from ctuq.study.result_files import ESTIMATES, TOOLBOX_TABLES

if plan.settings.has_leaderboard and not plan.redraw:

    rule rank_methods:
        input:
            plan.inputs(
                "rank",
                test=predictions_of(plan.methods, "test"),
                metal=predictions_of(plan.methods, "metal") if "metal" in plan.shifts else [],
                inserted=(
                    predictions_of(plan.methods, NODULE_SETS["test"]) if plan.settings.has_nodules else []
                ),
                scores=expand("scores/{method}/{name}.csv", method=plan.methods, name=["slices", "losses"])
                + expand("scores/{method}/shift_scores.csv", method=plan.settings.with_intervals),
                rules=expand("scores/{method}/rules.json", method=plan.methods),
                test_slices="data/splits/test.csv",
            ),
        output:
            tables=table_files(["leaderboard"]),
            estimates=ESTIMATES,
        log:
            "logs/rank.log",
        benchmark:
            "benchmarks/rank/rank.tsv"
        resources:
            **plan.resources("evaluate"),
        params:
            job=plan.job("rank", "rcps.procedure", "rcps.bound"),
        shell:
            STEP


if plan.settings.has_toolbox and not plan.redraw:

    rule check_with_toolbox:
        input:
            plan.inputs(
                "check",
                **{split: predictions_of(plan.samplers, split) for split in ("calibration", "test")},
                test_slices="data/splits/test.csv",
            ),
        output:
            tables=table_files(TOOLBOX_TABLES),
        log:
            "logs/check.log",
        benchmark:
            "benchmarks/check/check.tsv"
        resources:
            **plan.resources("evaluate"),
        params:
            job=plan.job("check", "seed", "comparison.toolbox_pixels", "rcps.epsilon"),
        shell:
            STEP


if PAPER_FILES:

    rule typeset_tables:
        input:
            plan.inputs("typeset", results=RESULTS),
        output:
            tables=PAPER_FILES,
        log:
            "logs/typeset.log",
        benchmark:
            "benchmarks/typeset/typeset.tsv"
        localrule: True
        resources:
            **plan.resources("small"),
        params:
            job=plan.job("typeset"),
        shell:
            STEP
