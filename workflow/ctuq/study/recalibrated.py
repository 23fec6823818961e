"""A study's networks with a new calibration: in memory, and as the folder that `ctuq calibrate` makes."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ctuq.io.storage import file_digest, write_json
from ctuq.io.tables import write_csv, write_table
from ctuq.io.text import as_text
from ctuq.io.vocabulary import Vocabulary
from ctuq.layout import probe_file
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.probe import write_probe
from ctuq.models.review import ReviewFlag
from ctuq.study.integrity import site_receipt
from ctuq.study.loading import Identity, StoredModel, usable_review
from ctuq.study.provenance import describe
from ctuq.study.receipts import Receipt, write_receipt
from ctuq.study.seen import SLICES, write_seen
from ctuq.study.settings.layers import flatten
from ctuq.study.settings.schema import Settings
from ctuq.study.stored import StoredStudy

# --out must hold none of these, which would pass for parts of the new study.
PARTS = ["study.json", "report.html", "data", "figures", "measurements"]
PARTS += ["models", "receipts", "scores", "tables"]


class NewCalibration(NamedTuple):
    """A method's new λ and review threshold, and the `identity` that it had when they were set."""

    calibration: Calibration
    review: ReviewFlag | None
    identity: Identity


@dataclass(frozen=True)
class Recalibration:
    """The result of calibrating a study on other patients.

    Attributes:
        methods: Those that were calibrated. The `settings` may enable others, which give one image.
        rcps: The table of the new λ, whose values are in `unit`.
        slices: Those that set it. `left_out` has the patients who would have made the guarantee false.
        seen: What the networks were trained on, as from `read_seen`.
    """

    settings: Settings
    methods: dict[str, NewCalibration]
    rcps: pd.DataFrame
    unit: str
    vocabulary: Vocabulary
    slices: pd.DataFrame
    left_out: dict[str, str]
    skipped: pd.DataFrame
    patient_notes: list[str]
    scan_notices: list[str]
    seen: frozenset[str]

    def study(self, origin: StoredStudy) -> StoredStudy:
        """Return `origin` with the new settings. What describes its training stays."""
        settings = self.settings.model_dump(mode="json")
        now = describe(origin.preset, settings, {})
        facts = {"from": as_text(origin.path.name), "patients": self.slices["patient"].nunique()}
        facts |= {"slices": len(self.slices), "patient_notes": self.patient_notes}
        facts |= {key: now[key] for key in ("commit", "packages", "hardware")}
        untested = self.vocabulary.prose(
            "The intervals were set on other patients, and have not been tested."
        )
        description = {key: value for key, value in origin.description.items() if key != "packed"} | {
            "format": now["format"],
            "departures": [*now["departures"], untested],
            "recalibrated": facts,
            "settings": settings,
        }
        return replace(origin, description=description, settings=self.settings, in_memory=True)

    def apply(self, loaded: StoredModel, study: StoredStudy) -> StoredModel:
        """Make a model of the first study one of the new `study`, with its new calibration or none."""
        name = loaded.model.name
        calibration, review, identity = self.methods.get(name, (None, None, loaded.calibrated_as))
        model = replace(
            loaded.model, calibration=calibration, review=usable_review(review, name, loaded.predictor)
        )
        return replace(loaded, study=study, model=model, calibrated_as=identity).checked()

    def write(self, study: StoredStudy, models: Iterable[StoredModel], folder: Path) -> None:
        """Write the new `study`, whose `models` are those from `apply`."""
        for loaded in models:
            write_model(loaded, study.description["settings"], folder)
        write_table(self.rcps, folder / "tables" / "rcps", self.vocabulary)
        write_csv(self.slices, folder / SLICES, self.vocabulary)
        write_seen(self.seen, folder)
        write_json(folder / "data" / "left_out.json", self.left_out)
        write_csv(self.skipped, folder / "data" / "skipped.csv")
        write_json(folder / "study.json", study.description)


def write_model(
    loaded: StoredModel, settings: Mapping[str, Any], folder: Path, in_pack: bool = False
) -> None:
    """Write a method's networks and calibration into `folder`, with a receipt that ties them together.

    A pack has its own scanner file there already, and holds no image, not even the probe's.
    """
    model, identity, written = loaded.model, loaded.identity(), []
    for path in identity.networks:
        if not (folder / path).exists():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(loaded.study.folder / path, folder / path)
    if model.calibration:
        written = [f"scores/{model.name}/rules.json", probe_file(model.name)]
        write_json(folder / written[0], model.calibration.to_json())
        write_probe(folder / written[1], loaded.probe, model.fit, model.domain, with_image=not in_pack)
    if model.review:
        written.append(f"scores/{model.name}/review.json")
        write_json(folder / written[-1], asdict(model.review))
    sections = ("seed", "ensemble.", "rcps.", "compute.mixed_precision", f"methods.{model.name}.")
    used = {
        key: value
        for key, value in flatten(settings).items()
        if key.startswith(sections) and not {"sampler", "tracked_files"} & set(key.split(".")[2:3])
    }
    # As they were when λ was set, so that weights which have changed since are refused.
    inputs = (
        {path: file_digest(folder / path) for path in identity.networks} if in_pack else identity.networks
    )
    outputs = {path: file_digest(folder / path) for path in written}
    write_receipt(folder, site_receipt(model.name), Receipt(used, {}, identity.tracked, inputs, outputs))
