"""The leaderboard: every method's main figures, with their intervals over the test patients."""

from collections import defaultdict

import pandas as pd

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.evaluation import leaderboard
from ctuq.io.storage import read_json
from ctuq.io.tables import by_method, read_table, select, write_csv, write_table
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.prediction import read_predictions
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    domain, patients = domain_of(job.settings), read_index(job.input("test_slices"))["patient"].tolist()
    test, metal, inserted = (
        {method: read_predictions(paths) for method, paths in by_method(job.inputs[name]).items()}
        for name in ("test", "metal", "inserted")
    )
    scores: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for path in job.inputs["scores"]:
        scores[path.parent.name][path.stem] = read_table(path)
    estimates = {}
    for method, (rules,) in by_method(job.inputs["rules"]).items():
        calibration = Calibration.from_json(read_json(rules), job.settings["rcps"]["procedure"])
        own, fit = scores[method], calibration.usable_fit
        found = dict(leaderboard.quality(own["slices"], test[method], domain))
        if fit:
            found.update(leaderboard.risk(select(own["losses"], procedure=fit.procedure, bound=fit.bound)))
        additive = select(own["losses"], procedure="additive", bound=job.settings["rcps"]["bound"])
        found.update(leaderboard.additive_width(additive))
        if inserted:
            found.update(leaderboard.in_nodules(inserted[method], patients, calibration, domain))
        if metal:
            found.update(
                leaderboard.under_metal(
                    test[method], metal[method], patients, own.get("shift_scores"), domain
                )
            )
        estimates[method] = found
    ranked = leaderboard.as_table(estimates, leaderboard.RANKED).sort_values(
        "ssim_pred", ascending=False, kind="stable"
    )
    write_table(ranked, job.outputs["tables"][0].with_suffix(""), domain.vocabulary)
    metrics = list(dict.fromkeys(metric for own in estimates.values() for metric in own))
    write_csv(leaderboard.as_table(estimates, metrics), job.output("estimates"), domain.vocabulary)
