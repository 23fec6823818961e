# One job for each method and share of the slices. All members meet in a job, so samples are never stored.

INFERENCE_RESULT_SETTINGS = ["seed", "methods.{method}", "compute.inference_jobs", "compute.mixed_precision"]
INFERENCE_RUNTIME_SETTINGS = [*DEVICE_SETTINGS, "compute.batch_slices", "compute.batch_draws"]


def predictions(sets):
    return {name: "predictions/{method}/" + name + "-{part}.npy" for name in sets}


def measurements(sets):
    return {name: plan.measurements(name) for name in sets}


rule draw_samples:
    input:
        plan.inputs(
            "infer",
            **SCANNERS,
            **measurements(plan.sets(intervals=True)),
            weights=lambda w: plan.model_files("weights.pt", [w.method]),
        ),
    output:
        **predictions([*plan.sets(intervals=True), "probe"]),
    log:
        "logs/infer/{method}-{part}.log",
    benchmark:
        "benchmarks/infer/{method}-{part}.tsv"
    wildcard_constraints:
        method=plan.method_pattern(lambda spec: spec.has_intervals),
    priority: 1  # before the short jobs, so that no long one ends alone
    threads: plan.settings.compute.threads
    resources:
        **plan.resources("infer", gpu=True),
    params:
        job=plan.job(
            "infer",
            *INFERENCE_RESULT_SETTINGS,
            "ensemble.samples",
            "ensemble.eps",
            "ensemble.alpha",
            runtime_settings=INFERENCE_RUNTIME_SETTINGS,
            gpu=True,
        ),
    shell:
        STEP


rule apply_fbpconvnet:
    input:
        plan.inputs(
            "infer",
            **measurements(plan.sets(intervals=False)),
            scanner=SCANNERS["scanner"],
            weights=lambda w: plan.model_files("weights.pt", [w.method]),
        ),
    output:
        **predictions(plan.sets(intervals=False)),
    log:
        "logs/infer/{method}-{part}.log",
    benchmark:
        "benchmarks/infer/{method}-{part}.tsv"
    wildcard_constraints:
        method=plan.method_pattern(lambda spec: not spec.has_intervals and spec.trains),
    priority: 1
    threads: plan.settings.compute.threads
    resources:
        **plan.resources("infer", gpu=True),
    params:
        job=plan.job(
            "infer", *INFERENCE_RESULT_SETTINGS, runtime_settings=INFERENCE_RUNTIME_SETTINGS, gpu=True
        ),
    shell:
        STEP


use rule apply_fbpconvnet as apply_fbp with:
    wildcard_constraints:
        method=plan.method_pattern(lambda spec: not spec.has_intervals and not spec.trains),
    threads: 1
    resources:
        **plan.resources("data"),
