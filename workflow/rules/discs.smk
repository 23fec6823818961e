# The measured discs of a study whose data.source is htc: from their files, and to the challenge's score.

from ctuq.study.result_files import ARCS, DISC_TABLES


use rule data_job as load_discs with:
    input:
        plan.inputs("load"),
    output:
        measurements="measurements/measured.npy",
        masks="data/masks.npy",
        slices="data/splits/measured.csv",
    pathvars:
        **log_files("load"),
    # Before any training, so that a bad file costs seconds.
    priority: 3
    params:
        job=plan.job(
            "load",
            "data.size",
            "scan",
            extra=lambda _: {"discs.root": plan.settings.data.path, "discs.files": plan.scans.discs},
            content=lambda _: plan.scans.discs_digest(),
        ),


use rule evaluate_job as segment_discs with:
    input:
        plan.inputs(
            "segment",
            **{name: plan.predictions(plan.samplers, name) for name in ("calibration", "test")},
            **{name + "_slices": "data/splits/" + name + ".csv" for name in plan.sets(intervals=True)},
            measured=plan.predictions(plan.methods, "measured"),
            masks=rules.load_discs.output.masks,
            rcps=plan.scores(plan.samplers, "rcps.csv"),
        ),
    output:
        tables=table_files(DISC_TABLES),
        arcs=ARCS,
    pathvars:
        **log_files("segment"),
    params:
        job=plan.job("segment", *CALIBRATION_SETTINGS),
