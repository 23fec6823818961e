"""`ctuq.conformalize`: intervals with a guarantee for any reconstruction function."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from ctuq.api.calibrate import calibration_table
from ctuq.api.notes import RESEARCH_ONLY, statement
from ctuq.api.summary import Reconstruction, maps_of, summary_row, summary_table
from ctuq.data.conditions import Conditions
from ctuq.data.in_memory import ARRAY, as_slices, to_numpy
from ctuq.data.inputs import MeasuredSlice
from ctuq.data.scans.frames import Slice
from ctuq.domains.any_object import object_domain
from ctuq.domains.choice import domain_of
from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.io.array_like import as_array
from ctuq.io.records import Record
from ctuq.io.tables import as_stored
from ctuq.models.calibrated import CalibratedModel, CalibrationSet
from ctuq.models.calibration.fitting import RiskControl
from ctuq.models.calibration.procedures import PROCEDURES
from ctuq.models.prediction import Prediction
from ctuq.models.reduce import SliceReducer
from ctuq.physics.geometry import Geometry
from ctuq.physics.noise import GaussianNoise
from ctuq.physics.projector import Projector
from ctuq.physics.scanner import Scanner
from ctuq.uq.needs import explain_too_few
from ctuq.uq.rcps import unit_names

Model = Callable[..., Any]
# The floor on the draws' standard deviation, as a share of the largest true value.
_EPS = 1e-4


@dataclass(frozen=True)
class _Function:
    """A user's `model` as a predictor. It gets tensors on `device`, or numpy arrays if that is None."""

    model: Model
    domain: Domain
    slices_at_once: int
    device: torch.device | None = None
    alpha: float = 0.1
    workers: int = 0

    def batch_size(self, size: int, keep_samples: bool) -> int:
        return self.slices_at_once

    def predict_batch(
        self, scanner: Scanner, slices: Sequence[Record], keep_samples: bool
    ) -> list[Prediction]:
        y = np.stack([one["sinogram"] for one in slices])
        answer = self.model(
            y if self.device is None else torch.from_numpy(y).to(self.device), scanner.operator
        )
        values, grid = as_array(to_numpy(answer, "model's result"), "The model's result"), (scanner.size,) * 2
        if values.ndim not in (3, 4) or len(values) != len(y) or values.shape[-2:] != grid:
            raise InputError(
                f"For {len(y)} sinograms the model must return images {(len(y), *grid)} or draws "
                f"({len(y)}, draws, {grid[0]}, {grid[1]}), not {values.shape}."
            )
        draws = _scaled(values, self.domain).reshape(len(y), -1, *grid)
        count = {"draws": np.asarray(draws.shape[1])}
        return [
            self._reduced(own).with_extras(count | {name: one[name] for name in one if name != "sinogram"})
            for own, one in zip(draws, slices, strict=True)
        ]

    def _reduced(self, draws: np.ndarray) -> Prediction:
        if len(draws) == 1:
            return Prediction.of_image(draws[0])
        # With too few draws for the quantiles, the raw interval runs from the least to the greatest.
        reducer = SliceReducer(1, len(draws), eps=_EPS, alpha=max(self.alpha, 2.001 / (len(draws) + 1)))
        reducer.add(0, draws)
        return reducer.result()


