"""Sorting a result's rows into panels and series."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from spikecli.files.result import Result
from spikecli.plots.style import describe

Row = dict[str, Any]
_TITLE_KEYS = ("model", "prior", "signal", "channel", "latent", "sparsity", "hidden", "alpha")
_TITLE_KEYS_LAST = ("beta", "aspect", "keep", "delta", "p", "m", "init")
_UNREMARKABLE = {("latent", "gaussian"), ("channel", "gaussian"), ("init", "uninformed")}


def table(result: Result) -> list[Row]:
    """The result's rows, each with its `index`, and its prior split into activation and depth."""
    rows = result.rows()
    for index, row in enumerate(rows):
        row["index"] = index
        if prior := row.get("prior"):
            layers = prior.split("/")
            row |= {"activation": "/".join(dict.fromkeys(layers)), "depth": len(layers)}
    return rows


def holders(result: Result, name: str) -> list[Row]:
    """The rows whose points stored the array `name`."""
    if name not in result:
        return []
    known = ~np.isnan(result[name].reshape(math.prod(result.shape), -1)[:, 0])
    return [row for row in table(result) if known[row["index"]]]


def split(rows: Iterable[Row], keys: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row.get(key) for key in keys), []).append(row)
    return groups


def varying(rows: Sequence[Row], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len({row.get(key) for row in rows} - {None}) > 1]


def spread(items: Sequence[Any], count: int) -> list[Any]:
    """At most `count` of `items`, evenly chosen, with the first and the last."""
    if len(items) <= count:
        return list(items)
    return [items[round(i * (len(items) - 1) / (count - 1))] for i in range(count)]


def title(rows: Sequence[Row], extra: Sequence[str] = ()) -> str:
    """The settings that all `rows` share, and that a reader needs."""
    keys = dict.fromkeys((*_TITLE_KEYS, *_TITLE_KEYS_LAST, *extra))
    shared = {key: rows[0].get(key) for key in keys if not varying(rows, [key])}
    if shared.get("prior"):
        shared.pop("activation", None)
    parts = [
        describe(key, value)
        for key, value in shared.items()
        if value is not None and (key, value) not in _UNREMARKABLE
    ]
    half = (len(parts) + 1) // 2
    long = len(", ".join(parts).replace("$", "")) > 56
    return (
        ", ".join(parts[:half])
        + (",\n" if long else ", " * (len(parts) > 1))
        + ", ".join(parts[half:])
    )
