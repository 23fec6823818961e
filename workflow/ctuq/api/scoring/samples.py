"""A user's samples: a file of arrays or a folder of them. Shapes and labels are checked before any image."""

import difflib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctuq.errors import InputError
from ctuq.io.arrays import STATED_RANGE, TORCH_SUFFIXES, Stack, as_damaged, open_stacks, own_kind
from ctuq.io.text import first_few
from ctuq.io.unusable import Unusable
from ctuq.uq.bounds import shuffled
from ctuq.uq.similarity import WINDOW

MAX_IMAGES, MAX_MEMBERS, MAX_LABEL_CHARACTERS = 100_000, 1_000, 1_024
SPLITS = ("calibration", "test")

_ARRAYS = ("samples", "truth", "split", "patient")
_BLOCK_VALUES = 2**24
_HOW_TO_SAVE = "Write it with np.savez(path, samples=..., truth=...), or torch.save a dict with those keys."

# Parts (members, draws, H, W) of one image's samples, each with the index of its first member.
Blocks = Iterator[tuple[int, np.ndarray]]


class _File(NamedTuple):
    path: Path
    stacks: dict[str, Stack]

    def entries(self, name: str, axes: int) -> Iterator[np.ndarray]:
        with _naming(self.path):
            yield from self.stacks[name].entries(axes)

    def stated_range(self) -> tuple[float, ...] | None:
        if (stack := self.stacks.get(STATED_RANGE)) is None:
            return None
        if stack.shape != (2,) or stack.dtype.kind not in "if":
            raise InputError(f"{STATED_RANGE} in {self.path} must be two numbers. Or give --range.")
        with _naming(self.path):
            return tuple(stack.whole().astype(float).tolist())


