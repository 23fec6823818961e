# From the scans to their measurements.

from ctuq.layout import SCANNER

# A user may edit this table and give it back as the splits file. Then it is theirs.
SLICES = {"slices": "data/slices.csv"}
if plan.settings.data.splits == str(plan.request.study / SLICES["slices"]):
    SLICES = {}


rule data:
    input:
        plan.target(
            *map(plan.measurements, dict.fromkeys([*SPLITS, *plan.sets(intervals=True)])), SLICES.values()
        ),
    localrule: True


rule download_archive:
    input:
        plan.inputs("download"),
    output:
        note="data/archives/{archive}.json",
    log:
        "logs/download/{archive}.log",
    benchmark:
        "benchmarks/download/{archive}.tsv"
    localrule: True
    resources:
        **plan.resources("download"),
    params:
        job=plan.job(
            "download",
            runtime_settings=["download"],
            extra=lambda w: plan.scans.where() | {"archive": plan.scans.archives[w.archive]._asdict()},
            content=lambda w: plan.scans.archives[w.archive].md5,
        ),
    shell:
        STEP


rule generate_phantoms:
    input:
        plan.inputs("generate"),
    output:
        scans=directory("data/phantoms"),
    log:
        "logs/generate.log",
    benchmark:
        "benchmarks/generate/generate.tsv"
    resources:
        **plan.resources("data"),
    params:
        job=plan.job("generate", "seed", "data.phantoms"),
    shell:
        STEP


rule index_scans:
    input:
        plan.inputs("index", scans=lambda w: plan.scans.made_by_jobs(w.part)),
    output:
        index_file="data/index/{part}.csv",
    log:
        "logs/index/{part}.log",
    benchmark:
        "benchmarks/index/{part}.tsv"
    resources:
        **plan.resources("data"),
    params:
        job=plan.job(
            "index",
            "compute.data_jobs",
            extra=lambda _: plan.scans.where(),
            content=lambda w: plan.scans.digest(w.part),
        ),
    shell:
        STEP


rule split_patients:
    input:
        plan.inputs("split", indexes=expand("data/index/{part}.csv", part=plan.data_parts)),
    output:
        **SLICES,
        index_file="data/index.csv",
        splits=expand("data/splits/{split}.csv", split=SPLITS),
        left_out="data/left_out.json",
    log:
        "logs/split.log",
    benchmark:
        "benchmarks/split/split.tsv"
    localrule: True
    resources:
        **plan.resources("small"),
    params:
        job=plan.job(
            "split",
            "seed",
            "data.patients",
            "data.slices_per_patient",
            "data.train_slices",
            runtime_settings=["data.splits", "rcps"],
            content=lambda _: plan.scans.splits_digest(),
        ),
    shell:
        STEP


rule extract_slices:
    input:
        plan.inputs("extract", splits=rules.split_patients.output.splits, scans=plan.scans.made_by_jobs()),
    output:
        images=expand("data/images/{split}-{{part}}.npy", split=SPLITS),
    log:
        "logs/extract/{part}.log",
    benchmark:
        "benchmarks/extract/{part}.tsv"
    resources:
        **plan.resources("data"),
    params:
        job=plan.job(
            "extract",
            "data.size",
            "scan.oversample",
            "compute.data_jobs",
            extra=lambda _: plan.scans.where(),
        ),
    shell:
        STEP


rule export_projector:
    input:
        plan.inputs("export"),
    output:
        scanner="measurements/scanner-{views,all|half}.npz",
    log:
        "logs/export/{views}.log",
    benchmark:
        "benchmarks/export/{views}.tsv"
    resources:
        **plan.resources("data"),
    params:
        job=plan.job("export", "data.size", "scan"),
    shell:
        STEP


SCANNERS = {"scanner": SCANNER}
if "views" in plan.shifts:
    SCANNERS["half"] = "measurements/scanner-half.npz"


rule simulate_scans:
    input:
        plan.inputs("simulate", images=rules.extract_slices.output.images, scanner=SCANNERS["scanner"]),
    output:
        measurements=expand("measurements/{split}-{{part}}.npy", split=SPLITS),
    log:
        "logs/simulate/{part}.log",
    benchmark:
        "benchmarks/simulate/{part}.tsv"
    resources:
        **plan.resources("data"),
    params:
        job=plan.job("simulate", "seed"),
    shell:
        STEP


if plan.shifts:

    rule simulate_shifts:
        input:
            plan.inputs("shift", **SCANNERS, images="data/images/test-{part}.npy"),
        output:
            **{kind: "measurements/" + kind + "-{part}.npy" for kind in plan.shifts},
        log:
            "logs/shift/{part}.log",
        benchmark:
            "benchmarks/shift/{part}.tsv"
        resources:
            **plan.resources("data"),
        params:
            job=plan.job("shift", "seed", "shift.noise_factor", "shift.metal", "shift.lesion"),
        shell:
            STEP
