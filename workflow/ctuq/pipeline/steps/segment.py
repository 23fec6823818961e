"""The results that only the measured discs have: the challenge's score, and what a simulated λ gives."""

from typing import Any

import numpy as np
import pandas as pd

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.domains.domain import Domain
from ctuq.evaluation.coverage.tally import assess
from ctuq.evaluation.quality.segmentation import ideal_object, segment, segmentation_scores
from ctuq.io.records import Records
from ctuq.io.storage import atomic
from ctuq.io.tables import by_method, read_table, select, stack, write_table
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.fitting import RiskControl
from ctuq.models.prediction import Predictions, read_predictions
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    domain, discs = domain_of(job.settings), read_index(job.input("measured_slices"))
    masks = [record["mask"] for record in Records(job.inputs["masks"])]
    measured = {
        method: read_predictions(paths) for method, paths in by_method(job.inputs["measured"]).items()
    }
    named = discs[["patient", "arc_degrees"]].rename(columns={"patient": "disc"})
    scores = {
        method: named.join(
            pd.DataFrame(segmentation_scores(*pair, domain) for pair in zip(records, masks, strict=True))
        )
        for method, records in measured.items()
    }
    risks = {
        path.parent.name: _risks(job, path.parent.name, read_table(path), masks, domain)
        for path in job.inputs["rcps"]
    }
    tables = {"htc": stack(scores), "htc_risk": stack(risks)}
    for path in job.outputs["tables"]:
        if path.suffix == ".csv":
            write_table(tables[path.stem], path.with_suffix(""), domain.vocabulary)
    with atomic(job.output("arcs")) as partial:
        np.savez_compressed(partial, **_one_of_each_arc(named, measured, masks))


def _risks(
    job: Job, method: str, left_out: pd.DataFrame, masks: list[np.ndarray], domain: Domain
) -> pd.DataFrame:
    """The chosen bound's rows of `rcps`, for λ from each kind of disc. `left_out` has the study's own."""
    sets = {
        name: (
            read_predictions(by_method(job.inputs[name])[method]),
            read_index(job.input(f"{name}_slices"))["patient"].tolist(),
        )
        for name in ("calibration", "test", "measured")
    }
    risk = RiskControl(**job.settings["rcps"])
    calibration = Calibration.fit(*sets["calibration"], risk, domain, seed=job.settings["seed"])
    records, discs = sets["measured"]
    ideal = [
        record.with_extras({"truth": ideal_object(mask, len(record.truth), domain)})
        for record, mask in zip(records, masks, strict=True)
    ]
    tables = {
        ("measured", "measured"): left_out,
        ("simulated", "measured"): assess(calibration, records, discs, domain)["rcps"],
        ("simulated", "masks"): assess(calibration, ideal, discs, domain)["rcps"],
        ("simulated", "simulated"): assess(calibration, *sets["test"], domain)["rcps"],
    }
    chosen = {
        key: select(table, chosen=True).drop(columns=["chosen", "n_needed"]) for key, table in tables.items()
    }
    return (
        pd.concat(chosen, names=["calibrated_on", "tested_on", None])
        .reset_index([0, 1])
        .reset_index(drop=True)
    )


def _one_of_each_arc(
    discs: pd.DataFrame, measured: dict[str, Predictions], masks: list[np.ndarray]
) -> dict[str, Any]:
    """For the figure: the first disc by name of each arc, from the longest arc down."""
    shown = discs.drop_duplicates("arc_degrees").sort_values("arc_degrees", ascending=False)
    arrays = {"disc": shown["disc"].to_numpy(str), "arc_degrees": shown["arc_degrees"].to_numpy(float)}
    for method, records in measured.items():
        own = [records[index] for index in shown.index]
        arrays |= {"truth": np.stack([one.truth for one in own])}
        arrays[f"{method}/mean"] = np.stack([one.mean for one in own])
        if own[0].kind == "samples":
            arrays[f"{method}/predictive"] = np.stack([one.std() for one in own]).astype("f4")
            truths = [masks[index] for index in shown.index]
            found = [segment(one.mean, len(truths[0])) for one in own]
            arrays[f"{method}/wrong"] = np.stack(found) != np.stack(truths)
    return arrays
