"""The study folder that `ctuq calibrate` makes: an earlier study's networks, with a new calibration."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ctuq.domains.domain import Domain
from ctuq.io.storage import file_digest, write_json
from ctuq.io.tables import write_csv, write_table
from ctuq.io.text import as_text
from ctuq.layout import SCANNER, probe_file
from ctuq.models.calibration.scope import Scope
from ctuq.study.integrity import site_receipt
from ctuq.study.provenance import describe
from ctuq.study.receipts import Receipt, write_receipt
from ctuq.study.seen import SLICES, write_seen
from ctuq.study.settings.layers import flatten
from ctuq.study.stored import StoredStudy

# --out must hold none of these, which would pass for parts of the new study.
PARTS = ["study.json", "report.html", "data", "figures", "measurements"]
PARTS += ["models", "receipts", "scores", "tables"]


def copy_files(study: StoredStudy, paths: Iterable[str], folder: Path) -> None:
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(study.folder / path, folder / path)


def copy_networks(
    study: StoredStudy,
    method: str,
    settings: Mapping[str, Any],
    digests: Mapping[str, str],
    tracked: str | None,
    folder: Path,
) -> None:
    """Into `folder`, with a receipt that ties them to its calibration.

    `digests` are those of the study's files when they were loaded, and `tracked` that of a plug-in's.
    """
    copy_files(study, [SCANNER, *study.weights(method)], folder)
    write_site_receipt(study, method, settings, tracked, folder, digests)


def write_site_receipt(
    study: StoredStudy,
    method: str,
    settings: Mapping[str, Any],
    tracked: str | None,
    folder: Path,
    digests: Mapping[str, str] | None = None,
) -> None:
    """Of the networks and calibration in `folder`. The networks' `digests` are by default those there."""
    networks = [SCANNER, *study.weights(method)]
    sections = ("seed", "ensemble.", "rcps.", "compute.mixed_precision", f"methods.{method}.")
    used = {
        key: value
        for key, value in flatten(settings).items()
        if key.startswith(sections) and not {"sampler", "tracked_files"} & set(key.split(".")[2:3])
    }
    written = [*files, probe_file(method)] if (files := study.calibration_files(method)) else []
    inputs = {path: digests[path] if digests else file_digest(folder / path) for path in networks}
    outputs = {path: file_digest(folder / path) for path in written}
    write_receipt(folder, site_receipt(method), Receipt(used, {}, tracked, inputs, outputs))


@dataclass(frozen=True)
class Recalibration:
    """`rcps` is the new table, `reviews` each sampler's threshold, and `left_out` the unfit patients.

    `scope` is what the new λ was set on, and `domain` has the unit of `rcps`.
    """

    rcps: pd.DataFrame
    reviews: dict[str, dict[str, Any]]
    settings: dict[str, Any]
    slices: pd.DataFrame
    left_out: dict[str, str]
    skipped: pd.DataFrame
    patient_notes: list[str]
    scan_notices: list[str]
    scope: Scope
    domain: Domain

    def write(self, study: StoredStudy, seen: frozenset[str], folder: Path) -> None:
        """In study.json, what describes the training of `study` stays, and the rest is new."""
        vocabulary = self.domain.vocabulary
        write_table(self.rcps, folder / "tables" / "rcps", vocabulary)
        write_csv(self.slices, folder / SLICES, vocabulary)
        write_seen(seen, folder)
        write_json(folder / "data" / "left_out.json", self.left_out)
        write_csv(self.skipped, folder / "data" / "skipped.csv")
        now = describe(study.preset, self.settings, {})
        facts = {"from": as_text(study.path.name), "patients": self.slices["patient"].nunique()}
        facts |= {"slices": len(self.slices), "patient_notes": self.patient_notes}
        facts |= {key: now[key] for key in ("commit", "packages", "hardware")}
        departures = [
            *now["departures"],
            vocabulary.prose("The intervals were set on other patients, and have not been tested."),
        ]
        new = {
            "format": now["format"],
            "departures": departures,
            "recalibrated": facts,
            "settings": self.settings,
        }
        write_json(
            folder / "study.json",
            {key: value for key, value in study.description.items() if key != "packed"} | new,
        )
