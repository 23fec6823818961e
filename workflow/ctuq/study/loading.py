"""Load one of a stored study's methods as a `CalibratedModel`, and check that it is the one that set λ."""

import hashlib
import json
import sys
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from ctuq.data.target import Target
from ctuq.domains.choice import domain_of
from ctuq.io.storage import read_json
from ctuq.layout import SCANNER, acquisitions_file, probe_file
from ctuq.methods.building import load_models
from ctuq.methods.devices import available_device
from ctuq.methods.isolation import PrivateGenerator
from ctuq.methods.registry import FBP
from ctuq.models.calibrated import Calibrated, CalibratedModel
from ctuq.models.calibration.calibration import Calibration
from ctuq.models.prediction import Prediction
from ctuq.models.predictor import Predictor
from ctuq.models.probe import agrees, probe_maps
from ctuq.models.review import ReviewFlag
from ctuq.physics.scanner_file import load_scanner
from ctuq.study.code import plugin_code, tracked_digest
from ctuq.study.integrity import verify
from ctuq.study.migrations.calibrations import migrate_review, migrate_rules
from ctuq.study.receipts import differing
from ctuq.study.settings.schema import Settings
from ctuq.study.stored import StoredStudy


class Identity(NamedTuple):
    """What tells whether a method with the same weights and settings still behaves the same.

    Attributes:
        tracked: The digest of a plug-in's tracked files.
        code: The digests of a plug-in's own files. They count only where there are no `probe_maps`.
    """

    tracked: str | None
    code: dict[str, str]
    probe_maps: np.ndarray | None


@dataclass(frozen=True, eq=False)
class StoredModel:
    """A study's `model`, with the `target` for its input.

    Attributes:
        files: The digest of each of the study's files that it uses.
        probe: What it makes of the probe's image now.
        calibrated_as: What it was when its λ was set.
    """

    study: StoredStudy
    model: CalibratedModel
    predictor: Predictor
    target: Target
    files: dict[str, str]
    probe: Prediction
    calibrated_as: Identity

    def identity(self) -> Identity:
        """Return what it is now."""
        name, options = self.model.name, self.study.settings.options(self.model.name)
        maps = probe_maps(self.probe, self.model.fit, self.model.domain)
        return Identity(tracked_digest(name, options), plugin_code(name, options), maps)

    def checked(self) -> "StoredModel":
        """Return it with the model's `changed` and `fingerprint` set from its present `identity`."""
        now, name, settings = self.identity(), self.model.name, self.study.settings
        drawing = settings.model_dump(mode="json", include={"seed", "ensemble", "compute"})
        terms = json.dumps([name, settings.options(name), drawing, self.files, now.tracked]).encode()
        code = b"".join(one.tobytes() for one in self.probe.to_record().values())  # the probe stands for it
        changed = _difference(self.calibrated_as, now) if self.model.calibration else None
        model = replace(self.model, changed=changed, fingerprint=hashlib.sha256(terms + code).digest())
        return replace(self, model=model)

    def under(self, settings: Settings) -> "StoredModel":
        """Return it uncalibrated, with the scanner of these `settings` as its own, and probed with that."""
        model, probe = replace(self.model, calibration=None, review=None, others=()), self.probe
        if (target := self.target.under(settings.scan, settings.data.size)) is not self.target:
            with self.predictor.isolated():
                probe = self.predictor.probe(target.scanner)
        return replace(self, model=model, target=target, probe=probe)

    def probed_again(self) -> "StoredModel":
        """Check it anew, as a plug-in needs, whose files can change while it is loaded."""
        with self.predictor.isolated():
            return replace(self, probe=self.predictor.probe(self.target.scanner, self.probe.truth)).checked()


def load_model(study: StoredStudy, name: str) -> StoredModel:
    """Load the method `name`, and probe it. Raises an InputError if its files do not belong together."""
    settings, verified = study.settings, verify(study, name)
    plain, options = settings.model_dump(), settings.options(name)
    stored_probe = {}
    if probe_file(name) in verified.files:
        with np.load(study.folder / probe_file(name)) as arrays:
            stored_probe = dict(arrays)
    predictor = replace(Predictor.of([], plain, name), memory_cure=_memory_cure(study))
    with predictor.isolated():
        # Building a network draws its first weights, which must not move a caller's random stream.
        with PrivateGenerator(torch.initial_seed()):
            # A GPU is never required here: a study from a cluster is also applied on laptops.
            device = available_device(say=_say_once)
            on_cpu, weights = device.type == "cpu", [study.folder / path for path in study.weights(name)]
            # On a CPU, compiling would need a C++ compiler.
            models = load_models(name, options, weights, device, settings.compute.compile and not on_cpu)
        # A plug-in may not be safe in threads.
        predictor = replace(predictor, models=models, threaded=on_cpu and not predictor.plugin)
        scanner = load_scanner(study.folder / SCANNER, device)
        probe = predictor.probe(scanner, stored_probe.get("probe_image"))
    target = Target(scanner, domain_of(plain), settings.scan, settings.seed, fbp_only=name == FBP)
    calibration, review = _read_calibration(study, name)
    review = usable_review(review, name, predictor)
    stored = read_json(study.folder / path) if (path := acquisitions_file(name)) in verified.files else []
    others = [*map(Calibrated.from_json, stored)]
    model = CalibratedModel(name, predictor, target.domain, calibration, review, others=others)
    then = Identity(verified.sampling.content, verified.sampling.code, stored_probe.get("probe_maps"))
    return StoredModel(study, model, predictor, target, verified.files, probe, then).checked()


def usable_review(review: ReviewFlag | None, name: str, predictor: Predictor) -> ReviewFlag | None:
    """Withdraw the threshold of a sampler that has no epistemic spread."""
    if review and predictor.samples and predictor.members == 1:
        return replace(review, threshold=None, reason=f"needs members that can disagree, and {name} has one")
    return review


def _read_calibration(study: StoredStudy, name: str) -> tuple[Calibration | None, ReviewFlag | None]:
    if not (files := [read_json(study.folder / path) for path in study.calibration_files(name)]):
        return None, None
    rules, *reviews = files
    review = ReviewFlag(**migrate_review(reviews[0])) if reviews else None
    calibration = Calibration.from_json(migrate_rules(study, rules, review), study.settings.rcps.procedure)
    if (scope := calibration.scope) and not scope.settings:
        own = study.settings.scan.unseen_in_rays(scope.measured)
        calibration = replace(calibration, scope=replace(scope, settings=own))
    return calibration, review


def _difference(then: Identity, now: Identity) -> str | None:
    """Say how a method has changed since it was calibrated, or return None."""
    if now.tracked != then.tracked:
        return "its tracked files have changed"
    if then.probe_maps is None or now.probe_maps is None:
        edited = any(file in now.code for file in differing(now.code, then.code))
        return "its code has changed" if edited else None  # no file is named, since the viewer shows this
    if not agrees(then.probe_maps, now.probe_maps):
        return "its code, or a file that it reads, now gives other results on a stored test image"
    return None


def _memory_cure(study: StoredStudy) -> str:
    on_cpu = "on the CPU with CUDA_VISIBLE_DEVICES set to nothing."
    if study.pack:
        return f"Run {on_cpu}"
    draws = study.settings.compute.batch_draws
    return f"Lower compute.batch_draws (now {draws}) in {study.folder / 'study.json'}, or run {on_cpu}"


@cache
def _say_once(notice: str) -> None:
    print(notice, file=sys.stderr)
