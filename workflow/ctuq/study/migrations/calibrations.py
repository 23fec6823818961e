"""The migration of a rules.json of format 1 or 2, which does not record what its λ was set on."""

from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from ctuq.data.index.table import read_index
from ctuq.domains.choice import domain_of
from ctuq.io.records import Records
from ctuq.layout import MEASURED
from ctuq.models.calibration.scope import WITH_ORGAN, Scope
from ctuq.models.region_measures import MEAN
from ctuq.models.review import ReviewFlag
from ctuq.study.stored import StoredStudy

# Where such a file has the rays of the measured sinograms that set λ.
_RAYS = "measurements"
# A pack has no table of slices. Its fields are taken to lie within this factor of scan.field_mm.
_FIELD_FACTOR = 1.3


def migrate_review(stored: dict[str, Any]) -> dict[str, Any]:
    """A threshold that does not say otherwise is for peaks of the spread alone, in the whole image."""
    return {"within": "image", "foreign": False} | stored


def migrate_rules(study: StoredStudy, stored: dict[str, Any], review: ReviewFlag | None) -> dict[str, Any]:
    """Add the `Scope` that the study's own files show. Such a λ holds the risk over the whole image."""
    if "scope" in stored:
        return stored
    return stored | {"within": "image", "scope": asdict(_scope(study, stored, review))}


def _scope(study: StoredStudy, stored: dict[str, Any], review: ReviewFlag | None) -> Scope:
    settings, rays = study.settings, stored.get(_RAYS)
    domain = domain_of(settings.model_dump())
    if rays and (discs := study.folder / f"measurements/{MEASURED}.npy").is_file():
        return Scope.of_stored_sinograms(Records([discs]), settings.nominal_pixel_mm, domain)
    slices, of_chests = _calibration_slices(study), _of_chests(study, stored, review)
    rows = slices if (has_sizes := "pixel_mm" in slices) else _nominal(study)
    scope = Scope.of_simulation(rows, [of_chests] * len(rows), settings.scan, settings.data.size, domain)
    # A calibration on pairs has a table without sizes, and has not kept its sinograms.
    if rays or (len(slices) and not has_sizes):
        return replace(scope, measured=True, rays=rays, snr_db=None, photons=None, assumed_field=True)
    scope = replace(scope, generated=scope.generated or study.calibrated_on_phantoms)
    if has_sizes:
        return scope
    # Chests and phantoms have about the nominal field. Of anything else it is not known.
    return (
        replace(scope, assumed_field=True) if of_chests or scope.generated else replace(scope, pixel_mm=None)
    )


def _of_chests(study: StoredStudy, stored: dict[str, Any], review: ReviewFlag | None) -> bool:
    """Go by how many patients had lung in which to insert a nodule, or without nodules by data.domain."""
    lesion = [fit for fit in stored["rules"] if fit["procedure"] == "lesion"]
    if not (nodules := stored.get("quantities", {}).get(MEAN) or next(iter(lesion), None)):
        return study.settings.data.domain == "chest"
    patients = review.n_units if review else max(fit["n_units"] for fit in stored["rules"])
    return nodules["n_units"] >= WITH_ORGAN * patients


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
