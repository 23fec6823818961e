"""One of a study's methods, loaded and ready for a slice."""

import hashlib
import json
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch

from ctuq.data.sinograms.field import Setup
from ctuq.data.sinograms.target import Target
from ctuq.domains.choice import domain_of
from ctuq.evaluation.coverage.intervals import chosen_fit
from ctuq.evaluation.coverage.shifts import IN_BODY, Peak, shift_peak
from ctuq.io.records import Record
from ctuq.io.storage import read_json
from ctuq.layout import SCANNER, probe_file
from ctuq.methods.building import load_models
from ctuq.methods.devices import available_device, explain_out_of_memory
from ctuq.methods.isolation import PrivateGenerator, TorchDefaults, flushing_denormals
from ctuq.methods.registry import FIRST_ESTIMATE
from ctuq.models.calibration.procedures import IntervalFit
from ctuq.models.calibration.scope import SCOPE, Scope
from ctuq.models.prediction import uncertainties_of
from ctuq.models.predictor import Predictor, without_samples
from ctuq.models.probe import agrees, probe_maps
from ctuq.models.region_measures import labels_in, measure_organ, measure_regions
from ctuq.physics.scanner import Scanner
from ctuq.study.code import plugin_code, tracked_digest
from ctuq.study.earlier_scope import migrate_rules
from ctuq.study.integrity import verify
from ctuq.study.receipts import differing
from ctuq.study.stored import StoredStudy

_BATCH_SLICES = 8
# The values of a batch's samples, where they are kept.
_MOST_SAMPLES = 2**26


@contextmanager
def _as_in_the_study(study: StoredStudy) -> Iterator[None]:
    """Compute in this thread as the study's jobs did, whatever a caller has asked of torch."""
    draws, file = study.settings.compute.batch_draws, study.folder / "study.json"
    lower = f"Lower compute.batch_draws (now {draws}) in {file}, or run"
    cure = f"{'Run' if study.pack else lower} on the CPU with CUDA_VISIBLE_DEVICES set to nothing."
    with TorchDefaults(), flushing_denormals(), explain_out_of_memory(cure):
        yield


@cache
def _say_once(notice: str) -> None:
    print(notice, file=sys.stderr)


