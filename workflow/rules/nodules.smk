# Nodules: inserted into the held-out slices or named by a table, and then every method's results in them.

from ctuq.layout import ANNOTATED, NODULE_SETS
from ctuq.study.result_files import CLOSE_UPS, NODULE_TABLES


rule insert_nodules:
    input:
        plan.inputs(
            "insert",
            images=expand("data/images/{split}-{{part}}.npy", split=NODULE_SETS),
            clean=expand("measurements/{split}-{{part}}.npy", split=NODULE_SETS),
            scanner=SCANNER,
        ),
    output:
        sets=expand("measurements/{name}-{{part}}.npy", name=NODULE_SETS.values()),
    log:
        "logs/insert/{part}.log",
    benchmark:
        "benchmarks/insert/{part}.tsv"
    resources:
        **plan.resources("data"),
    params:
        job=plan.job("insert", "seed", "nodules.diameters_mm"),
    shell:
        STEP


rule measure_annotated_nodules:
    input:
        plan.inputs(
            "annotate",
            index_file="data/index.csv",
            test_slices="data/splits/test.csv",
            scanner=SCANNER,
            scans=plan.scans.made_by_jobs(),
        ),
    output:
        measurements=plan.measurements(ANNOTATED),
    log:
        "logs/annotate.log",
    benchmark:
        "benchmarks/annotate/annotate.tsv"
    resources:
        **plan.resources("data"),
    params:
        job=plan.job(
            "annotate",
            "seed",
            extra=lambda _: plan.scans.where() | {"annotations": str(plan.scans.annotations)},
            content=lambda _: plan.scans.annotations_digest(),
        ),
    shell:
        STEP


rule score_nodules:
    input:
        plan.inputs(
            "nodules",
            clean=predictions_of(plan.samplers, "test"),
            inserted=predictions_of(plan.methods, NODULE_SETS["test"]),
            annotated=predictions_of(plan.methods, ANNOTATED) if plan.scans.annotations else [],
            test_slices="data/splits/test.csv",
            rules=expand("scores/{method}/rules.json", method=plan.settings.calibrated),
        ),
    output:
        tables=table_files(NODULE_TABLES),
        close_ups=CLOSE_UPS,
    log:
        "logs/nodules.log",
    benchmark:
        "benchmarks/nodules/nodules.tsv"
    resources:
        **plan.resources("evaluate"),
    params:
        job=plan.job("nodules", "rcps.procedure"),
    shell:
        STEP
