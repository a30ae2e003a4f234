"""What a user says about how a file is to be read."""

from collections.abc import Sequence
from typing import NamedTuple

from spikecli.errors import InputError, unknown

NO_CODES = "none"
"""The word of `missing` which says that no other number is a code for a gap."""
MEASURED_ROLES = ("data", "replicate")
"""The settings to whose files `missing` and `drop` apply."""
_WORDS = {
    "header": ("header", True),
    "no-header": ("header", False),
    "labels": ("labels", True),
    "no-labels": ("labels", False),
    "decimal-comma": ("decimal_comma", True),
    "decimal-point": ("decimal_comma", False),
    "transpose": ("transpose", True),
    "pixels": ("pixels", True),
}


class Layout(NamedTuple):
    """The settings `layout`, `missing` and `drop`, for the file that the setting `role` names.

    None leaves a question to the file itself.
    """

    role: str = "data"
    missing: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    header: bool | None = None
    labels: bool | None = None
    decimal_comma: bool | None = None
    transpose: bool = False
    pixels: bool = False

    @staticmethod
    def of(
        role: str, words: Sequence[str], missing: Sequence[str] = (), drop: Sequence[str] = ()
    ) -> "Layout":
        answers: dict[str, bool] = {}
        for word in words:
            if word not in _WORDS:
                raise InputError(unknown("layout", word, _WORDS), "layout")
            key, value = _WORDS[word]
            if answers.setdefault(key, value) != value:
                raise InputError(f"layout says both '{word}' and its opposite", "layout")
        return Layout(role, tuple(missing), tuple(drop), **answers)

    @property
    def missing_numbers(self) -> list[float]:
        return sorted({float(marker) for marker in self.missing if _is_float(marker)})

    @property
    def missing_words(self) -> frozenset[str]:
        return frozenset(marker for marker in self.missing if not _is_float(marker)) - {NO_CODES}

    def flag(self, word: str) -> str:
        return f"--layout {word}" if self.role == "data" else f"--layout {self.role}:{word}"


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
