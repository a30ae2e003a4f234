"""Refusing a job that is too large, with a word on what would fit."""

import bisect
import math
from collections.abc import Mapping
from typing import Any

from spikecli.errors import InputError
from spikecli.files.machine import gigabytes
from spikecli.methods.base import Inputs, Method
from spikecli.spec.schema import Options
from spikecli.spec.sweeps import MAX_POINTS


def count_points(methods: int, values: Mapping[str, list[Any]]) -> int:
    """The size of the grid, unless that is too large."""
    sizes = {"methods": methods, **{key: len(axis) for key, axis in values.items()}}
    sizes["trials"] = max(values.get("trials", [1])[0], 1)
    if (count := math.prod(sizes.values())) > MAX_POINTS:
        parts = " x ".join(f"{size:,} {key}" for key, size in sizes.items() if size > 1)
        raise InputError(
            f"the grid has {count:,} points ({parts}), and at most {MAX_POINTS:,} fit in one run"
        )
    return count


def check_memory(work: Method[Any], options: Options, inputs: Inputs, memory: float) -> None:
    needed = work.cost(options, inputs).memory
    if needed <= memory:
        return
    message = (
        f"one point needs about {gigabytes(needed)} of memory, and {gigabytes(memory)} is free"
    )
    key = options.size_key
    if key and key not in options.unused():

        def needs(size: int) -> float:
            return work.cost(options.model_copy(update={key: size}), inputs).memory

        largest = bisect.bisect(range(getattr(options, key)), memory, lo=2, key=needs) - 1
        if largest >= 2:
            step = 10 ** max(len(str(largest)) - 2, 0)
            raise InputError(
                f"{message} to use; {key} up to {largest // step * step:,} would fit", key
            )
    raise InputError(f"{message} to use; a smaller matrix, or more memory, would fit")


def check_storage(stored: float, memory: float) -> None:
    # The points and the assembled result are in memory together.
    if 2 * stored > memory:
        raise InputError(
            f"the result would hold {gigabytes(stored)} of arrays, and {gigabytes(memory / 2)} "
            "would fit; use fewer points or trials"
        )
