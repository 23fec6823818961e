"""Which of a user's slices calibrate a study."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from ctuq.data.inputs import Inputs, nothing_usable
from ctuq.data.patients.of_scans import describe_patients
from ctuq.data.patients.of_sinograms import describe_sinogram_patients
from ctuq.data.target import Target
from ctuq.errors import InputError
from ctuq.uq.needs import explain_too_few

_NO_REFERENCE = (
    "no reference: add the array truth, or put a full scan or the true images beside it, in a file of the "
    "same name that ends in _full or _reference"
)


def scans_or_pairs(given: Inputs) -> tuple[Inputs, pd.DataFrame]:
    """Return either the scans of `given` or its sinograms that have a truth, and an index of their slices."""
    pairs = {file: one for file, one in given.sinograms.items() if one.truth}
    if len(given.scans) and (stated := [file for file, one in pairs.items() if one.scan]):
        raise InputError(
            f"{given.name} holds both scans, whose measurement would be simulated, and measured sinograms "
            f"such as {stated[0]}. One calibration is for one of these. Put each kind in a folder of its own."
        )
    if len(given.scans):
        skipped = [
            (file, 0, "not a scan: it holds sinograms, which do not count beside scans")
            for file in given.sinograms
        ]
        return replace(given, sinograms={}, skipped=given.skipped + skipped), given.scans
    skipped = [(file, 0, _NO_REFERENCE) for file in given.sinograms if file not in pairs]
    found = replace(given, sinograms=pairs, skipped=given.skipped + skipped)
    if not pairs and given.in_memory:
        raise InputError("Sinograms calibrate only beside their true images. Give those as truth.")
    if not pairs:
        raise nothing_usable(found)
    rows = [
        (
            *given.patients[file][frame],
            file,
            file,
            frame,
            hashlib.sha256(truth.astype("f4").tobytes()).hexdigest(),
        )
        for file, one in pairs.items()
        for frame, truth in enumerate(one.truth.images.entries() if one.truth else ())
        if frame not in one.faults
    ]
    return found, pd.DataFrame(rows, columns=["patient", "known_by", "series", "file", "frame", "digest"])


def only(found: Inputs, chosen: pd.DataFrame, target: Target) -> Inputs:
    """Keep the `chosen` of the rows that `scans_or_pairs` gave, for a method's own `target`."""
    if not found.sinograms:
        return replace(found, target=target, scans=chosen)
    frames = chosen.groupby("file")["frame"].agg(set)
    sinograms = {str(file): found.sinograms[str(file)].only(own, target) for file, own in frames.items()}
    return replace(found, target=target, sinograms=sinograms)


def describe_units(rows: pd.DataFrame) -> list[str]:
    """Say how the patients of the rows of `scans_or_pairs` were told apart."""
    return describe_sinogram_patients(rows) if "known_by" in rows else describe_patients(rows)


def check_enough(given: Inputs, scans: pd.DataFrame, left_out: int, rcps: Mapping[str, Any]) -> None:
    """Refuse before any sampling if the patients of `scans` are too few for any λ."""
    if need := explain_too_few(patients := scans["patient"].nunique(), rcps, "" if given.in_memory else "--"):
        others = f", besides {left_out} that the networks have seen or that are copies" if left_out else ""
        cause = (
            f"Too few patients: {given.name} holds {patients}{others}, and {need} More slices do not help."
        )
        raise InputError(" ".join([cause, *describe_units(scans)]))
