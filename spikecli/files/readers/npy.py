"""NumPy's .npy files. Pickles are never loaded."""

from typing import IO, Any

import numpy as np

from spikecli.errors import InputError
from spikecli.files.contents import Contents
from spikecli.files.readers import PICKLE
from spikecli.files.readers.containers import check_array_fits
from spikecli.files.readers.objects import read_object
from spikecli.files.readers.source import Source


def read(source: Source) -> Contents:
    with source.open() as stream:
        return read_object(load(stream))


def load(stream: IO[bytes]) -> Any:
    shape, dtype = header(stream)
    if dtype.hasobject:
        raise InputError(PICKLE)
    check_array_fits(shape, dtype)
    stream.seek(0)
    return np.load(stream, allow_pickle=False)


def header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    old = np.lib.format.read_magic(stream) == (1, 0)
    read_header = (
        np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    )
    shape, _, dtype = read_header(stream)
    return shape, dtype
