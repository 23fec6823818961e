"""Write the leaderboard: every method's main figures, with their intervals over the test patients."""

import pandas as pd

from ctuq.domains.choice import domain_of
from ctuq.evaluation import leaderboard
from ctuq.io.tables import write_csv
from ctuq.pipeline import step_files
from ctuq.pipeline.steps.job import Job


def run(job: Job) -> None:
    domain, patients, scores = domain_of(job.settings), step_files.patients(job), step_files.scores(job)
    test, metal, inserted = (step_files.predictions(job, name) for name in ("test", "metal", "inserted"))
    estimates = {}
    for method, calibration in step_files.calibrations(job).items():
        estimates[method] = found = dict(leaderboard.quality(scores["slices"][method], test[method], domain))
        found.update(leaderboard.risk(scores["losses"][method], calibration))
        if inserted:
            found.update(leaderboard.in_nodules(inserted[method], patients, calibration, domain))
        if metal:
            shift_scores = scores["shift_scores"].get(method, pd.DataFrame())
            found.update(leaderboard.under_metal(test[method], metal[method], patients, shift_scores, domain))
    ranked = leaderboard.as_table(estimates, leaderboard.RANKED)
    ranked = ranked.sort_values("ssim_pred", ascending=False, kind="stable")
    step_files.write_tables(job, {"leaderboard": ranked})
    metrics = list(dict.fromkeys(metric for own in estimates.values() for metric in own))
    write_csv(leaderboard.as_table(estimates, metrics), job.output("estimates"), domain.vocabulary)
