"""What the user gave, whether scans or sinograms, as one stream of measured slices."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctuq.api.loaded_method import Method
from ctuq.data.index.indexing import index_files, merge_indexes
from ctuq.data.index.locate import counted, find_files
from ctuq.data.index.table import OK
from ctuq.data.patients.of_sinograms import Patient, tell_patients
from ctuq.data.scans.frames import Slice
from ctuq.data.scans.slices import read_slices
from ctuq.data.sinograms.checked import Sinograms, open_sinograms, wrong_shape
from ctuq.data.sinograms.formats.opening import SUFFIXES, projections_of
from ctuq.data.sinograms.formats.stated import WrongShape
from ctuq.data.sinograms.pairs import references
from ctuq.data.sinograms.target import Target
from ctuq.errors import InputError
from ctuq.io.arrays import Stack
from ctuq.io.records import Record
from ctuq.io.text import as_text
from ctuq.io.unusable import Unusable, as_unusable
from ctuq.physics.measure import simulate
from ctuq.physics.scanner import Scanner
from ctuq.seeds import slice_identity

_ARRAY = "array"


class Item(NamedTuple):
    """Slice `frame` of `file`. `measured` holds `sinogram`, `fbp`, `identity` and, if known, `truth`.

    `scanner` is the one that measured it.
    """

    file: str
    frame: int
    z: float
    place: Slice
    measured: Record
    scanner: Scanner


@dataclass
class Inputs:
    """`scans` are the usable rows of an index. Names are relative to `root`.

    `skipped` has the file, the frame and the reason of all that was left out. `references` are the files that
    are another's truth, and so no input. `patients` has the patient of each usable slice of `sinograms`.
    """

    root: Path
    scans: pd.DataFrame
    sinograms: dict[str, Sinograms] = field(default_factory=dict)
    skipped: list[tuple[str, int, str]] = field(default_factory=list)
    references: set[str] = field(default_factory=set)
    patients: dict[str, dict[int, Patient]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.scans) + sum(one.count - len(one.faults) for one in self.sinograms.values())

    @property
    def series_count(self) -> int:
        """Each run of one patient's slices in a file of sinograms is a series."""
        runs = sum(len(list(groupby(self.patients[file].values()))) for file in self.sinograms)
        return len(self.scans.drop_duplicates(["patient", "series"])) + runs

    def items(self, method: Method) -> Iterator[Item]:
        """Series by series, from foot to head. A scan is measured as the method's study measures its own."""
        size, oversample = method.scanner.geometry.size, method.scanner.simulation.oversample
        slices = read_slices(self.root, self.scans, size, method.domain, oversample)
        rows: Iterator[Any] = iter(self.scans.itertuples(index=False))
        for row, one in zip(rows, slices, strict=True):
            identity, seed = slice_identity(row.digest), method.study.settings.seed
            measured = simulate(method.scanner, one.image, identity, seed, one.fine)
            yield Item(row.file, row.frame, row.z, one, measured, method.scanner)
        yield from self._measured_items(method)

    def places(self, method: Method) -> Iterator[Slice]:
        """Where each of the `items` lies, without the time that simulating them takes."""
        yield from read_slices(self.root, self.scans, method.scanner.geometry.size, method.domain)
        yield from (item.place for item in self._measured_items(method))

    def _measured_items(self, method: Method) -> Iterator[Item]:
        native_size = self.native_size(method)
        for file, sinograms in self.sinograms.items():
            names = {frame: patient.name for frame, patient in self.patients[file].items()}
            for frame, place, measured, scanner in sinograms.read(file, names, native_size):
                yield Item(file, frame, float(place.origin[2]), place, measured, scanner)

    def pixel_mm(self, item: Item) -> float | None:
        """None if the item's file does not state it."""
        stated = item.file not in self.sinograms or self.sinograms[item.file].has_spacing
        return item.place.pixel_mm if stated else None

    def native_size(self, method: Method) -> int | None:
        """The FBP of a scanner's own files is as fine as their bins, unless it must match other images."""
        files = self.sinograms.values()
        if len(self.scans) or not method.target.direct or any(one.truth for one in files):
            return None
        sizes = [one.scan.native_size if one.scan and one.found.native_size else 0 for one in files]
        return max(sizes) if all(sizes) else None

    def notes(self) -> list[str]:
        """What was assumed or found of the sinograms. Files with the same note share a sentence."""
        files: dict[str, list[str]] = {}
        for file, sinograms in self.sinograms.items():
            for note in sinograms.notes:
                files.setdefault(note, []).append(file)
        return [
            as_text(f"{first}{f' and {len(others)} more' * bool(others)}: {note}.")
            for note, (first, *others) in files.items()
        ]

    def add(self, file: str, sinograms: Sinograms) -> None:
        self.sinograms[file] = sinograms
        self.skipped += [(file, *fault) for fault in sorted(sinograms.faults.items())]

    def name_patients(self) -> None:
        """Set `patients`, once all `sinograms` are added."""
        stated = {
            file: {frame: one.found.patients[frame] if one.found.patients else None for frame in one.frames}
            for file, one in self.sinograms.items()
        }
        self.patients = tell_patients(self.root, stated) if stated else {}

    def skipped_table(self) -> pd.DataFrame:
        rows = [(as_text(file), frame, as_text(reason)) for file, frame, reason in self.skipped]
        return pd.DataFrame(rows, columns=["file", "frame", "reason"])

    def warn_of_skipped(self) -> None:
        """For a caller who gets no table of them."""
        if self.skipped:
            file, _, reason = self.skipped[0]
            said = f"Files or slices left out: {len(self.skipped):,}, such as {file} ({reason})."
            warnings.warn(as_text(said), stacklevel=3)


