"""Neutral labels for the viewer, which people pass around. summary.csv maps them back to the real names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

import pandas as pd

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
