"""Tell the folders that hold one person's scans, such as p01/, from collections of people, like train/.

Only names and counts can tell. A folder in doubt is one person's, since too few patients leave the guarantee
true and too many do not.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctuq.data.scans.volumes.files import VOLUME_SUFFIX
from ctuq.data.sinograms.formats.opening import SUFFIXES as SINOGRAM_SUFFIXES

# A subject's id, as BIDS writes it at the start of a file's or a folder's name.
BIDS_SUBJECT = re.compile(r"(?:^|/)(sub-[A-Za-z0-9]+)(?=[-_./])")
# A 4-D scan has ten phases, and often an average and a breath-hold.
MOST_VOLUMES_OF_A_PERSON = 12

# These match names as `_words` gives them.
_PERSON = re.compile(r"(^(p|pt|id)|\b(pat|patient|case|sub|subj|subject|person|participant)) \d+")
_COLLECTION = re.compile(
    r"(subset|fold|split|set|part|batch|group|cohort|class|site|center|centre|hospital|scanner)( \w+|[a-z])?"
    r"|(task|dataset) \d+\D*"
    r"|(\b(images(tr|ts)?|tr|ts|va|imgs?|volumes|scans|ct|data|raw|nifti|nii|nrrd|dicom)\b ?)+"
    r"|\D*\b((train|training|val|valid|validation|calib|calibration|test|testing)(set)?|holdout|dataset"
    r"|cases|patients|subjects|controls|internal|external|normal|abnormal|healthy|positive|negative"
    r"|benign|malignant|covid)\b\D*"
)
_VISIT = re.compile(
    r"(baseline|follow ?up|pre|post|visit|ses|session|time ?point|phase|native|arterial|venous"
    r"|inspiration|expiration|(low|full|quarter) ?dose)( \d+)?"
)
# What is counted within one person, and dates.
_NOT_PEOPLE = re.compile(r"\b(scan|series|se|recon|phase|t|day|week|month|visit|ses|(19|20)\d\d(\d{4})?)\b")
_SERIAL_NUMBER = re.compile(r"\b\d{3,6}\b")


class ScanFile(NamedTuple):
    """A file. `patient` is empty unless it states one. `volume` marks a whole scan known only by its name."""

    path: str
    patient: str
    volume: bool


def without_suffix(path: str) -> str:
    """Return `path` without the suffix of a volume or of a file of sinograms."""
    if path.lower().endswith(SINOGRAM_SUFFIXES):
        return path.rpartition(".")[0]
    return VOLUME_SUFFIX.sub("", path)


def person_folders(files: Sequence[ScanFile], whole_scans: bool = True) -> dict[str, str]:
    """Return a key for each path, equal for the files of one person. Slices in a collection get none.

    Without `whole_scans` a volume may hold one slice, so their count and serial numbers say nothing.
    """
    holding_all = _places(posixpath.commonpath([posixpath.dirname(file.path) for file in files]))
    places = {place for file in files if file.volume for place in _places(file.path)}
    uses = Counter((place.count("/"), _numbered(_words(posixpath.basename(place)))[1]) for place in places)
    recurring = defaultdict(set)
    for (level, number), count in uses.items():
        if count > 1:
            recurring[level].add(number)

    def search(collection: Sequence[ScanFile], depth: int, key: str) -> Iterator[tuple[str, str]]:
        entries = _entries(collection, depth)
        series = Counter(
            _without_numbers(name) for name, own in entries.items() if own[0].path.count("/") > depth
        )
        for name, own in entries.items():
            # Folders such as A-001/ and A-002/ are people, however many scans each holds.
            numbered = series[_without_numbers(name)] > 1 and not _NOT_PEOPLE.search(_words(name))
            if own[0].path.count("/") == depth:
                if own[0].volume:
                    yield own[0].path, f"{key}/{without_suffix(name)}"
            elif own[0].volume and _VISIT.fullmatch(_words(name)):  # baseline/a.nii is followup/a.nii
                yield from search(own, depth + 1, key)
            elif _is_collection(
                name,
                _entries(own, depth + 1),
                depth < len(holding_all),
                recurring[depth + 1],
                whole_scans and not numbered,
            ):
                yield from search(own, depth + 1, f"{key}/{name}")
            else:
                yield from ((file.path, f"{key}/{name}") for file in own)

    return dict(search(files, 0, ""))


def _is_collection(
    name: str, entries: dict[str, list[ScanFile]], holds_all: bool, recurring: set[str], by_count: bool
) -> bool:
    """Tell whether the folder `name` holds several people. The strongest evidence comes first.

    `recurring` are the serial numbers that several entries at this depth have, in any folder. Only with
    `by_count` do those and the number of its volumes count.
    """
    if len({file.patient for own in entries.values() for file in own} - {""}) > 1:
        return True
    visits = all(len(own) == 1 and _VISIT.fullmatch(_words(entry)) for entry, own in entries.items())
    if visits or _PERSON.search(_words(name)):
        return False
    if holds_all or _COLLECTION.fullmatch(_words(name)):
        return True
    # Slices are numbered whoever they are of, so only the names of folders and volumes count.
    volumes = [_words(entry) for entry, own in entries.items() if own[0].volume]
    folders = [_words(entry) for entry, own in entries.items() if posixpath.basename(own[0].path) != entry]
    people = {person[0] for entry in (*volumes, *folders) if (person := _PERSON.search(entry))}
    if len(people) > 1:
        return True
    return by_count and (len(volumes) > MOST_VOLUMES_OF_A_PERSON or _are_serial(volumes, recurring))


def _are_serial(names: Sequence[str], recurring: set[str]) -> bool:
    """Tell whether `names` number people, as lung_003 and lung_017 do. The numbers of visits recur."""
    if len(set(names)) < 2 or any(map(_NOT_PEOPLE.search, names)):
        return False
    patterns, numbers = zip(*map(_numbered, names), strict=True)
    return len(set(patterns)) == 1 and recurring.isdisjoint(numbers)


def _numbered(name: str) -> tuple[str, str]:
    """Return `name` without its first serial number, and that number."""
    number = _SERIAL_NUMBER.search(name)
    return _SERIAL_NUMBER.sub("#", name, count=1), number[0] if number else ""


def _without_numbers(name: str) -> str:
    return re.sub(r"\d+", "#", _words(name))


def _entries(files: Sequence[ScanFile], depth: int) -> dict[str, list[ScanFile]]:
    """Group the `files` of a folder that lies `depth` below the top, by the folder's entries."""
    entries = defaultdict(list)
    for file in files:
        entries[file.path.split("/")[depth]].append(file)
    return entries


def _places(path: str) -> list[str]:
    """Return `path` and the folders above it."""
    parts = path.split("/") if path else []
    return ["/".join(parts[: depth + 1]) for depth in range(len(parts))]


def _words(name: str) -> str:
    """Return a name's words and numbers in lower case: imagesTr is "images tr", and P01.nii "p 01"."""
    stem = re.sub(r"\.zip$", "", without_suffix(name), flags=re.IGNORECASE)
    return " ".join(re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", stem))).lower()
