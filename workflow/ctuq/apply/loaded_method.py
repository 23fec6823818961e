"""One of a study's methods, loaded and ready for a slice."""

import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctuq.apply.target import Target
from ctuq.datasets.measured_geometry import Setup
from ctuq.domains.choice import domain_of
from ctuq.evaluation.intervals import chosen_fit
from ctuq.evaluation.predict import Predictor, without_samples
from ctuq.evaluation.predictions import uncertainties_of
from ctuq.evaluation.probe import agrees, probe_maps
from ctuq.evaluation.procedures import IntervalFit
from ctuq.evaluation.region_measures import labels_in, measure_organ, measure_regions
from ctuq.evaluation.shifts import IN_BODY, Peak, shift_peak
from ctuq.io.records import Record, record_writer
from ctuq.io.storage import read_json
from ctuq.layout import SCANNER, probe_file
from ctuq.methods.building import load_models
from ctuq.methods.devices import choose_device, explain_out_of_memory
from ctuq.methods.registry import FIRST_ESTIMATE
from ctuq.physics.scanner import Scanner
from ctuq.study.code import plugin_code, tracked_digest
from ctuq.study.integrity import verify
from ctuq.study.receipts import differing
from ctuq.study.stored import StoredStudy


@contextmanager
def _as_in_the_study(study: StoredStudy) -> Iterator[None]:
    """Flush subnormal numbers and let cuDNN tune, as jobs do. Left on, both would change a caller's work."""
    benchmark, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    torch.set_flush_denormal(True)
    try:
        with explain_out_of_memory(
            f"Lower compute.batch_draws (now {study.settings.compute.batch_draws}) in "
            f"{study.folder / 'study.json'}, or run on the CPU with CUDA_VISIBLE_DEVICES set to nothing."
        ):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.backends.cudnn.benchmark = benchmark


@cache
def _say_once(notice: str) -> None:
    print(notice, file=sys.stderr)


class Method:
    """`fit` gives the delivered intervals, and `threshold` the review flag. Either may be None."""

    def __init__(self, study: StoredStudy, name: str) -> None:
        self.study, self.name, self.spec = study, name, study.settings.specs[name]
        settings, self.options = study.settings, study.settings.options(name)
        self.domain = domain_of(settings.model_dump())
        self._verified = verify(study, name)
        self.files = self._verified.files
        self.fitted: dict[str, Any] = {}
        self.review: dict[str, Any] = {}
        self.fit: IntervalFit | None = None
        if self.spec.has_intervals:
            self.fitted, self.review = (read_json(study.folder / at) for at in study.calibration_files(name))
            self.fit = chosen_fit(self.fitted, settings.rcps.procedure)
        self.threshold: float | None = self.review.get("threshold")
        self.tracked = tracked_digest(name, self.options)

        # Building a network draws its first weights, which must not move a caller's random stream.
        with _as_in_the_study(study), torch.random.fork_rng(devices=[]):
            # A GPU is never required here: a study from a cluster is also applied on laptops.
            device = choose_device(say=_say_once)
            # On a CPU, compiling would need a C++ compiler.
            compiled = settings.compute.compile and device.type == "cuda"
            self.scanner = Scanner.load(study.folder / SCANNER, device)
            weights = [study.folder / path for path in study.weights(name)]
            models = load_models(name, self.options, weights, device, compiled)
        self._predictor = Predictor.of(models, settings.model_dump(), name)

    @cached_property
    def probe(self) -> Record:
        """What the method now makes of the image of its stored probe, or of a new probe's."""
        with _as_in_the_study(self.study):
            return self._predictor.probe(self.scanner, self._stored_probe.get("probe_image"))

    @cached_property
    def changed(self) -> str | None:
        """Why the method is not the one that was calibrated, if it is not."""
        if not self.spec.has_intervals:
            return None
        if self.tracked != self._verified.sampling.content:
            return "its tracked files have changed"
        stored = self._stored_probe.get("probe_maps")
        if stored is not None and not agrees(stored, probe_maps(self.probe, self.fit, self.domain)):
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

    def predict(self, scanner: Scanner, measured: Record, keep_samples: bool = False) -> Record:
        """If `measured` holds `labels`, the record has the measures of those regions and of the organ."""
        has_labels, alpha = "labels" in measured, self._predictor.alpha
        # Alone, since a batch would make the rounding depend on which slices came with this one.
        with _as_in_the_study(self.study):
            (record,) = self._predictor.predict(scanner, [measured], keep_samples=keep_samples or has_labels)
        if not has_labels:
            return record
        found = measure_regions(record, labels_in(record), alpha) | measure_organ(record, self.domain, alpha)
        return {**record, **found} if keep_samples else without_samples(record, found)

    def predict_into(
        self, folder: Path, scanner: Scanner, measured: Record, keep_samples: bool = False
    ) -> tuple[Path, bool]:
        """The file that holds the slice's record, and whether an earlier run had left it there.

        Its name is a digest of all that the record depends on, so a stale one is never found.
        """
        digest = hashlib.sha256(self._identity + repr((scanner.geometry, keep_samples)).encode())
        for name in sorted(measured):
            digest.update(np.ascontiguousarray(measured[name]).tobytes())
        path = folder / f"{digest.hexdigest()[:32]}.npy"
        if not (found := path.exists()):
            record = self.predict(scanner, measured, keep_samples)
            with record_writer(path, 1) as append:
                append(record)
        return path, found
