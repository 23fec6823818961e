"""What the user gave, whether scans or sinograms, as one stream of measured slices."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctuq.apply.loaded_method import Method
from ctuq.apply.plausibility import Plausibility
from ctuq.apply.sinograms import Sinograms, open_sinograms
from ctuq.datasets.index import index_files, merge_indexes
from ctuq.datasets.index_table import OK
from ctuq.datasets.locate import counted, find_files
from ctuq.datasets.slices import read_slices
from ctuq.domains.domain import Domain
from ctuq.errors import InputError
from ctuq.io.arrays import SUFFIXES, Stack
from ctuq.io.records import Record
from ctuq.io.scans.frames import Slice
from ctuq.io.text import as_text
from ctuq.io.unusable import Unusable, as_unusable
from ctuq.physics.measure import simulate
from ctuq.physics.scanner import Scanner
from ctuq.seeds import slice_identity

_ARRAY = "array"


class Item(NamedTuple):
    """Slice `frame` of `file`. `measured` holds `sinogram`, `fbp`, `identity` and, if known, `truth`."""

    file: str
    frame: int
    z: float
    place: Slice
    measured: Record


@dataclass
class Inputs:
    """`scans` are the usable rows of an index. Names are relative to `root`.

    `skipped` has the file, the frame and the reason of all that was left out.
    """

    root: Path
    scans: pd.DataFrame
    sinograms: dict[str, Sinograms] = field(default_factory=dict)
    skipped: list[tuple[str, int, str]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.scans) + sum(one.count - len(one.faults) for one in self.sinograms.values())

    @property
    def series_count(self) -> int:
        return len(self.scans.drop_duplicates(["patient", "series"])) + len(self.sinograms)

    def items(self, method: Method) -> Iterator[Item]:
        """Series by series, from foot to head. A scan is measured as the method's study measures its own."""
        size, oversample = method.scanner.geometry.size, method.scanner.simulation.oversample
        slices = read_slices(self.root, self.scans, size, method.domain, oversample)
        rows: Iterator[Any] = iter(self.scans.itertuples(index=False))
        for row, one in zip(rows, slices, strict=True):
            identity, seed = slice_identity(row.digest), method.study.settings.seed
            measured = simulate(method.scanner, one.image, identity, seed, one.fine)
            yield Item(row.file, row.frame, row.z, one, measured)
        for file, sinograms in self.sinograms.items():
            for frame, place, given in sinograms.read(file):
                yield Item(file, frame, float(place.origin[2]), place, given)

    def add(self, file: str, sinograms: Sinograms) -> None:
        self.sinograms[file] = sinograms
        self.skipped += [(file, *fault) for fault in sorted(sinograms.faults.items())]

    def skipped_table(self) -> pd.DataFrame:
        rows = [(as_text(file), frame, as_text(reason)) for file, frame, reason in self.skipped]
        return pd.DataFrame(rows, columns=["file", "frame", "reason"])


def from_paths(
    paths: Sequence[Path], scanner: Scanner | None, domain: Domain, results: Collection[Path] = ()
) -> Inputs:
    """Without a `scanner`, only scans count. `results` are an earlier run's files, which are no input."""
    root, found = find_files(paths)
    if not (files := [file for file in found if root / file not in results]):
        raise InputError(
            "The input is an earlier result in --out, which would be replaced. Give another --out."
        )
    arrays = {file for file in files if scanner and file.lower().endswith(SUFFIXES)}
    scans = counted([file for file in files if file not in arrays])
    index = merge_indexes([index_files(root, scans, domain)], domain)
    unusable = index[index["status"] != OK]
    reasons = unusable["status"].str.removeprefix("skipped: ")
    inputs = Inputs(root, index[index["status"] == OK])
    inputs.skipped += zip(unusable["file"], unusable["frame"], reasons, strict=True)
    if scanner and arrays:
        plausibility = Plausibility(scanner, domain)
        for file in sorted(arrays):
            try:
                with as_unusable():
                    inputs.add(file, Sinograms(open_sinograms(root / file, paths), plausibility))
            except Unusable as reason:
                inputs.skipped.append((file, 0, str(reason)))
    if not len(inputs):
        raise _nothing_usable(inputs)
    return inputs


def from_array(array: np.ndarray, scanner: Scanner, domain: Domain) -> Inputs:
    inputs = Inputs(Path(), index_files(Path(), [], domain))
    try:
        inputs.add(_ARRAY, Sinograms({"": Stack.of(array)}, Plausibility(scanner, domain)))
    except Unusable as reason:
        raise InputError(f"The sinograms cannot be used: {reason}.") from reason
    return inputs


def _nothing_usable(inputs: Inputs) -> InputError:
    # A stray note in the folder says least about what went wrong.
    file, _, reason = min(inputs.skipped, key=lambda one: one[2].startswith("not a scan"))
    message = f"{inputs.root / file} cannot be used: {reason}."
    if others := len(inputs.skipped) - 1:
        message += (
            f" Nor can the {others} other file{'s' * (others > 1)}; `ctuq inspect` gives a scan's reasons."
        )
    return InputError(message)
