"""`ctuq.load_study`: a finished study's tables, and its methods to apply to new data."""

import os
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ctuq.errors import InputError
from ctuq.io.array_like import without_torch
from ctuq.io.output_folder import OutputFolder
from ctuq.io.storage import user_path
from ctuq.io.tables import read_stored
from ctuq.study.result_files import FACTS, check_results
from ctuq.study.settings.read_only import read_only, refuse_change
from ctuq.study.stored import StoredStudy

if TYPE_CHECKING:
    from ctuq.api.loaded_method import Method
    from ctuq.api.reconstruct import Progress, Reconstruction
    from ctuq.data.inputs import Inputs

PathLike = str | os.PathLike[str]
Source = PathLike | Sequence[PathLike] | ArrayLike


class Study:
    """A study from `ctuq run`, `ctuq calibrate` or `ctuq pack`. Nothing is ever written to it.

    Args:
        path: As for `load_study`.
    """

    def __init__(self, path: PathLike) -> None:
        self._stored = StoredStudy.read(user_path(path))

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it by its path, as for the workers of a process pool."""
        return Study, (self.path,)

    @property
    def path(self) -> Path:
        return self._stored.path

    @property
    def settings(self) -> dict[str, Any]:
        """Nested like config.yaml, and read-only."""
        return read_only(self._stored.settings.model_dump(mode="json"))

    @settings.setter
    def settings(self, _: object) -> None:
        refuse_change()

    @property
    def methods(self) -> list[str]:
        """The names that `reconstruct` takes."""
        return self._stored.methods

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Each of tables/NAME.csv, by its name."""
        marker = self._stored.folder / FACTS
        if marker.parent.is_dir() and not marker.exists():
            raise InputError(f"The tables of {self.path} are out of date. Run the study to its end.")
        if marker.exists():
            check_results(self._stored, "tables/")
        return {path.stem: read_stored(path) for path in sorted(self._stored.folder.glob("tables/[!.]*.csv"))}

    def reconstruct(
        self,
        source: Source,
        out: PathLike | None = None,
        *,
        method: str | None = None,
        formats: str | Sequence[str] = "nifti",
        progress: "Progress | None" = None,
        centre_bin: float | None = None,
        mask: PathLike | ArrayLike | None = None,
        save_samples: bool = False,
    ) -> "Reconstruction":
        """Apply one of the study's methods to new scans or sinograms.

        Args:
            source: A file, a folder or a list of them; or sinograms (views, bins) or (n, views, bins).
            out: A folder for what `ctuq reconstruct` writes. Without it, the maps are kept and returned.
            method: One of `methods`. The default is that of `ctuq reconstruct`.
            formats: Of the maps in `out`: "nifti", "dicom", or a list of both.
            progress: Called as `progress(done, total)` after each slice.
            centre_bin: The bin of the centre of rotation, from 0, in place of what is stated or found.
            mask: The regions to measure, as for `measure`.
            save_samples: Whether `out` also gets each slice's draws.
        """
        # Here, so that reading tables needs no torch.
        from ctuq.api import draws, reconstruct
        from ctuq.api.map_files import FORMATS
        from ctuq.data.masks import regions as given_mask
        from ctuq.methods.isolation import TorchDefaults

        kinds = sorted({formats} if isinstance(formats, str) else set(formats))
        if not kinds or not set(kinds) <= set(FORMATS):
            raise InputError(f"formats must be one or both of {' and '.join(FORMATS)}, not {formats!r}.")
        if save_samples and out is None:
            raise InputError("save_samples needs the folder `out`. For an array, call study.sample.")
        marked = None if mask is None else _as_mask(mask)
        masks = [marked] if isinstance(marked, Path) else []
        files = [path for path in _as_paths(source) or () if path.is_file()]
        folder = None if out is None else OutputFolder(user_path(out), "reconstruct", files + masks)
        with TorchDefaults() as defaults:
            loaded, given = self._open(source, method, masks, folder, centre_bin)
            if save_samples:
                draws.check_sampler(loaded)
            labels = None if marked is None else given_mask.lay_mask(marked, given, loaded)
            report = defaults.outside(progress) if progress else lambda done, total: None
            if folder is None:
                return reconstruct.into_memory(loaded, given, labels, report)
            return reconstruct.into_folder(loaded, given, labels, folder, kinds, save_samples, report)

    def sample(self, source: Source, method: str | None = None) -> np.ndarray:
        """The draws behind `reconstruct`, as (slices, members, draws, H, W) in the domain's unit.

        Args:
            source: As for `reconstruct`, whose summary lists the slices in this order.
            method: One of the `methods` that sample. The default is that of `ctuq reconstruct`.
        """
        from ctuq.api import draws
        from ctuq.methods.isolation import TorchDefaults

        with TorchDefaults():
            return draws.as_array(*self._open(source, method))

    def measure(self, source: Source, mask: PathLike | ArrayLike, method: str | None = None) -> pd.DataFrame:
        """Each region's mean, area and diameter, and the lungs' dark share, as in regions.csv.

        Args:
            source: As for `reconstruct`.
            mask: A NIfTI or NRRD file, or labels (slices, H, W) on the study's grid. 0 is no region.
            method: One of `methods`. The default is that of `ctuq reconstruct`.
        """
        from ctuq.api import reconstruct
        from ctuq.data.masks import regions as given_mask
        from ctuq.methods.isolation import TorchDefaults

        marked = _as_mask(mask)
        with TorchDefaults():
            loaded, given = self._open(source, method, [marked] if isinstance(marked, Path) else [])
            labels = given_mask.lay_mask(marked, given, loaded)
            given.warn_of_skipped()
            for note in labels.notes:
                warnings.warn(note, stacklevel=2)
            done = reconstruct.into_memory(loaded, given, labels, lambda done, total: None, keep_maps=False)
        return cast(pd.DataFrame, done.regions)

    def _open(
        self,
        source: Source,
        method: str | None,
        masks: Sequence[Path] = (),
        out: OutputFolder | None = None,
        centre_bin: float | None = None,
    ) -> "tuple[Method, Inputs]":
        """Neither `masks` nor the earlier results in `out` are input, even if they lie in its folder."""
        from ctuq.api.loaded_method import Method
        from ctuq.data import inputs

        # Read again, since the study may have been rerun after it was loaded.
        stored = StoredStudy.read(self.path)
        loaded = Method(stored, stored.choose(method))
        if (paths := _as_paths(source)) is None:
            return loaded, inputs.from_array(_as_array(source, "sinograms"), loaded.target, centre_bin)
        return loaded, inputs.from_paths(
            paths, loaded.target, out.earlier() if out else (), centre_bin, masks
        )


def load_study(path: PathLike) -> Study:
    """Open a finished study, wherever it was made. Raises a ValueError if the folder holds none.

    Args:
        path: A folder from `ctuq run` or `ctuq calibrate`, a file from `ctuq pack`, or "chest" for the study
            that comes with ctuq.
    """
    return Study(path)


def _as_paths(source: Any) -> list[Path] | None:
    names = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(name, str | os.PathLike) for name in names):
        return [user_path(name) for name in names]
    return None


def _as_mask(mask: Any) -> Path | np.ndarray:
    return user_path(mask) if isinstance(mask, str | os.PathLike) else _as_array(mask, "mask")


def _as_array(values: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(without_torch(values))
    except ValueError as error:
        raise InputError(f"The {name} must be one array of one shape: {error}") from error
