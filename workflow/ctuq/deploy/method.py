"""One of a study's methods, loaded and ready for a slice."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctuq.deploy.integrity import verify
from ctuq.deploy.stored import ONE_ANSWER, SCANNER, StoredStudy, calibration_files
from ctuq.evaluation.intervals import chosen_rule
from ctuq.evaluation.predict import Predictor
from ctuq.evaluation.procedures import Rule
from ctuq.launch.code import Code
from ctuq.layout import PACKAGE
from ctuq.models.building import load_trained
from ctuq.models.devices import choose_device, explain_out_of_memory
from ctuq.models.registry import locate
from ctuq.records import Record, record_writer
from ctuq.storage import read_json
from ctuq.tomo.scanner import Scanner

_APPLYING = ("predict", "procedures", "shifts")
# One for the process: it reads each file once, as Python does.
_CODE = Code(Path(os.devnull))


@contextmanager
def _as_in_the_study(study: StoredStudy) -> Iterator[None]:
    """Flush subnormal numbers and let cuDNN tune, as jobs do. Left on, both would change a caller's work."""
    benchmark, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    torch.set_flush_denormal(True)
    try:
        with explain_out_of_memory(
            f"Lower compute.batch_draws (now {study.settings['compute']['batch_draws']}) in "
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
    """`rule` gives the delivered intervals, and `threshold` the review flag. Either may be None."""

    def __init__(self, study: StoredStudy, name: str) -> None:
        self.study, self.name, self.samples = study, name, name not in ONE_ANSWER
        verified = verify(study, name)
        self.files = verified.files
        self.fitted: dict[str, Any] = {}
        self.review: dict[str, Any] = {}
        self.rule: Rule | None = None
        if self.samples:
            self.fitted, self.review = (read_json(study.folder / path) for path in calibration_files(name))
            self.rule = chosen_rule(self.fitted, study.settings["rcps"]["procedure"])
        self.threshold: float | None = self.review.get("threshold")

        options = study.settings["methods"].get(name, {})
        sources = [PACKAGE / "evaluation" / f"{module}.py" for module in _APPLYING]
        self.code = _CODE.digests(*sources, *([locate(name, options)[0]] if options else []))
        self.changed_code = [file for file, now in self.code.items() if verified.code.get(file, now) != now]

        # Building a network draws its first weights, which must not move a caller's random stream.
        with _as_in_the_study(study), torch.random.fork_rng(devices=[]):
            # A GPU is never required here: a study from a cluster is also applied on laptops.
            device = choose_device(say=_say_once)
            # On a CPU, compiling would need a C++ compiler.
            compiled = study.settings["compute"]["compile"] and device.type == "cuda"
            self.scanner = Scanner.load(study.folder / SCANNER, device)
            models = [
                load_trained(name, options, study.folder / path, device, compiled)
                for path in study.weights(name)
            ]
        drawing = {key: value for key, value in study.settings.items() if self.samples or key != "ensemble"}
        self._predictor = Predictor.of(models, drawing)
        networks = [self.files[path] for path in (SCANNER, *study.weights(name))]
        settings = [study.settings[key] for key in ("seed", "ensemble", "compute")]
        self._terms = json.dumps([name, options, settings, networks, self.code, device.type]).encode()

    def predict(self, measured: Record) -> Record:
        # Alone, since a batch would make the rounding depend on which slices came with this one.
        with _as_in_the_study(self.study):
            (record,) = self._predictor.predict(self.scanner, [measured])
        return record

    def predict_into(self, folder: Path, measured: Record) -> tuple[Path, bool]:
        """The file that holds the slice's record, and whether an earlier run had left it there.

        Its name is a digest of all that the record depends on, so a stale one is never found.
        """
        digest = hashlib.sha256(self._terms)
        for name in sorted(measured):
            digest.update(np.ascontiguousarray(measured[name]).tobytes())
        path = folder / f"{digest.hexdigest()[:32]}.npy"
        if not (found := path.exists()):
            record = self.predict(measured)
            with record_writer(path, 1) as append:
                append(record)
        return path, found