class ConformalModel:
    """A model with the calibration that `ctuq.conformalize` has set.

    Attributes:
        geometry: That of the calibration.
        tables: Under "rcps", λ for each bound, with the risks and widths on the calibration set.
    """

    def __init__(
        self, function: _Function, model: CalibratedModel, scanner: Scanner, rcps: pd.DataFrame, draws: int
    ) -> None:
        self._function, self._model, self._scanner, self._draws = function, model, scanner, draws
        self.geometry, self.tables = scanner.geometry, {"rcps": rcps}

    def __repr__(self) -> str:
        fit = self._model.fit
        return f"<ConformalModel: {self._model.name}, {fit and fit.procedure}, {self.geometry!r}>"

    def reconstruct(
        self, y: ArrayLike, *, geometry: Geometry | None = None, truth: ArrayLike | None = None
    ) -> Reconstruction:
        """Call the model, and return its `mean` with the `lower` and `upper` ends, in the unit of its truth.

        Args:
            y: Sinograms (views, bins) or (n, views, bins).
            geometry: Theirs, by default the calibration's. With another there is no guarantee.
            truth: The true images, if the summary is to have the errors and the miss rates.
        """
        scanner = self._scanner if geometry in (None, self.geometry) else _scanner(geometry)
        domain, function = self._model.domain, _for_input(self._function, y, scanner)
        model, slices = replace(self._model, predictor=function), _slices(y, truth, None, scanner, domain)
        rows, reasons, maps = [], [], defaultdict(list)
        for result in model.predict(slices, len(slices)):
            if (draws := _draws(result.prediction)) != self._draws:
                raise InputError(
                    f"The model gave {draws} images a sinogram, and {self._draws} when λ was set. Call "
                    "ctuq.conformalize again."
                )
            rows.append(summary_row(model, result, domain))
            reasons.append(result.no_guarantee)
            for name, values in maps_of(result, domain).items():
                maps[name].append(values)
        notes = [*statement(model, reasons, "call ctuq.conformalize"), RESEARCH_ONLY]
        skipped = pd.DataFrame(columns=["file", "frame", "reason"])
        stacks = {name: np.stack(stack) for name, stack in maps.items()}
        return Reconstruction(summary_table(rows, domain), skipped, stacks, notes, unit=domain.unit)


def conformalize(
    model: Model,
    y: ArrayLike,
    truth: ArrayLike,
    *,
    geometry: Geometry,
    groups: ArrayLike | None = None,
    epsilon: float = 0.1,
    delta: float = 0.05,
    bound: str = "wsr",
    procedure: str = "scaled",
    within: str = "body",
    domain: str | None = None,
    batch_size: int = 16,
    seed: int = 0,
) -> ConformalModel:
    """Give any reconstruction function pixel intervals that are guaranteed to miss few pixels.

    Args:
        model: `model(y, A)` gets a batch of sinograms, as arrays or tensors like `y`, and the `Projector` A.
            It returns images (n, H, W), or draws (n, draws, H, W), in the unit of `truth`.
        y: The (n, views, bins) sinograms of objects that the model was not trained on, on any scale.
        truth: Their (n, H, W) true images, in any unit.
        geometry: That of the sinograms.
        groups: The patient or object of each sinogram. Without it, the images count as independent.
        epsilon: The share of pixels that the intervals may miss, on average over the groups.
        delta: The chance that the calibration set gives intervals which miss more.
        bound: "wsr", "hb", "hoeffding", or "crc", which needs fewer groups and holds only in expectation.
        procedure: "scaled" by the draws' spread, "additive", "krcps", "tissue" or "entrywise". For a model
            that gives one image, the first three all give a constant width.
        within: With "body", the limit holds within the object as well as over the whole "image".
        domain: "chest" for a truth in HU, whose body and tissues are then found as in a study. By default
            the object is what is brighter than its background.
        batch_size: The most sinograms that the model gets at once.
        seed: Fixes the order in which WSR takes the groups.

    >>> import ctuq
    >>> geometry = ctuq.Geometry(size=32, pixel_mm=1.0, angles_degrees=range(0, 180, 9))
    >>> random, radius = np.random.default_rng(0), np.hypot(*np.indices((32, 32)) - 15.5)
    >>> truth = 0.02 * (radius < random.uniform(8, 14, (60, 1, 1)))
    >>> y = ctuq.Projector(geometry)(truth) + random.normal(0, 0.01, (60, *geometry.shape))
    >>> mine = ctuq.conformalize(lambda y, A: A.fbp(y), y[:40], truth[:40], geometry=geometry)
    >>> result = mine.reconstruct(y[40:], truth=truth[40:])
    >>> print(result.maps["lower"].shape, result.summary["body_miss_rate"].mean() < 0.1)
    (20, 32, 32) True
    """
    if not callable(model):
        raise InputError(f"model must be a function model(y, A), not a {type(model).__name__}.")
    if procedure not in PROCEDURES:
        raise InputError(f"procedure must be one of {', '.join(PROCEDURES)}, not {procedure!r}.")
    if not (isinstance(batch_size, int) and batch_size > 0):
        raise InputError(f"batch_size must be a whole number above 0, not {batch_size!r}.")
    risk, scanner = RiskControl(epsilon, delta, bound, procedure, [procedure], within), _scanner(geometry)
    images = as_slices(to_numpy(truth, "truth"), "true images", (geometry.size, geometry.size))
    own = _domain(domain, images)
    slices = _slices(y, images, np.arange(len(images)) if groups is None else groups, scanner, own)
    units, subject = len({one.place.patient for one in slices}), "image" if groups is None else own.subject
    if need := explain_too_few(units, vars(risk), "", subject):
        raise InputError(f"Too few {subject}s: there are {units}, and {need}")
    function = _for_input(_Function(model, own, batch_size), y, scanner)
    raw = CalibratedModel(getattr(model, "__name__", type(model).__name__), function, own)
    data = raw.calibration_set(slices, len(slices))
    if len(counts := {_draws(prediction) for prediction in data.predictions}) > 1:
        raise InputError(f"The model must give equally many draws each time, not {sorted(counts)}.")
    data = data._replace(scope=replace(data.scope, grouped=groups is not None))
    calibrated = raw.calibrate(data, risk, seed=seed)
    return ConformalModel(function, calibrated, scanner, _table(calibrated, data), *counts)


