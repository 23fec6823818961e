# From each method's predictions to its scores.

from ctuq.layout import NODULE_SETS

HELD_OUT = {role + "_slices": "data/splits/" + name + ".csv" for role, name in plan.held_out.items()}
CALIBRATION_SETTINGS = [
    "seed",
    *(
        "rcps." + key
        for key in ("epsilon", "delta", "bound", "fallback_bound", "procedures", "within", "groups", "blocks")
    ),
]
# A λ from measured sinograms is stored with their rays.
RAYS = {"rays": plan.measurements("measured")} if plan.settings.measured else {}
WITH_NODULES = NODULE_SETS.values() if plan.settings.has_nodules else []


def scores(*names):
    return {name: "scores/{method}/" + name + ".csv" for name in names}


def predicted(*sets):
    return {name: plan.predictions("{method}", plan.held_out.get(name, name)) for name in sets}


rule scores:
    input:
        plan.target("study.json"),
    localrule: True


rule score_method:
    input:
        plan.inputs("score", predictions=predicted("test")["test"], test_slices=HELD_OUT["test_slices"]),
    output:
        **scores("ssim", "calibration", "slices", "curves", "scaling"),
    log:
        "logs/score/{method}.log",
    benchmark:
        "benchmarks/score/{method}.tsv"
    resources:
        **plan.resources("evaluate"),
    params:
        # The seeds only name the rows: other seeds come with other predictions.
        job=plan.job("score", "ensemble.eps", runtime_settings=["ensemble.seeds", "methods.{method}"]),
    shell:
        STEP


rule calibrate_intervals:
    input:
        plan.inputs("calibrate", **HELD_OUT, **predicted("calibration", "test", *WITH_NODULES), **RAYS),
    output:
        **scores("rcps", "losses", "risk_curves", "blocks"),
        rules="scores/{method}/rules.json",
    log:
        "logs/calibrate/{method}.log",
    benchmark:
        "benchmarks/calibrate/{method}.tsv"
    resources:
        **plan.resources("evaluate"),
    params:
        job=plan.job("calibrate", *CALIBRATION_SETTINGS, "scan", "data.size"),
    shell:
        STEP


rule detect_shifts:
    input:
        plan.inputs(
            "detect",
            **HELD_OUT,
            **predicted("calibration", "test", *plan.shifts),
            rules="scores/{method}/rules.json",
            probe="predictions/{method}/probe-0.npy",
        ),
    output:
        **scores("shift", "shift_scores"),
        review="scores/{method}/review.json",
        probe="scores/{method}/probe.npz",
    log:
        "logs/detect/{method}.log",
    benchmark:
        "benchmarks/detect/{method}.tsv"
    resources:
        **plan.resources("evaluate"),
    params:
        job=plan.job("detect", "shift.kinds", "shift.false_alarm", "rcps.procedure"),
    shell:
        STEP


rule describe_study:
    input:
        plan.inputs(
            "describe",
            scores=expand("scores/{method}/ssim.csv", method=plan.methods),
            reviews=expand("scores/{method}/review.json", method=plan.settings.with_intervals),
            models=plan.model_files("model.json"),
        ),
    output:
        study="study.json",
    log:
        "logs/describe.log",
    benchmark:
        "benchmarks/describe/describe.tsv"
    priority: 2
    localrule: True
    resources:
        **plan.resources("small"),
    params:
        job=plan.job(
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
            "comparison",
            "nodules.enabled",
            "nodules.diameters_mm",
            runtime_settings=["data", "download", "nodules", "methods", "compute", "cluster"],
            extra=lambda _: {"preset_settings": plan.request.preset_settings},
        ),
    shell:
        STEP
