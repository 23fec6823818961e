# From the scans to their measurements.

from ctuq.data.luna16 import CATALOGUE


rule data:
    input:
        [plan.measurements(name) for name in (*SPLITS, *plan.shifts)],
        "data/slices.csv",
    localrule: True


rule download_archive:
    output:
        note="data/archives/{archive}.json",
    log:
        "logs/download/{archive}.log",
    benchmark:
        "benchmarks/download/{archive}.tsv"
    localrule: True
    threads: 1
    resources:
        **plan.resources("download"),
    params:
        order=plan.order(
            "download",
            uses=["download"],
            given=lambda w: plan.scans.where() | {"archive": plan.scans.archives[w.archive]._asdict()},
            content=lambda w: plan.scans.archives[w.archive].md5,
        ),
    shell:
        STEP


rule generate_phantoms:
    output:
        scans=directory("data/phantoms"),
    log:
        "logs/generate.log",
    benchmark:
        "benchmarks/generate/generate.tsv"
    threads: 1
    resources:
        **plan.resources("data"),
    params:
        order=plan.order("generate", "seed", "data.phantoms"),
    shell:
        STEP


rule index_scans:
    input:
        scans=lambda w: plan.scans.made_by_jobs(w.part),
    output:
        index_file="data/index/{part}.csv",
    log:
        "logs/index/{part}.log",
    benchmark:
        "benchmarks/index/{part}.tsv"
    threads: 1
    resources:
        **plan.resources("data"),
    params:
        order=plan.order(
            "index",
            "compute.data_jobs",
            given=lambda _: plan.scans.where(),
            content=lambda w: plan.scans.digest(w.part),
            files=[CATALOGUE / "series.csv"],
        ),
    shell:
        STEP


rule split_patients:
    input:
        indexes=expand("data/index/{part}.csv", part=plan.data_parts),
    output:
        index_file="data/index.csv",
        slices="data/slices.csv",
        splits=expand("data/splits/{split}.csv", split=SPLITS),
        left_out="data/left_out.json",
    log:
        "logs/split.log",
    benchmark:
        "benchmarks/split/split.tsv"
    localrule: True
    threads: 1
    resources:
        **plan.resources("small"),
    params:
        order=plan.order(
            "split",
            "seed",
            "data.patients",
            "data.slices_per_patient",
            "data.train_slices",
            uses=["data.splits"],
            content=lambda _: plan.scans.splits_digest(),
        ),
    shell:
        STEP


rule extract_slices:
    input:
        splits=rules.split_patients.output.splits,
        scans=plan.scans.made_by_jobs(),
    output:
        images=expand("data/images/{split}-{{part}}.npy", split=SPLITS),
    log:
        "logs/extract/{part}.log",
    benchmark:
        "benchmarks/extract/{part}.tsv"
    threads: 1
    resources:
        **plan.resources("data"),
    params:
        order=plan.order("extract", "data.size", "compute.data_jobs", given=lambda _: plan.scans.where()),
    shell:
        STEP


rule export_projector:
    output:
        scanner="measurements/scanner-{views,all|half}.npz",
    log:
        "logs/export/{views}.log",
    benchmark:
        "benchmarks/export/{views}.tsv"
    threads: 1
    resources:
        **plan.resources("data"),
    params:
        order=plan.order("export", "data.size", "scan"),
    shell:
        STEP


SCANNERS = {"scanner": "measurements/scanner-all.npz"}
if "views" in plan.shifts:
    SCANNERS["half"] = "measurements/scanner-half.npz"


rule simulate_scans:
    input:
        images=rules.extract_slices.output.images,
        scanner=SCANNERS["scanner"],
    output:
        measurements=expand("measurements/{split}-{{part}}.npy", split=SPLITS),
    log:
        "logs/simulate/{part}.log",
    benchmark:
        "benchmarks/simulate/{part}.tsv"
    threads: 1
    resources:
        **plan.resources("data"),
    params:
        order=plan.order("simulate", "seed"),
    shell:
        STEP


if plan.shifts:

    rule simulate_shifts:
        input:
            **SCANNERS,
            images="data/images/test-{part}.npy",
        output:
            **{kind: "measurements/" + kind + "-{part}.npy" for kind in plan.shifts},
        log:
            "logs/shift/{part}.log",
        benchmark:
            "benchmarks/shift/{part}.tsv"
        threads: 1
        resources:
            **plan.resources("data"),
        params:
            order=plan.order("shift", "seed", "shift.noise_factor", "shift.metal", "shift.lesion"),
        shell:
            STEP
