"""Tables on disk: CSV at full precision for programs, Markdown and LaTeX rounded for people."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctuq.io.storage import atomic, write_text
from ctuq.io.text import guard_formula, remove_guard
from ctuq.io.vocabulary import AS_IN_CODE, Vocabulary, name_in_code, stored_names

# In the column `member`: all of a sampler's members together.
ENSEMBLE = "ensemble"
MISSING = "–"

# Names that may look like numbers, as a seed does, or be empty.
_NAMES = (
    "method",
    "member",
    "patient",
    "disc",
    "file",
    "seed",
    "first",
    "first_member",
    "second",
    "second_member",
    "published",
    "measured",
)
# Decimal places, by the end of a column's name.
_PLACES = {
    ("_hu", "_hu_low", "_hu_high", "_hu_width", "diameter_mm", "seconds"): 1,
    ("residual", "ratio", "ratio_ideal"): 2,
    ("auroc", "flagged", "_clean"): 3,
}
# A LaTeX column with a longer cell than this wraps its text.
_LONGEST_LINE = 40
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the \\ that ends a row, a bare [ or * would be read as its argument.
    "[": "{[}",
    "*": "{*}",
    MISSING: "--",
    "−": "$-$",
    "×": r"$\times$",
    "⁻": r"$^{-}$",
    "³": r"$^{3}$",
    "≈": r"$\approx$",
    "ε": r"$\varepsilon$",
    "δ": r"$\delta$",
    "λ": r"$\lambda$",
}


def write_table(frame: pd.DataFrame, stem: Path, vocabulary: Vocabulary = AS_IN_CODE) -> None:
    """Write `stem` with the suffixes .csv, .md and .tex."""
    write_csv(frame, stem.with_name(f"{stem.name}.csv"), vocabulary)
    shown = _for_people(frame, vocabulary)
    write_text(stem.with_name(f"{stem.name}.md"), as_markdown(shown))
    write_text(stem.with_name(f"{stem.name}.tex"), as_latex(shown))


def whole_methods(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows for each method as a whole: its one answer or its ensemble, and no single member."""
    return table[table["member"].isin(["", ENSEMBLE])]


def as_stored(frame: pd.DataFrame, vocabulary: Vocabulary) -> pd.DataFrame:
    """A table of the code, with the names that a user of this domain sees in files and in Python."""
    return _reworded(_renamed(frame, vocabulary.column), ["status"], vocabulary)


def as_in_code(frame: pd.DataFrame) -> pd.DataFrame:
    """A stored table of any domain, with the names that the code uses."""
    return _renamed(frame, name_in_code)


def _renamed(frame: pd.DataFrame, rename: Callable[[str], str]) -> pd.DataFrame:
    """The cells of the column `metric` are names of columns too."""
    if "metric" in _text_columns(frame):
        frame = frame.assign(metric=frame["metric"].map(rename, na_action="ignore").astype("str"))
    return frame.rename(columns=lambda name: rename(name) if isinstance(name, str) else name)


def _reworded(frame: pd.DataFrame, columns: list[str], vocabulary: Vocabulary) -> pd.DataFrame:
    texts = [name for name in columns if vocabulary.words and name in _text_columns(frame)]
    return frame.assign(**{name: frame[name].map(vocabulary.prose, na_action="ignore") for name in texts})


def _for_people(frame: pd.DataFrame, vocabulary: Vocabulary) -> pd.DataFrame:
    kept = frame[[name for name in frame if str(name).partition("_")[0] not in vocabulary.lacking]]
    return _renamed(_reworded(kept, ["status", "region", "procedure"], vocabulary), vocabulary.heading)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """Guarded against formulas, which `read_table` undoes. File names that are not UTF-8 keep their bytes."""
    guarded = frame.assign(**{name: frame[name].map(guard_formula) for name in _text_columns(frame)})
    return guarded.to_csv(index=False, lineterminator="\n").encode("utf-8", "surrogateescape")


