# From the scans to their measurements.

from ctuq.layout import SCANNER, SPLITS

# A user may edit this table and give it back as the splits file. Then it is theirs.
SLICES = {"slices": "data/slices.csv"}
if plan.settings.data.splits == str(plan.request.study / SLICES["slices"]):
    SLICES = {}
SCANNERS = {"scanner": SCANNER}
if "views" in plan.shifts:
    SCANNERS["half"] = "measurements/scanner-half.npz"


rule data:
    input:
        plan.target(
            *map(plan.measurements, dict.fromkeys([*SPLITS, *plan.sets(intervals=True)])), SLICES.values()
        ),


use rule job as download_archive with:
    input:
        plan.inputs("download"),
    output:
        note="data/archives/{archive}.json",
    pathvars:
        **log_files("download/{archive}"),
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


use rule data_job as generate_phantoms with:
    input:
        plan.inputs("generate"),
    output:
        scans=directory("data/phantoms"),
    pathvars:
        **log_files("generate"),
    params:
        job=plan.job("generate", "seed", "data.phantoms"),


use rule data_job as index_scans with:
    input:
        plan.inputs("index", scans=lambda w: plan.scans.made_by_jobs(w.part)),
    output:
        index_file="data/index/{part}.csv",
    pathvars:
        **log_files("index/{part}"),
    params:
        job=plan.job(
            "index",
            "compute.data_jobs",
            extra=lambda _: plan.scans.where(),
            content=lambda w: plan.scans.digest(w.part),
        ),


use rule small_job as split_patients with:
    input:
        plan.inputs("split", indexes=expand("data/index/{part}.csv", part=plan.data_parts)),
    output:
        **SLICES,
        index_file="data/index.csv",
        splits=expand("data/splits/{split}.csv", split=SPLITS),
        left_out="data/left_out.json",
    pathvars:
        **log_files("split"),
    localrule: True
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


use rule data_job as extract_slices with:
    input:
        plan.inputs("extract", splits=rules.split_patients.output.splits, scans=plan.scans.made_by_jobs()),
    output:
        images=expand("data/images/{split}-{{part}}.npy", split=SPLITS),
    pathvars:
        **log_files("extract/{part}"),
    params:
        job=plan.job(
            "extract",
            "data.size",
            "scan.oversample",
            "compute.data_jobs",
            extra=lambda _: plan.scans.where(),
        ),


use rule data_job as export_projector with:
    input:
        plan.inputs("export"),
    output:
        scanner="measurements/scanner-{views,all|half}.npz",
    pathvars:
        **log_files("export/{views}"),
    params:
        job=plan.job("export", "data.size", "scan"),


use rule data_job as simulate_scans with:
    input:
        plan.inputs("simulate", images=rules.extract_slices.output.images, scanner=SCANNER),
    output:
        measurements=expand("measurements/{split}-{{part}}.npy", split=SPLITS),
    pathvars:
        **log_files("simulate/{part}"),
    params:
        job=plan.job("simulate", "seed"),


if plan.shifts:

    use rule data_job as simulate_shifts with:
        input:
            plan.inputs("shift", **SCANNERS, images="data/images/test-{part}.npy"),
        output:
            **{kind: "measurements/" + kind + "-{part}.npy" for kind in plan.shifts},
        pathvars:
            **log_files("shift/{part}"),
        params:
            job=plan.job("shift", "seed", "shift.noise_factor", "shift.metal", "shift.lesion"),