class Method:
    """`fit` gives the delivered intervals, `scope` what they were set on, and `threshold` the review flag.

    Each may be None.
    """

    def __init__(self, study: StoredStudy, name: str) -> None:
        self.study, self.name, self.spec = study, name, study.settings.specs[name]
        settings, self.options = study.settings, study.settings.options(name)
        self.built_in = "sampler" not in self.options
        self.domain = domain_of(settings.model_dump())
        self._verified = verify(study, name)
        self.files = self._verified.files
        self.fitted: dict[str, Any] = {}
        self.review: dict[str, Any] = {}
        self.fit: IntervalFit | None = None
        self.scope: Scope | None = None
        if self.spec.has_intervals:
            rules, self.review = (read_json(study.folder / at) for at in study.calibration_files(name))
            self.fitted = migrate_rules(study, rules, self.review["n_units"])
            self.scope = Scope(**self.fitted[SCOPE])
            self.fit = chosen_fit(self.fitted, settings.rcps.procedure)
        self.tracked = tracked_digest(name, self.options)

        # Building a network draws its first weights, which must not move a caller's random stream.
        with _as_in_the_study(study), PrivateGenerator(torch.initial_seed()):
            # A GPU is never required here: a study from a cluster is also applied on laptops.
            device = available_device(say=_say_once)
            # On a CPU, compiling would need a C++ compiler.
            compiled = settings.compute.compile and device.type == "cuda"
            self.scanner = Scanner.load(study.folder / SCANNER, device)
            weights = [study.folder / path for path in study.weights(name)]
            models = load_models(name, self.options, weights, device, compiled)
        self._predictor = Predictor.of(models, settings.model_dump(), name)
        if self.spec.samples and self.samples_shape[0] == 1:
            self.review |= {
                "threshold": None,
                "reason": f"needs members that can disagree, and {name} has one",
            }
        self.threshold: float | None = self.review.get("threshold")

    @cached_property
    def probe(self) -> Record:
        """What the method now makes of the image of its stored probe, or of a new probe's."""
        with _as_in_the_study(self.study):
            return self._predictor.probe(self.scanner, self._stored_probe.get("probe_image"))

    @property
    def probe_maps(self) -> np.ndarray:
        return probe_maps(self.probe, self.fit, self.domain)

    @cached_property
    def changed(self) -> str | None:
        """Why the method is not the one that was calibrated, if it is not."""
        if not self.spec.has_intervals:
            return None
        if self.tracked != self._verified.sampling.content:
            return "its tracked files have changed"
        stored = self._stored_probe.get("probe_maps")
        if stored is not None and not agrees(stored, self.probe_maps):
            return "its code, or a file that it reads, now gives other results on a stored test image"
        return None

    @property
    def unchecked_code(self) -> list[str]:
        """A plug-in's files that have changed since a calibration of format 1, which has no probe."""
        now, then = plugin_code(self.name, self.options), self._verified.sampling.code
        return [] if self._stored_probe else [file for file in differing(now, then) if file in now]

    @cached_property
    def _stored_probe(self) -> dict[str, np.ndarray]:
        if probe_file(self.name) not in self.files:
            return {}
        with np.load(self.study.folder / probe_file(self.name)) as arrays:
            return dict(arrays)

    @cached_property
    def _identity(self) -> bytes:
        """All that a record depends on besides its slice. The probe stands for the code."""
        networks = [self.files[path] for path in (SCANNER, *self.study.weights(self.name))]
        settings = self.study.settings.model_dump(mode="json", include={"seed", "ensemble", "compute"})
        terms = json.dumps([self.name, self.options, settings, networks, self.tracked]).encode()
        return terms + b"".join(self.probe[name].tobytes() for name in sorted(self.probe))

    @cached_property
    def target(self) -> Target:
        return Target(self.scanner, Setup.of(self.study.settings.model_dump()), self.name == FIRST_ESTIMATE)

    @property
    def samples_shape(self) -> tuple[int, ...]:
        """The (members, draws, H, W) of a sampler's slice."""
        members, side = sum(model.members for model in self._predictor.models), self.scanner.geometry.size
        return members, self._predictor.samples or 1, side, side

    def peak(self, record: Record) -> Peak:
        """Sought where the calibration sought those that set the `threshold`."""
        domain = self.domain if IN_BODY.items() <= self.review.items() else None
        return shift_peak(record, domain, uncertainties_of(record)[0])

    def batch_slices(self, keep_samples: bool) -> int:
        """How many slices `predict` should be given at once."""
        if not self.spec.batched:
            return 1
        members, draws, *shape = self.samples_shape
        held = _MOST_SAMPLES // (members * draws * math.prod(shape)) if keep_samples else _BATCH_SLICES
        return max(min(held, _BATCH_SLICES, self.study.settings.compute.batch_slices), 1)

    def predict(self, scanner: Scanner, slices: Sequence[Record], keep_samples: bool = False) -> list[Record]:
        """Where the measured `slices` hold `labels`, their records have the measures of regions and organ."""
        has_labels = any("labels" in measured for measured in slices)
        with _as_in_the_study(self.study):
            records = self._predictor.predict(scanner, slices, keep_samples=keep_samples or has_labels)
            return [self._measured(record, keep_samples) for record in records]

    def _measured(self, record: Record, keep_samples: bool) -> Record:
        found: dict[str, np.ndarray] = {}
        if "labels" in record:
            alpha = self._predictor.alpha
            found |= measure_regions(record, labels_in(record), alpha)
            found |= measure_organ(record, self.domain, alpha)
        return {**record, **found} if keep_samples else without_samples(record, found)

    def record_name(self, scanner: Scanner, measured: Record, keep_samples: bool) -> str:
        """A digest of all that the slice's record depends on, so that a stale file is never found."""
        digest = hashlib.sha256(self._identity + repr((scanner.geometry, keep_samples)).encode())
        for name in sorted(measured):
            digest.update(np.ascontiguousarray(measured[name]).tobytes())
        return f"{digest.hexdigest()[:32]}.npy"
