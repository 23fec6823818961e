"""From a user's samples to predictions, an image at a time."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ctuq.api.scoring.samples import SPLITS, SampleSet
from ctuq.api.scoring.scale import Scale
from ctuq.domains.choice import domain_of
from ctuq.errors import InputError
from ctuq.io.records import record_writer
from ctuq.models.prediction import Predictions, read_predictions
from ctuq.models.reduce import SliceReducer

# How far past an end of the range, in widths of the range, a value shows that the range is wrong.
_FAR = {"truth": 0.5, "samples": 1.0}
_ROUNDING = 1e-6
_NARROW = 0.01
MAX_MEMORY_BYTES = 1.5 * 2**30

# It is told the number of images read, and their total.
Progress = Callable[[int, int], None]


def check_memory(samples: SampleSet, alpha: float) -> None:
    """Refuse images that would need more memory than the limit. The bytes for each pixel were measured."""
    members, draws, height, width = samples.shape
    tails = 4 * min(members * draws, 64) + 8 * alpha * members * draws
    if (needed := height * width * (256 + 64 * members + tails)) > MAX_MEMORY_BYTES:
        raise InputError(
            f"{samples.source} is too large: an image's samples (members, draws, H, W) are {samples.shape}, "
            f"which would take {needed / 2**30:.2f} GiB to score, and the limit is "
            f"{MAX_MEMORY_BYTES / 2**30:g} GiB. Crop the images, or give fewer members or draws."
        )


def reduce_samples(
    samples: SampleSet,
    splits: Sequence[str],
    scale: Scale,
    eps: float,
    alpha: float,
    folder: Path,
    progress: Progress,
) -> tuple[dict[str, Predictions], bool, list[str]]:
    """Return each split's predictions, whether every truth lies within the range, and notes for the user.

    The predictions are kept in `folder`, so that memory holds only a part of one image's samples.
    """
    paths = {split: folder / f"{split}.npy" for split in SPLITS}
    least, most, worse_than_flat = np.inf, -np.inf, 0
    with ExitStack() as stack:
        append = {
            split: stack.enter_context(record_writer(path, splits.count(split)))
            for split, path in paths.items()
        }
        for done, (split, (name, blocks, stored)) in enumerate(zip(splits, samples, strict=True), start=1):
            _check_values(stored, "truth", name, scale)
            truth = scale.normalised(stored)
            if truth.min() >= -_ROUNDING and truth.max() <= 1 + _ROUNDING:
                truth = truth.clip(0, 1)
            least, most = min(least, float(truth.min())), max(most, float(truth.max()))
            scored = truth if split == "test" else None
            reducer = SliceReducer(*samples.shape[:2], eps=eps, alpha=alpha, truth=scored)
            for first, block in blocks:
                _check_values(block, "samples", name, scale)
                for member, draws in enumerate(block, start=first):
                    reducer.add(member, scale.normalised(draws))
            prediction = reducer.result()
            worse_than_flat += bool(np.square(prediction.mean - truth).mean() > truth.var() > 0)
            append[split](prediction.with_extras({"truth": truth}).to_record())
            progress(done, len(samples))
    bounded = least >= 0 and most <= 1
    spans = f"The truth spans {scale.low + least * scale.width:g} to {scale.low + most * scale.width:g}"
    notes = []
    if not bounded:
        notes.append(f"{spans}, which passes the range. So the intervals are not cut to the range.")
    if most - least < _NARROW:
        notes.append(f"{spans}, under {_NARROW:.0%} of the range. Too wide a --range flatters SSIM and PSNR.")
    if worse_than_flat > len(samples) / 2:
        notes.append(
            f"In {worse_than_flat} of {len(samples)} images, the samples' mean is further from the truth "
            "than a flat image is. Check that samples and truth have one unit, order and orientation."
        )
    return {split: read_predictions([path]) for split, path in paths.items()}, bounded, notes


def _check_values(values: np.ndarray, array: str, image: str, scale: Scale) -> None:
    least, most = float(values.min()), float(values.max())
    if not (np.isfinite(least) and np.isfinite(most)):
        raise InputError(
            f"In {image}, {array} holds NaN or infinity in {np.count_nonzero(~np.isfinite(values))} of "
            f"{values.size} values checked. Replace them, or leave the image out."
        )
    if max(scale.low - least, most - scale.high) >= _FAR[array] * scale.width:
        usual = domain_of()
        raise InputError(
            f"In {image}, {array} spans {least:g} to {most:g}, far outside the data range {scale.low:g} to "
            f"{scale.high:g}. Give the range of possible values, such as --range "
            f"{usual.low:g} {usual.high:g} for {usual.unit}, or clip the values. "
            "Samples and truth must be in one unit."
        )
