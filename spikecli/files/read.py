"""Reading a matrix from a file or a Python array."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spikecli.errors import InputError
from spikecli.files.atomic import file_digest
from spikecli.files.matrix import Matrix


def read_matrix(reference: str, role: str = "data", layout: Sequence[str] = ()) -> Matrix:
    """Read `FILE`, `FILE:name` or a named data set, for the setting `role`."""
    path = Path(reference)
    if not path.is_file():
        raise InputError(f"{reference}: no such file")
    values = np.atleast_2d(np.load(path)).astype(float, copy=False)
    return Matrix(values, reference, file_digest(path), path)


def from_array(array: Any, name: str) -> Matrix:
    """Take an array that was passed from Python."""
    values = np.ascontiguousarray(np.atleast_2d(array), dtype=float)
    return Matrix(values, name, hashlib.sha256(values.data).hexdigest())