class SampleSet:
    """Every image has samples of the one `shape` (members, draws, H, W). `files` holds each image's file.

    `notes` name the files of a folder that were left out.
    """

    def __init__(self, source: Path) -> None:
        self.source = source
        self._files, self.notes = _find(source)
        self._counts, shapes = zip(*map(_layout, self._files), strict=True)
        if (total := sum(self._counts)) > MAX_IMAGES:
            raise InputError(
                f"{source} is too large: it has {total:,} images, and the limit is {MAX_IMAGES:,}. "
                "Score a part of them."
            )
        self.shape: tuple[int, ...] = shapes[0]
        self.files: list[Path] = []
        for file, count, shape in zip(self._files, self._counts, shapes, strict=True):
            if shape != self.shape:
                raise InputError(
                    f"An image's samples (members, draws, H, W) are {shape} in {file.path}, but "
                    f"{self.shape} in {self.files[0]}. All images must have the same."
                )
            self.files += [file.path] * count

    def __len__(self) -> int:
        return len(self.files)

    def __iter__(self) -> Iterator[tuple[str, Blocks, np.ndarray]]:
        """Yield each image's name for messages, its samples and its truth. Read its samples at once."""
        members, draws = self.shape[:2]
        # A block is a whole image, a member or a draw: the largest of them that is small enough.
        axes = next((axes for axes in (4, 3) if math.prod(self.shape[-axes:]) <= _BLOCK_VALUES), 2)
        if members == 1:  # the file may have no members axis
            axes = min(axes, 3)
        shape = (1, 1, *self.shape[-axes:])[-4:]
        firsts = [member for member in range(0, members, shape[0]) for _ in range(draws // shape[1])]
        for file, count in zip(self._files, self._counts, strict=True):
            blocks = (block.reshape(shape) for block in file.entries("samples", axes))
            for index, truth in enumerate(file.entries("truth", 2)):
                name = f"image {index} of {file.path}" if count > 1 else str(file.path)
                yield name, zip(firsts, blocks, strict=False), truth

    def map_names(self) -> list[str]:
        """Name each image's maps after its own file if it has one, and otherwise by its number."""
        names = [f"{path.stem}.npz" if _is_torch(path) else path.name for path in self.files]
        if self.source.is_dir() and len(set(names)) == len(names):
            return names
        return [f"{image:06d}.npz" for image in range(len(self))]

    def stated_range(self) -> tuple[float, ...] | None:
        """Return the range of possible values, if ctuq wrote the samples."""
        ranges = {file.stated_range(): file.path for file in self._files}
        if len(ranges) > 1:
            first, second, *_ = ranges.values()
            raise InputError(f"{first} and {second} do not state one range of values. Give it with --range.")
        return next(iter(ranges))

    @property
    def has_patients(self) -> bool:
        return any("patient" in file.stacks for file in self._files)

    def divide(self, seed: int) -> tuple[pd.DataFrame, list[str]]:
        """Return each image's number, file, patient and split, and notes on what had to be assumed."""
        patients, splits, notes = self._labels("patient"), self._labels("split"), []
        if patients is None:
            patients = [str(image) for image in range(len(self))]
            notes.append(
                "There is no `patient` array, so the guarantee is about images, and takes them to be "
                "independent. If several are of one person, it does not hold until you add that array."
            )
        if splits is None:
            ranked = shuffled(patients, seed, "split")
            calibrating = set(ranked[: len(ranked) // 2])
            splits = ["calibration" if patient in calibrating else "test" for patient in patients]
            units = "patients" if self.has_patients else "images"
            notes.append(
                f"There is no `split` array, so the {units} were divided at random with the seed {seed}: "
                f"{len(calibrating)} for calibration and {len(ranked) - len(calibrating)} for the test."
            )
        images = pd.DataFrame({"image": range(len(self)), "file": [_text(path.name) for path in self.files]})
        images = images.assign(patient=patients, split=[split.lower() for split in splits])
        self._check_splits(images)
        return images, notes

    def _check_splits(self, images: pd.DataFrame) -> None:
        for file, split in zip(self.files, images["split"], strict=True):
            if split not in SPLITS:
                raise InputError(
                    f"split in {file} holds {split!r}. It must be 'calibration' or 'test' for each image. "
                    "Leave out images that were used in training."
                )
        calibration, test = (set(images["patient"][images["split"] == split]) for split in SPLITS)
        if both := sorted(calibration & test):
            more = f" (as are {len(both) - 1} more)" if both[1:] else ""
            raise InputError(
                f"Patient {both[0]!r} of {self.source} is in both splits{more}, so the test would not be of "
                "new patients. Put all of a patient's images in one split, or leave split out."
            )
        if not test:
            raise InputError(f"No image of {self.source} has the split 'test', so there is nothing to score.")

    def _labels(self, name: str) -> list[str] | None:
        """Return each image's `split` or `patient` as text, or None if no file has that array."""
        lacking = [file.path for file in self._files if name not in file.stacks]
        if len(lacking) == len(self._files):
            return None
        if lacking:
            raise InputError(f"{lacking[0]} has no {name}, but other files do. Give it in all or in none.")
        pairs = zip(self._files, self._counts, strict=True)
        return [label for file, count in pairs for label in _read_labels(file, name, count)]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except Unusable as reason:
        raise InputError(f"{path} cannot be used: {reason}.") from reason


def _open(path: Path) -> _File:
    with _naming(path):
        return _File(path, open_stacks(path))


def _is_torch(path: Path) -> bool:
    return path.suffix.lower() in TORCH_SUFFIXES


def _find(source: Path) -> tuple[list[_File], list[str]]:
    """Return the files with samples, and a note on the array files that were left out."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Give an .npz or .pt file, or a folder of them.")
    if not source.is_dir():
        return [_open(source)], []
    if (source / "reconstruct.json").is_file() and (source / "samples").is_dir():
        return _find(source / "samples")
    paths = sorted(path for path in source.iterdir() if path.name[0] != ".")
    groups = [path for path in paths if path.suffix.lower() == ".npz"], list(filter(_is_torch, paths))
    # One format only: beside .npz files, a .pt is most often a network, or the same samples again.
    for group in groups:
        if files := [file for file in map(_open, group) if not own_kind(file.stacks)]:
            left = sorted({*groups[0], *groups[1]} - {file.path for file in files})
            note = (
                f"Left out {len(left):,} of the folder's files, as ctuq's own or as torch files beside .npz "
                f"files: {first_few(path.name for path in left)}."
            )
            return files, [note] if left else []
    found = "only ctuq's own results or weights" if any(groups) else "no .npz file and no .pt file"
    raise InputError(f"{source} holds {found}. Save a file for each image, with samples and truth.")


def _layout(file: _File) -> tuple[int, tuple[int, ...]]:
    """Return the number of images, and the (members, draws, H, W) of each."""
    _check_arrays(file)
    samples, truth = (file.stacks[name].shape for name in ("samples", "truth"))
    images, size = truth[:-2], truth[-2:]
    drawn = samples[len(images) : -2]
    found = f"In {file.path}, samples has the shape {samples} and truth {truth}"
    if len(truth) not in (2, 3) or len(drawn) not in (1, 2) or samples != (*images, *drawn, *size):
        raise InputError(
            f"{found}. They must be (images, members, draws, H, W) and (images, H, W). The members axis may "
            "be left out, and for one image the images axis of both. There is no channel axis."
        )
    if 0 in samples:
        raise InputError(f"{found}: it is empty.")
    if drawn[-1] == 1:
        cure = "Draw at least 2 for each image, and 19 for intervals at the default level"
        if drawn[0] > 1:
            cure = "If that axis is a channel, or each member has one answer, drop it: samples[..., 0, :, :]"
        raise InputError(f"{found}: a single draw has no spread. {cure}.")
    if min(size) < WINDOW:
        raise InputError(f"{found}, but SSIM needs images of at least {WINDOW} × {WINDOW} pixels.")
    if len(drawn) == 2 and drawn[0] > MAX_MEMBERS:
        raise InputError(f"{found}, but the limit is {MAX_MEMBERS:,} members. Check the order of the axes.")
    return images[0] if images else 1, (1, *drawn, *size)[-4:]


def _check_arrays(file: _File) -> None:
    if kind := own_kind(file.stacks):
        raise InputError(f"{file.path} holds {kind}, not samples. {_HOW_TO_SAVE}")
    if list(file.stacks) == [""]:
        raise InputError(f"{file.path} is no .npz file or dict of named arrays. {_HOW_TO_SAVE}")
    others = [name for name in file.stacks if name not in _ARRAYS]
    absent = [name for name in _ARRAYS if name not in file.stacks]
    # Ignoring `patients` would count slices as independent, and make the guarantee false.
    for name in others:
        for meant in difflib.get_close_matches(name.lower(), absent, n=1, cutoff=0.8):
            raise InputError(f"{file.path} has {name!r} but no {meant!r}. Rename it, or leave it out.")
    for name in ("samples", "truth"):
        if name in absent:
            raise InputError(
                f"{file.path} has no array {name!r}, only [{first_few(file.stacks)}]. {_HOW_TO_SAVE}"
            )
        if (dtype := file.stacks[name].dtype).kind not in "buif":
            raise InputError(
                f"{name} in {file.path} must be one dense array of real numbers, but its type is {dtype}. "
                "Join a list of images with np.stack or torch.stack."
            )


def _text(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def _read_labels(file: _File, name: str, count: int) -> list[str]:
    shape, dtype = file.stacks[name].shape, file.stacks[name].dtype
    if shape not in ((count,), ()):
        raise InputError(f"{name} in {file.path} must have the shape ({count},), one an image, not {shape}.")
    if dtype.itemsize > MAX_LABEL_CHARACTERS * (1 if dtype.kind == "S" else 4):
        raise InputError(
            f"{name} in {file.path} is too large: its type is {dtype}, and the limit is "
            f"{MAX_LABEL_CHARACTERS} characters a label. Save shorter labels."
        )
    with _naming(file.path), as_damaged():
        values = np.broadcast_to(file.stacks[name].whole(), count).tolist()
    if dtype.kind == "S":
        values = [value.decode(errors="backslashreplace") for value in values]
    labels = [_text(str(value).strip()) for value in values]
    for index, label in enumerate(labels):
        # "nan" and "None" are what a missing value becomes as text.
        if label in ("", "nan", "None"):
            raise InputError(f"Image {index} of {file.path} has no {name}: it is {label!r}. Fill it in.")
    return [label.removesuffix(".0") for label in labels] if dtype.kind == "f" else labels
