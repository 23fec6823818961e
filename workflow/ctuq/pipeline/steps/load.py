"""Read the measured discs: each one's limited arc, its truth from the full scan, and the organisers' mask."""

from pathlib import Path

import numpy as np
import pandas as pd

from ctuq.data.sinograms.challenge import MeasuredDisc, read_disc
from ctuq.data.sinograms.checks.truth_fit import WORST_MISFIT, TruthFit
from ctuq.data.sinograms.pairs import Disc
from ctuq.data.sinograms.records import write_measured
from ctuq.data.target import Target
from ctuq.domains.choice import domain_of
from ctuq.errors import InputError
from ctuq.evaluation.quality.segmentation import ideal_object, matthews
from ctuq.io.records import record_writer
from ctuq.io.tables import write_csv
from ctuq.physics.measure import with_fbp
from ctuq.physics.scan_settings import Scan
from ctuq.pipeline.steps.job import Job
from ctuq.seeds import sinogram_identity

# The least correlation of a mask with its own full scan, both on the study's grid.
_LEAST_MCC = 0.9


def run(job: Job) -> None:
    root = Path(job.settings["discs"]["root"])
    target = Target.of(Scan(**job.settings["scan"]), job.settings["data"]["size"], domain_of(job.settings))
    files = [Disc(*disc) for disc in job.settings["discs"]["files"]]
    discs = [read_disc(root, disc, target) for disc in files]
    table = pd.DataFrame({"patient": [own.name for own in files], "file": [own.limited for own in files]})
    table["arc_degrees"], table["digest"] = [one.arc_degrees for one in discs], [one.digest for one in discs]
    if len(copies := table[table["digest"].duplicated(keep=False)].sort_values("digest")):
        first, second, *_ = copies["patient"]
        raise InputError(f"The discs {first} and {second} in {root} have the same full scan. Keep one.")
    for own, disc in zip(files, discs, strict=True):
        check_one_object(root, own, disc, target)
    records = [
        with_fbp(target.scanner_for(disc.geometry), disc.truth, disc.sinogram)
        | {"identity": np.asarray(sinogram_identity(disc.sinogram.tobytes()))}
        for disc in discs
    ]
    write_measured(job.output("measurements"), [disc.geometry for disc in discs], records)
    with record_writer(job.output("masks"), len(discs)) as append:
        for disc in discs:
            append({"mask": disc.mask})
    write_csv(table.assign(split="test"), job.output("slices"))
    arcs = table["arc_degrees"]
    job.say(f"measured discs: {len(discs)}, with arcs of {arcs.min():g} to {arcs.max():g} degrees")


def check_one_object(root: Path, files: Disc, disc: MeasuredDisc, target: Target) -> None:
    """Refuse a disc if one of its files is of another, which would give wrong scores and a wrong λ."""
    fit = TruthFit(target.scanner_for(disc.geometry), "")
    half = target.domain.to_scale(target.domain.bulk[1]) / 2
    ideal = ideal_object(disc.mask, len(disc.truth), target.domain)
    fits = {
        files.limited: fit.misfit(disc.sinogram, disc.truth) <= WORST_MISFIT,
        files.mask: matthews(disc.truth > half, ideal > half) >= _LEAST_MCC,
    }
    for file, same in fits.items():
        if not same:
            raise InputError(
                f"{root / file} does not show the same disc as {files.full}. Check the files' names."
            )
