# From each method's predictions to its scores.

HELD_OUT = {"calibration_slices": "data/splits/calibration.csv", "test_slices": "data/splits/test.csv"}


def scores(*names):
    return {name: "scores/{method}/" + name + ".csv" for name in names}


def predicted(*sets):
    return {name: plan.predictions("{method}", name) for name in sets}


rule scores:
    input:
        "study.json",
    localrule: True


rule score_method:
    input:
        predictions=plan.predictions("{method}", "test"),
        test_slices=HELD_OUT["test_slices"],
    output:
        **scores("ssim", "calibration", "slices", "curves", "scaling"),
    log:
        "logs/score/{method}.log",
    benchmark:
        "benchmarks/score/{method}.tsv"
    threads: 1
    resources:
        **plan.resources("evaluate"),
    params:
        # The seeds only name the rows: other seeds come with other predictions.
        order=plan.order("score", "ensemble.eps", uses=["ensemble.seeds"]),
    shell:
        STEP


rule calibrate_intervals:
    input:
        **HELD_OUT,
        **predicted("calibration", "test"),
    output:
        **scores("rcps", "losses", "risk_curves", "blocks"),
        rules="scores/{method}/rules.json",
    log:
        "logs/calibrate/{method}.log",
    benchmark:
        "benchmarks/calibrate/{method}.tsv"
    threads: 1
    resources:
        **plan.resources("evaluate"),
    params:
        order=plan.order(
            "calibrate",
            "seed",
            "rcps.epsilon",
            "rcps.delta",
            "rcps.bound",
            "rcps.procedures",
            "rcps.groups",
            "rcps.blocks",
        ),
    shell:
        STEP


rule detect_shifts:
    input:
        **HELD_OUT,
        **predicted(*plan.sets(sampler=True)),
        rules="scores/{method}/rules.json",
    output:
        **scores("shift", "shift_scores"),
        review="scores/{method}/review.json",
    log:
        "logs/detect/{method}.log",
    benchmark:
        "benchmarks/detect/{method}.tsv"
    threads: 1
    resources:
        **plan.resources("evaluate"),
    params:
        order=plan.order("detect", "shift.kinds", "shift.false_alarm", "rcps.procedure"),
    shell:
        STEP


rule describe_study:
    input:
        scores=expand("scores/{method}/ssim.csv", method=plan.methods),
        reviews=expand("scores/{method}/review.json", method=plan.samplers),
        models=plan.model_files("model.json"),
    output:
        study="study.json",
    log:
        "logs/describe.log",
    benchmark:
        "benchmarks/describe/describe.tsv"
    priority: 2
    localrule: True
    threads: 1
    resources:
        **plan.resources("small"),
    params:
        order=plan.order(
            "describe",
            "preset",
            "seed",
            *(
                f"data.{key}"
                for key in type(plan.settings.data).model_fields
                if key not in ("path", "splits")
            ),
            "scan",
            "ensemble",
            "rcps",
            "shift",
            uses=["data", "download", "methods", "compute", "cluster"],
        ),
    shell:
        STEP
