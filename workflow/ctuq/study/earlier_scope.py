"""The migration of a rules.json of format 1 or 2, which does not record what its λ was set on."""

from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from ctuq.datasets.index_table import read_index
from ctuq.datasets.measured_record import read_measured
from ctuq.evaluation.scope import SCOPE, Scope
from ctuq.io.records import Records
from ctuq.layout import MEASURED
from ctuq.physics.snr import estimate_snr_db
from ctuq.study.stored import StoredStudy

# Where such a file has the rays of the measured sinograms that set λ.
_RAYS = "measurements"
# A pack has no table of slices. Its fields are taken to lie within this factor of scan.field_mm.
_FIELD_FACTOR = 1.3


def migrate_rules(study: StoredStudy, stored: dict[str, Any]) -> dict[str, Any]:
    """Add the `Scope` that the study's own files show. Such a λ holds the risk over the whole image."""
    if SCOPE in stored:
        return stored
    slices = _calibration_slices(study)
    has_sizes = "pixel_mm" in slices
    settings, of_chests = study.settings.model_dump(), study.settings.data.domain == "chest"
    scope = Scope.of_simulation(settings, slices if has_sizes else _nominal(study), shows_organ=of_chests)
    scope = replace(scope, generated=scope.generated or study.calibrated_on_phantoms)
    # The table of a calibration on pairs has rows, but no sizes.
    if _RAYS in stored or (len(slices) and not has_sizes):
        scope = replace(scope, measured=True, rays=stored.get(_RAYS), generated=False)
        scope = replace(scope, snr_db=_measured_snr_db(study), photons=None)
    kept = {key: value for key, value in stored.items() if key != _RAYS}
    return kept | {"within": "image", SCOPE: asdict(scope)}


def _calibration_slices(study: StoredStudy) -> pd.DataFrame:
    for name in ("data/splits/calibration.csv", "data/slices.csv"):
        if (study.folder / name).is_file():
            slices = read_index(study.folder / name)
            if len(slices := slices[slices["split"] == "calibration"]):
                return slices
    return pd.DataFrame()


def _nominal(study: StoredStudy) -> pd.DataFrame:
    field_mm = study.settings.scan.field_mm
    fields_mm = [field_mm / _FIELD_FACTOR, field_mm * _FIELD_FACTOR]
    return pd.DataFrame({"patient": "", "series": "", "rows": 1, "cols": 1, "pixel_mm": fields_mm})


def _measured_snr_db(study: StoredStudy) -> list[float] | None:
    """Only a study of the measured discs has kept its sinograms."""
    records = Records(sorted(study.folder.glob(f"measurements/{MEASURED}-*.npy")))
    found = [estimate_snr_db(read_measured(record)[1]["sinogram"]) for record in records]
    return [min(found), max(found)] if found else None
