"""The migration of a rules.json of format 1 or 2, which does not record what its λ was set on."""

from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from ctuq.datasets.index_table import read_index
from ctuq.evaluation.scope import SCOPE, Scope
from ctuq.io.records import Records
from ctuq.layout import MEASURED
from ctuq.study.stored import StoredStudy

# Where such a file has the rays of the measured sinograms that set λ.
_RAYS = "measurements"
# A pack has no table of slices. Its fields are taken to lie within this factor of scan.field_mm.
_FIELD_FACTOR = 1.3


def migrate_rules(study: StoredStudy, stored: dict[str, Any]) -> dict[str, Any]:
    """Add the `Scope` that the study's own files show. Such a λ holds the risk over the whole image."""
    if SCOPE in stored:
        return stored
    kept = {key: value for key, value in stored.items() if key != _RAYS}
    return kept | {"within": "image", SCOPE: asdict(_scope(study, stored.get(_RAYS)))}


def _scope(study: StoredStudy, rays: dict[str, Any] | None) -> Scope:
    settings, of_chests = study.settings.model_dump(), study.settings.data.domain == "chest"
    if rays and (discs := study.folder / f"measurements/{MEASURED}.npy").is_file():
        return Scope.of_stored_sinograms(settings, Records([discs]))
    slices = _calibration_slices(study)
    has_sizes = "pixel_mm" in slices
    scope = Scope.of_simulation(settings, slices if has_sizes else _nominal(study), shows_organ=of_chests)
    # A calibration on pairs has a table without sizes, and has not kept its sinograms.
    if rays or (len(slices) and not has_sizes):
        return replace(scope, measured=True, rays=rays, snr_db=None, photons=None)
    return replace(scope, generated=scope.generated or study.calibrated_on_phantoms)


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