def write_csv(frame: pd.DataFrame, path: Path, vocabulary: Vocabulary = AS_IN_CODE) -> None:
    with atomic(path) as partial:
        partial.write_bytes(csv_bytes(as_stored(frame, vocabulary)))


def read_table(path: Path, types: Mapping[str, str] | None = None) -> pd.DataFrame:
    """The table that `write_csv` was given. Missing text comes back as "", and a missing number as NaN."""
    return as_in_code(read_stored(path, types))


def read_stored(path: Path, types: Mapping[str, str] | None = None) -> pd.DataFrame:
    """As `read_table`, but with the names that the file has."""
    wanted = types or dict.fromkeys(_NAMES, "str")
    dtype = {stored: kind for name, kind in wanted.items() for stored in stored_names(name)}
    frame = pd.read_csv(
        path, dtype=dtype, keep_default_na=False, na_values=[""], encoding_errors="surrogateescape"
    )
    texts = [name for name in frame if frame[name].dtype == "str"]
    return frame.assign(**{name: frame[name].fillna("").map(remove_guard).astype("str") for name in texts})


def stack(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables of several methods as one, with `method` as its first column."""
    named = [
        pd.concat([pd.Series(method, frame.index, "str", name="method"), frame], axis=1)
        for method, frame in frames.items()
    ]
    # An empty table has no types, and would turn the others' numbers into objects.
    filled = [frame for frame in named if len(frame)] or named[:1]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=["method"])


def by_method(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """Paths such as models/<method>/…, grouped by their second part and kept in order."""
    groups: dict[str, list[Path]] = {}
    for path in paths:
        groups.setdefault(path.parts[1], []).append(path)
    return groups


def select(frame: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """The rows in which each named column has the given value. A table without that column has none."""
    keep = np.ones(len(frame), bool)
    for name, value in values.items():
        keep &= (frame[name] == value).to_numpy(bool, na_value=False) if name in frame else False
    return frame[keep]


def rounded(value: Any, column: str = "") -> str:
    """A cell for reading: with the _PLACES of its column, or else with at least three figures.

    `column` is the name as stored, since one decimal suits HU and no other unit.
    """
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return MISSING
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer) or math.isinf(value):
        return str(value)
    for endings, places in _PLACES.items():
        if column.endswith(endings):
            return f"{value:z.{places}f}"
    if (size := abs(value)) >= 100:
        return f"{value:.1f}"
    if size >= 1:
        return f"{value:.2f}" if size >= 10 else f"{value:.3f}"
    if size >= 0.01 or size == 0:
        return f"{value:z.4f}"
    return f"{value:.{2 - math.floor(math.log10(size))}f}" if size >= 1e-5 else f"{value:.2e}"


def escape_markdown(text: str) -> str:
    # An underscore between letters starts no emphasis, and column names read better without a backslash.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def escape_latex(text: str) -> str:
    # A hyphen that opens a number is a minus sign.
    return re.sub(r"(?<![^\s(])-(?=\d)", "−", text).translate(str.maketrans(_LATEX))


def as_markdown(frame: pd.DataFrame) -> str:
    head, *body = ([escape_markdown(cell) for cell in row] for row in _cells(frame))
    rule = ["---" if name in _text_columns(frame) else "---:" for name in frame]
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, rule, *body])


def as_latex(frame: pd.DataFrame) -> str:
    """A tabular that needs the package booktabs."""
    cells, texts = _cells(frame), _text_columns(frame)
    head, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in cells)
    columns = "".join(
        "r" if name not in texts else "p{4cm}" if max(map(len, (name, *own))) > _LONGEST_LINE else "l"
        for name, *own in zip(*cells, strict=True)
    )
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _cells(frame: pd.DataFrame) -> list[list[str]]:
    """The header and the rows, each cell on one line."""
    names = [str(name) for name in frame]
    rows = [map(rounded, row, names) for row in frame.itertuples(index=False)]
    return [[" ".join(cell.split()) for cell in row] for row in [names, *rows]]


def _text_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]
