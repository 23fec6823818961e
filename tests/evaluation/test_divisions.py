"""The test risk over many divisions of the held-out patients."""

from dataclasses import replace

import numpy as np
import pytest

from ctuq.domains.chest.chest import CHEST
from ctuq.evaluation.coverage.divisions import HeldOut, Split
from ctuq.evaluation.coverage.tally import assess, lesion_risks
from ctuq.models.calibration.fitting import Fitter, RiskControl
from ctuq.uq.rcps import units_in_order
from tests.evaluation.simulation import anatomy, calibrate, gaussian_record

IMAGE = anatomy(16)
NODULE = np.pad(np.ones((4, 4), int), ((4, 8), (4, 8)))


def split(name, patients, with_lung):
    """Two slices a patient. Patients differ in their errors, and nodules are harder."""
    random, clean, inserted = np.random.default_rng(len(name)), [], []
    for patient in range(patients):
        error = random.uniform(0.001, 0.004)
        for _ in range(2):
            noise = error * random.standard_normal(IMAGE.shape)
            clean.append(gaussian_record(IMAGE, 0.001, IMAGE + noise))
            one = gaussian_record(IMAGE, 0.001, IMAGE + noise * (1 + 3 * NODULE))
            inserted.append(one.with_extras({"labels": NODULE * (patient < with_lung)}))
    return Split(clean, inserted, [f"{name}{k // 2}" for k in range(2 * patients)])


CALIBRATION, TEST = split("calibration", 36, 20), split("test", 24, 15)


@pytest.mark.parametrize(
    ("procedure", "within"), [("additive", "image"), ("scaled", "body"), ("lesion", "body")]
)
def test_the_studys_own_division_gives_the_studys_risks(procedure, within):
    levels = {"procedure": procedure, "procedures": ["additive", "scaled"], "within": within}
    risk = RiskControl(**levels, fallback_bound="crc")
    calibration = calibrate(CALIBRATION.clean, CALIBRATION.patients, **levels)
    if procedure == "lesion":
        fitter = Fitter(CALIBRATION.clean, units_in_order(CALIBRATION.patients, 0), risk, (0, 1), 0, CHEST)
        calibration.fits.extend(fitter.lesion(CALIBRATION.with_nodules))
    table = assess(calibration, TEST.clean, TEST.patients, CHEST)["rcps"]
    table["nodules"] = lesion_risks(calibration, TEST.with_nodules, TEST.patients, CHEST)
    (row,) = table.query("chosen and procedure == @procedure").itertuples()
    found = HeldOut(CALIBRATION, TEST, risk, CHEST, 0).test_risks(CALIBRATION.patients)
    assert found == pytest.approx({"image": row.test_risk, "body": row.body_risk, "nodules": row.nodules})


def test_every_division_falls_back_inside_nodules_if_the_study_did():
    """The study has 31 patients with nodules, where WSR needs 32. Most divisions have more."""
    held_out = split("calibration", 40, 31), split("test", 24, 24)
    risk = RiskControl(procedure="lesion", fallback_bound="crc")
    fallen, crc = (
        HeldOut(*held_out, one, CHEST, 0).tables(20)["division_risks"].query("region == 'nodules'")
        for one in (risk, replace(risk, bound="crc"))
    )
    assert fallen["test_risk"].tolist() == crc["test_risk"].tolist()


def test_conformal_risk_control_averages_just_under_epsilon():
    """By exchangeability the mean lies between ε − 2/(n + 1) and ε, and single divisions exceed ε."""
    tables = HeldOut(CALIBRATION, TEST, RiskControl(0.3, bound="crc"), CHEST, 0).tables(100)
    rows = tables["divisions"].set_index("region")
    assert 0.3 - 2 / 37 < rows["mean_risk"]["image"] < 0.3
    assert 0.05 < rows["above_epsilon"]["image"] < 0.5
    assert rows["bound"].to_dict() == {"image": "crc", "body": "", "nodules": ""}
    assert rows["delta"].isna().all()
    assert tables["division_risks"].query("region == 'image'")["test_risk"].nunique() > 90


def test_a_division_with_too_few_patients_for_the_bound_is_left_out():
    risk = RiskControl(procedure="lesion", epsilon=0.14)
    counts = HeldOut(CALIBRATION, TEST, risk, CHEST, 0).tables(30)["divisions"]["divisions"]
    assert 0 < counts.max() < 30
    assert HeldOut(CALIBRATION, TEST, RiskControl(bound="hoeffding"), CHEST, 0).tables(3)["divisions"].empty
