# The measured discs of a study whose data.source is htc: from their files, and to the challenge's score.

from ctuq.study.result_files import ARCS, DISC_TABLES


rule load_discs:
    input:
        plan.inputs("load"),
    output:
        measurements="measurements/measured.npy",
        masks="data/masks.npy",
        slices="data/splits/measured.csv",
    log:
        "logs/load.log",
    benchmark:
        "benchmarks/load/load.tsv"
    # Before any training, so that a bad file costs seconds.
    priority: 3
    resources:
        **plan.resources("data"),
    params:
        job=plan.job(
            "load",
            "data.size",
            "scan",
            extra=lambda _: {"discs.root": plan.settings.data.path, "discs.files": plan.scans.discs},
            content=lambda _: plan.scans.discs_digest(),
        ),
    shell:
        STEP


rule segment_discs:
    input:
        plan.inputs(
            "segment",
            **{name: predictions_of(plan.samplers, name) for name in ("calibration", "test")},
            **{name + "_slices": "data/splits/" + name + ".csv" for name in plan.sets(intervals=True)},
            measured=predictions_of(plan.methods, "measured"),
            masks=rules.load_discs.output.masks,
            rcps=expand("scores/{method}/rcps.csv", method=plan.samplers),
        ),
    output:
        tables=table_files(DISC_TABLES),
        arcs=ARCS,
    log:
        "logs/segment.log",
    benchmark:
        "benchmarks/segment/segment.tsv"
    resources:
        **plan.resources("evaluate"),
    params:
        job=plan.job("segment", *CALIBRATION_SETTINGS),
    shell:
        STEP
