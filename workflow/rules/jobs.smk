# What all jobs share. Every other rule is one of these, with its own files and settings.

from ctuq.pipeline.plan import STEP
from ctuq.study.receipts import log_files


rule job:
    log:
        "<log>",
    benchmark:
        "<benchmark>"
    pathvars:
        **log_files("job"),
    shell:
        STEP


use rule job as small_job with:
    resources:
        **plan.resources("small"),


use rule job as data_job with:
    resources:
        **plan.resources("data"),


use rule job as evaluate_job with:
    resources:
        **plan.resources("evaluate"),
