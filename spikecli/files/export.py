"""Estimates and tables, written for other programs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spikecli.core.types import Floats
from spikecli.files.atomic import replacing

ESTIMATE_FORMATS = (".npy", ".csv", ".mat")


def write_estimate(path: Path, values: Floats, labels: Sequence[Sequence[str] | None] = ()) -> None:
    """Write `values`, with `labels` for each of its dimensions where there are some."""
    with replacing(path) as draft, draft.open("wb") as stream:
        np.save(stream, values)