def from_paths(
    paths: Sequence[Path],
    target: Target,
    results: Collection[Path] = (),
    centre_bin: float | None = None,
    masks: Collection[Path] = (),
) -> Inputs:
    """`results` are an earlier run's files. Neither they nor `masks` are input.

    `centre_bin` replaces that of every file.
    """
    root, found = find_files(paths)
    masks = {mask.resolve() for mask in masks}
    if masks and not (found := [file for file in found if (root / file).resolve() not in masks]):
        raise InputError("The only input is the mask itself. Give the scan that it was drawn on.")
    if not (files := [file for file in found if root / file not in results]):
        raise InputError(
            "The input is an earlier result in --out, which would be replaced. Give another --out."
        )
    arrays, domain = {file for file in files if file.lower().endswith(SUFFIXES)}, target.setup.domain
    scans = counted([file for file in files if file not in arrays])
    index = merge_indexes([index_files(root, scans, domain)], domain)
    unusable = index[index["status"] != OK]
    reasons = unusable["status"].str.removeprefix("skipped: ")
    inputs = Inputs(root, index[index["status"] == OK])
    inputs.skipped += zip(unusable["file"], unusable["frame"], reasons, strict=True)
    paired = references(sorted(arrays))
    # A reference is never an input, whatever becomes of the file that it belongs to.
    inputs.references = {name for names in paired.values() for name in names}
    for file in sorted(arrays - inputs.references):
        try:
            with _for(target):
                if len(names := paired.get(file, [])) > 1:
                    raise Unusable(f"ambiguous: {' and '.join(names)} are both its reference; keep one")
                opened = open_sinograms(root / file, paths, centre_bin)
                inputs.add(file, Sinograms(opened, target, root / names[0] if names else None, centre_bin))
        except Unusable as reason:
            inputs.skipped.append((file, 0, str(reason)))
    if not len(inputs):
        raise nothing_usable(inputs)
    served = {name for file in inputs.sinograms for name in paired.get(file, [])}
    unused = {name: file for file, names in paired.items() for name in names if name not in served}
    inputs.skipped += [
        (name, 0, f"not an input: it is the reference of {file}, which is skipped")
        for name, file in unused.items()
    ]
    inputs.name_patients()
    return inputs


def from_array(array: np.ndarray, target: Target, centre_bin: float | None = None) -> Inputs:
    inputs = Inputs(Path(), index_files(Path(), [], target.setup.domain))
    try:
        with _for(target):
            inputs.add(_ARRAY, Sinograms(projections_of({"": Stack.of(array)}, centre_bin), target))
    except Unusable as reason:
        raise InputError(f"The sinograms cannot be used: {reason}.") from reason
    inputs.name_patients()
    return inputs


@contextmanager
def _for(target: Target) -> Iterator[None]:
    """Whatever goes wrong within raises Unusable. A reader cannot know which shape the study expects."""
    try:
        with as_unusable():
            yield
    except WrongShape as reason:
        raise wrong_shape(reason.shape, target.own.geometry) from reason


def nothing_usable(inputs: Inputs) -> InputError:
    # A stray note in the folder says least about what went wrong.
    file, _, reason = min(
        inputs.skipped,
        key=lambda one: (one[2].startswith("not a scan"), not one[2].startswith("bad reference")),
    )
    message = f"{inputs.root / file} cannot be used: {reason}."
    if others := len(inputs.skipped) - 1:
        message += (
            f" Nor can the {others} other file{'s' * (others > 1)}; `ctuq inspect` gives a scan's reasons."
        )
    return InputError(message)
