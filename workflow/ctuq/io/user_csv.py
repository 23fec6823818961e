"""Read CSV files as people and spreadsheets write them. The Snakefile imports this, so it avoids pandas."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from ctuq.errors import InputError


def read_rows(
    path: Path, title: str, columns: Sequence[str], aliases: Mapping[str, str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the cells, by column, of each row under a header that has all `columns`.

    The delimiter is whichever gives such a header. Its names may differ in case, spaces, _ and -, or be
    `aliases`. Titles above it, empty rows and comments are passed over. Errors call the file `title`.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = [_filled_rows(text, delimiter) for delimiter in ",;\t|"]
    except OSError as error:
        raise InputError(f"{title} {path} cannot be read: {error.strerror}. Check the path.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{title} {path} is not UTF-8 CSV. Save it as CSV UTF-8.") from error
    header: list[str] = []
    for rows in tables:
        for line, cells in rows:
            names = [re.sub(r"[\s_-]", "", cell.lower()) for cell in cells]
            names = [aliases.get(name, name) for name in names]
            if set(columns) <= set(names):  # tables that were joined repeat the header
                if twice := [column for column in columns if names.count(column) > 1]:
                    raise InputError(f"{title} {path} has two columns for the {twice[0]}. Remove one.")
                header = names
            elif header:
                yield line, dict(zip_longest(header, cells, fillvalue=""))
        if header:
            return
    raise InputError(f"{title} {path} has no header. It needs the header {','.join(columns)}.")


def _filled_rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in rows if any(cells) and not re.match(r"#(\s|$)", cells[0])]
