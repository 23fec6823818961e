"""The one reader of a study folder's study.json, of any released format. It imports nothing heavy."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ctuq.errors import InputError
from ctuq.io.storage import read_json
from ctuq.layout import SCANNER, model_folder
from ctuq.methods.registry import FBP, PREFERRED
from ctuq.study.migrations.files import FORMAT, migrate_description
from ctuq.study.packed import located, shipped, unpacked
from ctuq.study.settings.resolve import validate
from ctuq.study.settings.schema import Settings


@dataclass(frozen=True)
class StoredStudy:
    """`description` is the content of study.json in today's form, and `settings` are its settings, typed.

    The `folder` of a study from the file `pack` lies in memory, and can only be read. `written_settings` are
    the settings exactly as the file has them. A study that is `in_memory` has only its networks in `folder`.
    """

    folder: Path
    description: dict[str, Any]
    settings: Settings
    written_settings: dict[str, Any]
    pack: Path | None = None
    in_memory: bool = False

    @classmethod
    def read(cls, path: Path) -> "StoredStudy":
        """Read a folder, a pack, or the pack of this name that comes with ctuq."""
        if not (path := located(path)).is_file():
            return replace(cls._from_folder(path), folder=path.resolve())
        study = cls._from_folder(unpacked(path))
        if any("sampler" in own for own in study.settings.model_dump()["methods"].values()):
            raise InputError(f"{path} names code to run, which no pack from `ctuq pack` does. Do not use it.")
        return replace(study, pack=path.resolve())

    @classmethod
    def _from_folder(cls, folder: Path) -> "StoredStudy":
        path = folder / "study.json"
        try:
            stored = read_json(path)
            if stored["format"] <= FORMAT:
                description = migrate_description(stored) | {"preset": stored["preset"]}  # it must have one
                return cls(folder, description, validate(description["settings"]), stored["settings"])
        except (FileNotFoundError, NotADirectoryError) as error:
            hidden = shipped(folder)
            hint = f" It hides the study of that name that comes with ctuq: give {hidden}." if hidden else ""
            raise InputError(f"{folder} is not a study folder: it has no study.json.{hint}") from error
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f" {error}" if isinstance(error, InputError) else ""
            raise InputError(
                f"{path} is damaged, or is not a study's.{cause} Restore it or choose another folder."
            ) from error
        raise InputError(
            f"{folder} has the study format {stored['format']}, and this ctuq reads up to {FORMAT}. "
            "Upgrade ctuq."
        )

    @property
    def path(self) -> Path:
        """The path that the user knows the study by."""
        return self.pack or self.folder

    @property
    def preset(self) -> str:
        return self.description["preset"]

    @property
    def derived(self) -> bool:
        """Whether `ctuq calibrate` or `ctuq pack` made the folder. Both leave one receipt for each method."""
        return "recalibrated" in self.description or "packed" in self.description

    @property
    def methods(self) -> list[str]:
        return list(self.settings.specs)

    @property
    def calibrated_on_phantoms(self) -> bool:
        if "packed" in self.description:
            return self.description["packed"]["phantoms"]
        return not self.derived and self.settings.data.source == "phantoms" and not self.settings.data.path

    @property
    def simulation_side(self) -> int | None:
        """The pixels a side of the finer grid that its training simulated on, if it had one."""
        size, oversample = self.settings.data.size, self.settings.scan.oversample
        return self.description.get("simulation_side", size * oversample if oversample > 1 else None)

    def choose(self, method: str | None) -> str:
        """Return the study's own spelling of `method`, or its default."""
        if method is None:
            return self.default_method([name for name in self.methods if self.calibration_files(name)])
        for spelling in (method, str(method).strip().lower()):
            if spelling in self.methods:
                return spelling
        raise InputError(f"{self.path} has no method {method!r}. Choose one of {', '.join(self.methods)}.")

    def default_method(self, calibrated: Collection[str]) -> str:
        """Pick one of the `calibrated` methods: a sampler if there is one, and FBP last."""
        order = (*PREFERRED, *self.settings.samplers, *self.settings.with_intervals, *reversed(self.methods))
        return next((name for name in order if name in calibrated), FBP)

    def stamp(self) -> list[tuple[Path, int, int]]:
        """Return the size and time of the files that a rerun or an edit of the study would change."""
        patterns = ["study.json", SCANNER, "receipts/*/*.json", "models/*/*/weights.pt", "scores/*/*"]
        files = (
            [self.pack] if self.pack else sorted(file for one in patterns for file in self.folder.glob(one))
        )
        return [
            (file, stat.st_size, stat.st_mtime_ns)
            for file in files
            if file.exists() and (stat := file.stat())
        ]

    def weights(self, method: str) -> list[str]:
        return [f"{model_folder(method, seed)}/weights.pt" for seed in self.settings.seeds(method)]

    def calibration_files(self, method: str) -> list[str]:
        """Return the files with the λ and the review threshold of `method`. One image has no threshold."""
        rules = f"scores/{method}/rules.json"
        if self.settings.specs[method].has_intervals:
            return [rules, f"scores/{method}/review.json"]
        calibrated = (self.folder / rules).is_file() if self.derived else method in self.settings.calibrated
        return [rules] if calibrated else []
