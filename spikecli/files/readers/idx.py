"""IDX, the format of MNIST and its relatives."""

import math
import struct

import numpy as np

from spikecli.files.contents import Contents
from spikecli.files.readers.containers import check_array_fits
from spikecli.files.readers.source import Source

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read(source: Source) -> Contents:
    with source.open() as stream:
        _, _, code, count = stream.read(4)
        shape, dtype = struct.unpack(f">{count}I", stream.read(4 * count)), np.dtype(_TYPES[code])
        check_array_fits(shape, dtype)
        if len(content := stream.read(size := dtype.itemsize * math.prod(shape))) < size:
            raise EOFError(f"{len(content)} of {size} bytes")
    return Contents(np.frombuffer(content, dtype).reshape(shape))
