# One job for each method and seed. Its checkpoint is no output, since Snakemake deletes those.

DEVICE_SETTINGS = ["compute.compile", "compute.require_gpu", "cluster.gpus"]


rule train:
    input:
        plan.target(plan.model_files("weights.pt")),


use rule job as train_model with:
    input:
        plan.inputs(
            "train",
            train=plan.measurements("train"),
            validation=plan.measurements("validation"),
            scanner=SCANNER,
            images=lambda wildcards: plan.training_images(wildcards.method),
        ),
    output:
        weights="models/{method}/seed-{seed}/weights.pt",
        history="models/{method}/seed-{seed}/history.csv",
        facts="models/{method}/seed-{seed}/model.json",
    pathvars:
        **log_files("train/{method}-{seed}"),
    wildcard_constraints:
        method=plan.method_pattern(lambda spec: not spec.tuned),
    priority: 1
    threads: plan.settings.compute.threads
    resources:
        **plan.resources("train", gpu=True),
    params:
        job=plan.job(
            "train",
            "seed",
            "methods.{method}",
            "compute.mixed_precision",
            runtime_settings=[*DEVICE_SETTINGS, "compute.validations", "compute.checkpoint_minutes"],
            gpu=True,
        ),


# In place of a training, this chooses a setting on the validation patients, such as the weight of tv.
use rule train_model as tune_setting with:
    wildcard_constraints:
        method=plan.method_pattern(lambda spec: spec.tuned),
