"""A user's samples: an .npz file or a folder of them. Shapes and labels are checked before any image."""

import difflib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ctuq.errors import InputError
from ctuq.metrics.similarity import WINDOW
from ctuq.scoring.archive import Archive

_ARRAYS = ("samples", "truth", "split", "patient")


class SampleSet:
    """Every image has samples of the one `shape` (members, draws, H, W). `files` holds each image's file."""

    def __init__(self, source: Path) -> None:
        self.source = source
        self._archives = [Archive(path) for path in _find(source)]
        self._counts, shapes = zip(*map(_layout, self._archives), strict=True)
        self.shape: tuple[int, ...] = shapes[0]
        self.files: list[Path] = []
        for archive, count, shape in zip(self._archives, self._counts, shapes, strict=True):
            if shape != self.shape:
                raise InputError(
                    f"An image's samples (members, draws, H, W) are {shape} in {archive.path}, but "
                    f"{self.shape} in {self.files[0]}. All images must have the same."
                )
            self.files += [archive.path] * count

    def __len__(self) -> int:
        return len(self.files)

    def __iter__(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each image's name for messages, its samples and its truth."""
        for archive, count in zip(self._archives, self._counts, strict=True):
            pairs = zip(
                archive.parts("samples", self.shape), archive.parts("truth", self.shape[2:]), strict=True
            )
            for index, (samples, truth) in enumerate(pairs):
                yield f"image {index} of {archive.path}" if count > 1 else str(archive.path), samples, truth

    def map_names(self) -> list[str]:
        """What each image's maps are called: as its own file if it has one, and otherwise by its number."""
        if self.source.is_dir() and max(self._counts) == 1:
            return [path.name for path in self.files]
        return [f"{image:06d}.npz" for image in range(len(self))]

    def labels(self, name: str) -> list[str] | None:
        """Each image's `split` or `patient` as text, or None if no file has that array."""
        lacking = [archive.path for archive in self._archives if name not in archive.headers]
        if len(lacking) == len(self._archives):
            return None
        if lacking:
            raise InputError(f"{lacking[0]} has no {name}, but other files do. Give it in all or in none.")
        pairs = zip(self._archives, self._counts, strict=True)
        return [label for archive, count in pairs for label in _labels(archive, name, count)]


def _find(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist. Give an .npz file, or a folder with one for each image.")
    if not source.is_dir():
        return [source]
    paths = [path for path in source.iterdir() if path.suffix.lower() == ".npz" and path.name[0] != "."]
    if not paths:
        raise InputError(f"{source} holds no .npz file. Save one for each image, with samples and truth.")
    return sorted(paths)


def _layout(archive: Archive) -> tuple[int, tuple[int, ...]]:
    """The number of images, and the (members, draws, H, W) of each."""
    _check_arrays(archive)
    samples, truth = (archive.headers[name].shape for name in ("samples", "truth"))
    images, size = truth[:-2], truth[-2:]
    drawn = samples[len(images) : -2]
    found = f"In {archive.path}, samples has the shape {samples} and truth {truth}"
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
    return images[0] if images else 1, (1, *drawn, *size)[-4:]


def _check_arrays(archive: Archive) -> None:
    others = [name for name in archive.headers if name not in _ARRAYS]
    absent = [name for name in _ARRAYS if name not in archive.headers]
    # Ignoring `patients` would count slices as independent, and void the guarantee.
    for name in others:
        for meant in difflib.get_close_matches(name.lower(), absent, n=1, cutoff=0.8):
            raise InputError(f"{archive.path} has {name!r} but no {meant!r}. Rename it, or leave it out.")
    for name in ("samples", "truth"):
        if name in absent:
            raise InputError(
                f"{archive.path} has no array {name!r}, only {list(archive.headers)}. "
                "Write it with np.savez(path, samples=..., truth=...)."
            )
        if (dtype := archive.headers[name].dtype).kind not in "buif":
            raise InputError(f"{name} in {archive.path} must hold real numbers, but its type is {dtype}.")


def _labels(archive: Archive, name: str, count: int) -> list[str]:
    shape, _, dtype = archive.headers[name]
    if shape not in ((count,), ()):
        raise InputError(
            f"{name} in {archive.path} must have the shape ({count},), one an image, not {shape}."
        )
    values = np.broadcast_to(archive.whole(name), count).tolist()
    if dtype.kind == "S":
        values = [value.decode(errors="backslashreplace") for value in values]
    labels = [str(value).strip() for value in values]
    for index, label in enumerate(labels):
        # "nan" and "None" are what a missing value becomes as text.
        if label in ("", "nan", "None"):
            raise InputError(f"Image {index} of {archive.path} has no {name}: it is {label!r}. Fill it in.")
    return [label.removesuffix(".0") for label in labels] if dtype.kind == "f" else labels
