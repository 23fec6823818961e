"""From the one set of names that the code uses, which are a chest study's, to those of another domain.

Columns that hold values in the domain's unit end in `_hu` in code, and are renamed as they are written and
read. Training imports this module, so it uses no other library.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Final, Literal

from ctuq.errors import InputError

_IN_CODE: Final = "_hu"
_PER_MM: Final = "_per_mm"
PER_PIXEL: Final = "_per_pixel"
# The unit ends a name, but for the ends of its interval.
_AT_END = r"(?=(?:_low|_high)?$)"
# A whole word of prose, and so no part of a setting's name, a path or an HTML tag.
_WORD = re.compile(r"(?<![^\s>(“])([A-Za-z][a-z]+?)(s?)(?![\w/=-]|\.\w)")


@dataclass(frozen=True)
class Vocabulary:
    """The default changes nothing.

    Attributes:
        ending: Of the columns that hold values in the domain's unit.
        words: For a noun of the code, such as `patient`, the domain's own. Both in the singular.
        lacking: Nouns for what the domain does not have. Tables for people leave out the columns about them.
    """

    ending: Literal["_hu", "_per_mm", "_per_pixel", ""] = "_hu"
    words: Mapping[str, str] = field(default_factory=dict)
    lacking: tuple[str, ...] = ()

    def column(self, name: str) -> str:
        """What the code's column `name` is called in a file."""
        return re.sub(_IN_CODE + _AT_END, self.ending, name)

    def heading(self, name: str) -> str:
        """What it is called in a table for people, which need not keep released names."""
        return "_".join(map(self.prose, self.column(name).split("_")))

    def is_foreign(self, name: str) -> bool:
        """Whether the name of a setting, such as `shift.lesion.contrast_hu`, has a word of another domain."""
        nouns = {word.removesuffix("s") for word in re.split(r"[._]", name)}
        return self.column(name) != name or not nouns.isdisjoint([*self.words, *self.lacking])

    def prose(self, text: str) -> str:
        """`text` with the domain's nouns, in the same number and letter case."""

        def own(found: re.Match[str]) -> str:
            noun, plural = found.groups()
            if not (word := self.words.get(noun.lower())):
                return found[0]
            return (word.capitalize() if noun.istitle() else word) + plural

        return _WORD.sub(own, text) if self.words else text

    @contextmanager
    def in_errors(self) -> Iterator[None]:
        """Reword the message of an InputError that is raised within."""
        try:
            yield
        except InputError as error:
            error.args = (self.prose(str(error)),)
            raise


AS_IN_CODE = Vocabulary()


def stored_names(name: str) -> set[str]:
    """What the code's column `name` is called in the files of any domain."""
    return {name, Vocabulary(_PER_MM).column(name)}


def name_in_code(column: str) -> str:
    """The inverse of `Vocabulary.column`, for every domain."""
    return re.sub(f"({_PER_MM}|{PER_PIXEL}){_AT_END}", _IN_CODE, column)
