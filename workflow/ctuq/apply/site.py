"""Which of a site's patients may calibrate a study."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ctuq.datasets.patients import describe_patients
from ctuq.errors import InputError
from ctuq.stats.bounds import check_level
from ctuq.stats.needs import unmet_need


def unfit_patients(scans: pd.DataFrame, seen: Collection[str]) -> dict[str, str]:
    """The patients who would make the guarantee false, and why. They are found by pixels, not by ids."""
    trained = scans.loc[scans["digest"].isin(seen), "patient"]
    unfit = dict.fromkeys(trained, "the networks were trained or validated on this patient")
    owners = scans.groupby("digest")["patient"].transform("first")
    for patient, owner in zip(scans["patient"], owners, strict=True):
        if patient != owner:
            unfit.setdefault(patient, f"a copy of the patient {owner}")
    return unfit


def check_enough(data: Path, scans: pd.DataFrame, left_out: int, rcps: Mapping[str, Any]) -> None:
    """Refuse before any sampling if the patients of `scans` are too few for any λ."""
    check_level("epsilon", rcps["epsilon"])
    check_level("delta", rcps["delta"])
    if need := unmet_need(patients := scans["patient"].nunique(), rcps, "--"):
        others = f", besides {left_out} that the networks have seen or that are copies" if left_out else ""
        cause = f"Too few patients: {data} holds {patients}{others}, and {need} More slices do not help."
        raise InputError(" ".join([cause, *describe_patients(scans)]))
