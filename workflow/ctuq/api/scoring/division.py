"""Which of a user's images set the intervals, and which are scored."""

import pandas as pd

from ctuq.api.scoring.samples import SampleSet
from ctuq.errors import InputError
from ctuq.uq.bounds import shuffled

SPLITS = ("calibration", "test")


def divide(samples: SampleSet, seed: int) -> tuple[pd.DataFrame, list[str]]:
    """A row for each image (image, file, patient, split), and what had to be assumed."""
    notes = []
    patients, splits = samples.labels("patient"), samples.labels("split")
    if patients is None:
        patients = [str(image) for image in range(len(samples))]
        notes.append(
            "There is no `patient` array, so the guarantee is about images, and takes them to be "
            "independent. If several are of one person, it does not hold until you add that array."
        )
    if splits is None:
        ranked = shuffled(patients, seed, "split")
        calibrating = set(ranked[: len(ranked) // 2])
        splits = ["calibration" if patient in calibrating else "test" for patient in patients]
        units = "patients" if samples.has_patients else "images"
        notes.append(
            f"There is no `split` array, so the {units} were divided at random with the seed {seed}: "
            f"{len(calibrating)} for calibration and {len(ranked) - len(calibrating)} for the test."
        )
    images = pd.DataFrame(
        {
            "image": range(len(samples)),
            "file": [path.name.encode(errors="backslashreplace").decode() for path in samples.files],
            "patient": patients,
            "split": [split.lower() for split in splits],
        }
    )
    _check(images, samples)
    return images, notes


def _check(images: pd.DataFrame, samples: SampleSet) -> None:
    for image, split in enumerate(images["split"]):
        if split not in SPLITS:
            raise InputError(
                f"split in {samples.files[image]} holds {split!r}. It must be 'calibration' or 'test' for "
                "each image. Leave out images that were used in training."
            )
    calibration, test = (set(images["patient"][images["split"] == split]) for split in SPLITS)
    if both := sorted(calibration & test):
        more = f" (as are {len(both) - 1} more)" if both[1:] else ""
        raise InputError(
            f"Patient {both[0]!r} of {samples.source} is in both splits{more}, so the test would not be of "
            "new patients. Put all of a patient's images in one split, or leave split out."
        )
    if not test:
        raise InputError(f"No image of {samples.source} has the split 'test', so there is nothing to score.")
