"""The words with which a user settles how a table is laid out."""

from collections.abc import Sequence
from typing import NamedTuple

from spikecli.errors import InputError, unknown

_WORDS = {
    "header": ("header", True),
    "no-header": ("header", False),
    "labels": ("labels", True),
    "no-labels": ("labels", False),
    "decimal-comma": ("decimal_comma", True),
    "decimal-point": ("decimal_comma", False),
    "transpose": ("transpose", True),
}


class Layout(NamedTuple):
    """None leaves a question to the file itself. `role` is the setting that names the file."""

    role: str = "data"
    header: bool | None = None
    labels: bool | None = None
    decimal_comma: bool | None = None
    transpose: bool = False

    @staticmethod
    def of(role: str, words: Sequence[str]) -> "Layout":
        answers: dict[str, bool] = {}
        for word in words:
            if word not in _WORDS:
                raise InputError(unknown("layout", word, _WORDS), "layout")
            key, value = _WORDS[word]
            if answers.setdefault(key, value) != value:
                raise InputError(f"layout says both '{word}' and its opposite", "layout")
        return Layout(role, **answers)

    def flag(self, word: str) -> str:
        return f"--layout {word}" if self.role == "data" else f"--layout {self.role}:{word}"