def _table(model: CalibratedModel, data: CalibrationSet) -> pd.DataFrame:
    assert model.calibration
    table = calibration_table(model.calibration, data, model.domain).drop(columns="risk_of_old_rule")
    # The additive λ is a length, in the unit of the truth.
    table["lambda"] = table.pop("lambda_hu").fillna(table["lambda"])
    return as_stored(table.dropna(axis=1, how="all"), model.domain.vocabulary)


def _domain(name: str | None, truth: np.ndarray) -> Domain:
    if name is None:
        return object_domain(float(np.abs(truth).max()))
    if name != "chest":
        raise InputError(f'domain must be "chest" or None, not {name!r}.')
    chest = domain_of()
    if fault := chest.value_fault(truth[len(truth) // 2]):
        raise InputError(f"The truth of a chest must be in HU, but its {fault}.")
    return replace(chest, bounded=False, lesions=None)


def _scanner(geometry: Any) -> Scanner:
    """Wrap the user's projector. Nothing is simulated, so its noise is never used."""
    return Scanner(Projector(geometry), GaussianNoise(np.inf))


def _for_input(function: _Function, y: Any, scanner: Scanner) -> _Function:
    """Let the model get the kind of array that the caller gave, and a projector on the same device."""
    device = y.device if isinstance(y, torch.Tensor) else None
    scanner.operator.to(device or "cpu")
    return replace(function, device=device)


def _slices(y: Any, truth: Any, groups: Any, scanner: Scanner, domain: Domain) -> list[MeasuredSlice]:
    geometry = scanner.geometry
    assert geometry
    sinograms = as_slices(to_numpy(y, "sinograms"), "sinograms", geometry.shape)
    records: list[dict[str, np.ndarray]] = [{"sinogram": one} for one in sinograms]
    if truth is not None:
        images = as_slices(to_numpy(truth, "truth"), "true images", (geometry.size, geometry.size))
        if len(images) != len(sinograms):
            raise InputError(f"There are {len(sinograms)} sinograms, but {len(images)} true images.")
        records = [
            one | {"truth": image} for one, image in zip(records, _scaled(images, domain), strict=True)
        ]
    if blank := np.flatnonzero(~sinograms.any((1, 2))).tolist():
        raise InputError(f"Sinogram {blank[0]} is blank: every value is 0. Leave it out.")
    names = [ARRAY] * len(records) if groups is None else unit_names(groups, len(records))
    corner, slices = -(geometry.field_mm - geometry.pixel_mm) / 2, []
    for frame, (record, name) in enumerate(zip(records, names, strict=True)):
        place = Slice(
            np.empty(0), geometry.pixel_mm, np.array([corner, corner, frame]), np.eye(3)[:2], name, ARRAY
        )
        conditions = partial(Conditions.of_sinogram, record["sinogram"], geometry, geometry.pixel_mm, domain)
        slices.append(MeasuredSlice(ARRAY, frame, float(frame), place, record, scanner, conditions))
    return slices


def _scaled(values: np.ndarray, domain: Domain) -> np.ndarray:
    """Convert to the domain's scale, without cutting to its range."""
    return ((values - domain.low) / domain.span).astype(np.float32)


def _draws(prediction: Prediction) -> int:
    return int(prediction.extras["draws"])
