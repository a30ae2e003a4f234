"""The names of figures, and the mark by which spikecli knows those that it drew."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

_MARK = "spikecli figure"
_OWNER = re.compile(rf"{_MARK} \[([\w.%~-]+)]".encode())
_ENDINGS = (".h5", ".hdf5", ".hdf", ".nc", ".png", ".pdf", ".svg")


def mark(result: Path | None) -> str:
    """The text for a figure's metadata. It names the result, in letters that no format escapes."""
    return f"{_MARK} [{quote(os.fsencode(result.name))}]" if result else _MARK


def is_our_figure(path: Path) -> bool:
    return _MARK.encode() in path.read_bytes()


def figure_paths(beside: Path, formats: Sequence[str]) -> list[Path]:
    """In a name such as `run.v2`, what follows the dot is part of the name."""
    stem = beside.stem if beside.suffix.lower() in _ENDINGS else beside.name
    return [beside.with_name(f"{stem}.{ending}") for ending in formats]


def figures_of(result: Path, formats: Sequence[str]) -> list[Path]:
    """The figures of `f.hdf5`: `f.png`, or `f.hdf5.png` if that one shows another result."""
    return [
        result.with_name(result.name + path.suffix) if _shows_another(path, result) else path
        for path in figure_paths(result, formats)
    ]


def _shows_another(figure: Path, result: Path) -> bool:
    if not (os.path.isfile(figure) and is_our_figure(figure)):
        return False
    named = _OWNER.search(figure.read_bytes())
    # A figure that names no result is taken for that of the result with the usual ending.
    owner = os.fsdecode(unquote_to_bytes(named[1])) if named else f"{figure.stem}.h5"
    return owner != result.name and (figure.parent / owner).exists()
