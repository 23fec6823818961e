# The whole study. `ctuq run` starts this file, and so does plain `snakemake --cores N`, which runs the paper
# preset. For another, add `--config preset=demo`; `out=DIR` and any setting go there too.

import sys
from pathlib import Path

sys.path.insert(0, str(Path(workflow.basedir, "workflow")))

from ctuq.pipeline.snakefile import begin, start

plan = start(config)


workdir: plan.workdir


onstart:
    begin(plan.request)


wildcard_constraints:
    method="[a-z][a-z0-9_]*",
    seed=r"\d+",
    part=r"\d+",


include: "workflow/rules/jobs.smk"
include: "workflow/rules/report.smk"


# A redraw has only the rules that draw, so it cannot start a download or a training.
if not plan.redraw:

    include: "workflow/rules/data.smk"
    include: "workflow/rules/train.smk"
    include: "workflow/rules/infer.smk"
    include: "workflow/rules/evaluate.smk"
    include: "workflow/rules/tables.smk"

    if plan.settings.measured:

        include: "workflow/rules/discs.smk"

    if plan.settings.has_nodules:

        include: "workflow/rules/nodules.smk"


rule all:
    default_target: True
    input:
        plan.target(FINISHED),
