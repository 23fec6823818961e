import pandas as pd

from ctuq.io.records import Records


def test_denoising_runs_the_same_workflow_without_the_shift_of_views(empty):
    pairs = [
        "scan={kind: denoising, snr_db: 20}",
        "shift.kinds=[noise, views]",
        "methods.fbpconvnet.enabled=false",
    ]
    run = empty.run(*(f"--set={pair}" for pair in pairs))
    assert {"train/dps-0", "calibrate/dps", "shift/0", "report"} <= run.jobs
    assert set(pd.read_csv(empty.study / "tables" / "shift.csv")["shift"]) == {"noise"}
    measured = Records([empty.study / "measurements" / "test-0.npy"])[0]
    assert (measured["sinogram"] != measured["truth"]).any()
    assert abs(measured["sinogram"] - measured["truth"]).mean() < 0.05
