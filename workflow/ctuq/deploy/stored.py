"""A study folder as it lies on disk: its settings, its methods and the files that each needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctuq.errors import InputError
from ctuq.layout import model_folder, trained_seeds
from ctuq.provenance import read_study

SCANNER = "measurements/scanner-all.npz"
# The key of study.json that marks a folder made by `ctuq calibrate`.
RECALIBRATED = "recalibrated"
ONE_ANSWER = ("fbp", "fbpconvnet")

# A fixed order, since a method picked by its test results would lose the guarantee.
_PREFERRED = ("crps", "dps")
_SECTIONS = ("data", "scan", "ensemble", "methods", "rcps", "shift", "compute")


@dataclass(frozen=True)
class StoredStudy:
    """`description` is the content of study.json."""

    folder: Path
    description: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "StoredStudy":
        description = read_study(folder)
        settings = description.get("settings")
        if not (isinstance(settings, dict) and all(isinstance(settings.get(key), dict) for key in _SECTIONS)):
            raise InputError(f"{folder / 'study.json'} lacks the study's settings. Restore it.")
        return cls(folder.resolve(), description)

    @property
    def settings(self) -> dict[str, Any]:
        return self.description["settings"]

    @property
    def methods(self) -> list[str]:
        return ["fbp", *(name for name, method in self.settings["methods"].items() if method.get("enabled"))]

    @property
    def samplers(self) -> list[str]:
        return [name for name in self.methods if name not in ONE_ANSWER]

    @property
    def calibrated_on_phantoms(self) -> bool:
        data = self.settings["data"]
        return RECALIBRATED not in self.description and data["source"] == "phantoms" and not data["path"]

    def choose(self, method: str | None) -> str:
        """The study's own spelling of `method`, or its default."""
        if method is None:
            return next(name for name in (*_PREFERRED, *self.samplers, "fbp") if name in self.methods)
        for spelling in (method, method.strip().lower()):
            if spelling in self.methods:
                return spelling
        raise InputError(f"{self.folder} has no method {method!r}. Choose one of {', '.join(self.methods)}.")

    def weights(self, method: str) -> list[str]:
        seeds = trained_seeds(method, self.settings["ensemble"]["seeds"])
        return [f"{model_folder(method, seed)}/weights.pt" for seed in seeds]


def calibration_files(method: str) -> list[str]:
    """Where a sampler's λ and its review threshold are."""
    return [] if method in ONE_ANSWER else [f"scores/{method}/{name}.json" for name in ("rules", "review")]
