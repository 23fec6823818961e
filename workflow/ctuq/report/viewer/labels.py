"""Neutral labels for the viewer, which people pass around. summary.csv maps them back to the real names."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping

import pandas as pd

from ctuq.api.loaded_method import Method
from ctuq.data.inputs import Inputs
from ctuq.io.text import as_text
from ctuq.layout import SHIPPED

# The summary's columns that hold the labels.
PATIENT, SERIES, SLICE = "viewer_patient", "viewer_series", "viewer_slice"
# A reason starts with its kind, in plain words. What follows the colon may quote a name or a header.
_KIND = re.compile(r"[A-Za-z ,-]+(?=:)")


def with_labels(summary: pd.DataFrame, subject: str) -> pd.DataFrame:
    """Add the columns that say what the viewer calls each slice, its series and its `subject`."""

    def numbered(word: str, *columns: str) -> pd.Series:
        return f"{word} " + (summary.groupby(list(columns), sort=False).ngroup() + 1).astype("str")

    labels = {
        PATIENT: numbered(subject.capitalize(), "patient"),
        SERIES: numbered("Series", "patient", "series"),
    }
    return summary.assign(**labels, **{SLICE: range(1, len(summary) + 1)})


def aliases_of(method: Method, inputs: Inputs, mask_file: str, summary: pd.DataFrame) -> dict[str, str]:
    """Return a label for each name that a note can hold. `summary` is that of `with_labels`."""
    aliases = dict.fromkeys(method.unchecked_code, "a file of the sampler")
    aliases |= dict.fromkeys(map(as_text, inputs.references), "its reference")
    aliases |= dict(zip(summary["file"], summary[SERIES], strict=True))
    aliases = {posixpath.basename(file): label for file, label in aliases.items()} | aliases
    if mask_file:
        aliases[f"the mask {mask_file}"] = "the mask"
    if method.study.path.parent != SHIPPED.resolve():
        aliases[f"the study {as_text(method.study.path.name)}"] = "the study that was used"
    return aliases


def without_names(text: str, aliases: Mapping[str, str]) -> str:
    """Return `text` with each name in `aliases` replaced by its label."""
    if not (names := sorted((name for name in aliases if name and name in text), key=len, reverse=True)):
        return text
    return re.sub("|".join(map(_as_a_name, names)), lambda found: aliases[found[0]], text)


def count_kinds(reasons: Iterable[str]) -> dict[str, int]:
    """Count the skipped files by the kind of their reason, the commonest first."""
    kinds = (kind[0] if (kind := _KIND.match(reason)) else "another reason" for reason in reasons)
    return dict(Counter(kinds).most_common())


def _as_a_name(name: str) -> str:
    """Return a pattern for it. A mere number or word, such as `95`, is a name only before a colon."""
    is_plain = re.fullmatch(r"\d*\.?\d*|[A-Za-z]+", name)
    return rf"(?<![\w.]){re.escape(name)}" + (r"(?=: | and \d+ more: )" if is_plain else r"(?!\w)")
