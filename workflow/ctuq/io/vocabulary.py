"""The names of a table's columns in each domain's files. Training imports this, so it needs no pandas.

In code, a column of values in the domain's unit ends in `_hu`, whatever that unit is. `Vocabulary.column`
puts the unit's own suffix there when a table is written, and `name_in_code` undoes that when it is read.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

PER_PIXEL = "_per_pixel"
# The unit ends a name, except in the columns of a 95% interval.
_AT_END = r"(?=(?:_low|_high)?$)"


@dataclass(frozen=True)
class Vocabulary:
    """How one domain's tables differ from a chest study's.

    Attributes:
        ending: The suffix of the columns that hold values in the domain's unit.
        labels: What people see in place of the name of a column, a region or a procedure. CSV keeps the name.
        hidden: The prefixes of the columns that Markdown and LaTeX leave out.
    """

    ending: str = "_hu"
    labels: Mapping[str, str] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()

    def column(self, name: str) -> str:
        """Return the name that the code's column `name` has in a file."""
        return re.sub(f"_hu{_AT_END}", self.ending, name)

    def label(self, name: str) -> str:
        return self.labels.get(name, name)


AS_IN_CODE = Vocabulary()


def name_in_code(column: str) -> str:
    """Undo `Vocabulary.column`, for any domain that has a unit."""
    return re.sub(f"(_per_mm|{PER_PIXEL}){_AT_END}", "_hu", column)
