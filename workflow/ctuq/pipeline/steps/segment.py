"""Score the measured discs as the challenge does, and assess a λ from simulated discs on them."""

import numpy as np
import pandas as pd

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.evaluation.coverage.tally import assess
from ctuq.evaluation.quality.segmentation import ideal_object, segment, segmentation_scores
from ctuq.io.records import Records
from ctuq.io.tables import read_table, select, stack
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.calibration.fitting import RiskControl
from ctuq.models.prediction import Predictions
from ctuq.pipeline import step_files
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    domain, measured = domain_of(job.settings), step_files.predictions(job, "measured")
    discs = read_index(job.input("measured_slices")).rename(columns={"patient": "disc"})
    masks, scores = [record["mask"] for record in Records(job.inputs["masks"])], {}
    for method, predictions in measured.items():
        rows = [segmentation_scores(*pair, domain) for pair in zip(predictions, masks, strict=True)]
        scores[method] = discs[["disc", "arc_degrees"]].join(pd.DataFrame(rows))
    risks = {method: _risks(job, method, masks) for method in step_files.by_method(job, "rcps")}
    step_files.write_tables(job, {"htc": stack(scores), "htc_risk": stack(risks)})
    step_files.write_arrays(job, "arcs", _one_of_each_arc(discs, measured, masks))


def _risks(job: Job, method: str, masks: list[np.ndarray]) -> pd.DataFrame:
    """Return the chosen bound's rows of `rcps` for a λ from each kind of disc."""
    generated, test, (measured, discs) = (
        (step_files.predictions(job, split)[method], step_files.patients(job, split))
        for split in ("calibration", "test", "measured")
    )
    domain, risk = domain_of(job.settings), RiskControl(**job.settings["rcps"])
    calibration = Calibration.fit(*generated, risk, domain, seed=job.settings["seed"])
    ideal = [
        prediction.with_extras({"truth": ideal_object(mask, len(prediction.truth), domain)})
        for prediction, mask in zip(measured, masks, strict=True)
    ]
    tables = {
        ("measured", "measured"): read_table(step_files.by_method(job, "rcps")[method][0]),
        ("simulated", "measured"): assess(calibration, measured, discs, domain)["rcps"],
        ("simulated", "masks"): assess(calibration, ideal, discs, domain)["rcps"],
        ("simulated", "simulated"): assess(calibration, *test, domain)["rcps"],
    }
    rows = pd.concat(tables, names=["calibrated_on", "tested_on", None]).reset_index([0, 1])
    return select(rows, chosen=True).drop(columns=["chosen", "n_needed"]).reset_index(drop=True)


def _one_of_each_arc(
    discs: pd.DataFrame, measured: dict[str, Predictions], masks: list[np.ndarray]
) -> dict[str, np.ndarray]:
    """Return the figure's arrays: the first disc by name of each arc, from the longest arc down."""
    shown = discs.drop_duplicates("arc_degrees").sort_values("arc_degrees", ascending=False)
    arrays = {"disc": shown["disc"].to_numpy(str), "arc_degrees": shown["arc_degrees"].to_numpy(float)}
    truths = np.stack([masks[index] for index in shown.index])
    for method, predictions in measured.items():
        own = [predictions[index] for index in shown.index]
        arrays["truth"] = np.stack([one.truth for one in own])
        arrays[f"{method}/mean"] = np.stack([one.mean for one in own])
        if own[0].kind == "samples":
            arrays[f"{method}/predictive"] = np.stack([one.std() for one in own]).astype("f4")
            arrays[f"{method}/wrong"] = np.stack([segment(one.mean, len(truths[0])) for one in own]) != truths
    return arrays
