"""The errors that users are meant to see, and help with wording them."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. `key` names the setting at fault, so that it can be located."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


class RunError(RuntimeError):
    """A run that cannot go on, through no fault of its input. Its finished points are kept."""


class MissingValueError(KeyError):
    """A value that a result lacks. The message gives the reason, if its points failed."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote it


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """A message for a name that does not exist, with the nearest one that does."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"
    return f"unknown {kind} '{name[:60]}'; {hint}"
