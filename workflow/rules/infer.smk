# One job for each method and share of the slices. All members meet in a job, so samples are never stored.

INFERENCE_READS = ["seed", "methods.{method}", "compute.inference_jobs", "compute.mixed_precision"]
INFERENCE_USES = [*DEVICE_USES, "compute.batch_slices", "compute.batch_draws"]


def predictions(sets):
    return {name: "predictions/{method}/" + name + "-{part}.npy" for name in sets}


def measurements(sets):
    return {name: plan.measurements(name) for name in sets}


rule draw_samples:
    input:
        **SCANNERS,
        **measurements(plan.sets(sampler=True)),
        weights=lambda w: plan.model_files("weights.pt", [w.method]),
    output:
        **predictions(plan.sets(sampler=True)),
    log:
        "logs/infer/{method}-{part}.log",
    benchmark:
        "benchmarks/infer/{method}-{part}.tsv"
    wildcard_constraints:
        method="|".join(plan.samplers),
    threads: plan.settings.compute.threads
    resources:
        **plan.resources("infer", gpu=True),
    params:
        order=plan.order(
            "infer",
            *INFERENCE_READS,
            "ensemble.samples",
            "ensemble.eps",
            "ensemble.alpha",
            uses=INFERENCE_USES,
            gpu=True,
        ),
    shell:
        STEP


rule apply_fbpconvnet:
    input:
        **measurements(plan.sets(sampler=False)),
        scanner=SCANNERS["scanner"],
        weights=lambda w: plan.model_files("weights.pt", [w.method]),
    output:
        **predictions(plan.sets(sampler=False)),
    log:
        "logs/infer/{method}-{part}.log",
    benchmark:
        "benchmarks/infer/{method}-{part}.tsv"
    wildcard_constraints:
        method="fbpconvnet",
    threads: plan.settings.compute.threads
    resources:
        **plan.resources("infer", gpu=True),
    params:
        order=plan.order("infer", *INFERENCE_READS, uses=INFERENCE_USES, gpu=True),
    shell:
        STEP


use rule apply_fbpconvnet as apply_fbp with:
    wildcard_constraints:
        method="fbp",
    threads: 1
    resources:
        **plan.resources("data"),
