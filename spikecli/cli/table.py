"""A result as a table for people, or as JSON for programs, on standard output."""

import json
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from spikecli.cli.terminal import say
from spikecli.cli.verdict import print_verdicts
from spikecli.files.result import Result, finite

_MOST_ROWS = 60
_MOST_REMARKS = 12
_MOST_VERDICTS = 6
_DETAILS = (
    "theory_mse_",
    "theory_ei",
    "theory_ex",
    "excess",
    "hciz",
    "rank_one",
    "spherical",
    "image",
)
_REMARKS = ("note", "reason")


def print_json(result: Result) -> None:
    lines = (json.dumps({k: finite(v) for k, v in row.items()}) for row in result.rows())
    print("[\n" + ",\n".join(lines) + "\n]")


def print_result(result: Result, as_json: bool = False) -> None:
    """The result on standard output, and any remarks that it does not hold on standard error."""
    on_data = "delta_from" in result and math.prod(result.shape) <= _MOST_VERDICTS
    if as_json:
        print_json(result)
    elif on_data:
        print_verdicts(result)
    else:
        print_table(result)
    print_remarks(result, ("reason",) if on_data and not as_json else _REMARKS)


def print_table(result: Result) -> None:
    """One line per point, with trials averaged. What all lines share stands below them."""
    rows, trials = result.rows(), len(result.axes.get("trial", [0]))
    axes = [name for name in result.axes if name != "trial"]
    values = [name for name in result.columns() if name not in (*_REMARKS, "point_key")]
    if result.spec.get("init") == "informed":
        values.insert(0, "init")
    values = [name for name in values if any(row[name] is not None for row in rows)]
    if axes:  # a line has no room for these; --json has them
        values = [name for name in values if not name.startswith(_DETAILS)]
    starts: Sequence[int] = range(0, len(rows), trials)
    hidden = max(len(starts) - _MOST_ROWS, 0)
    if hidden:
        starts = [starts[i * (len(starts) - 1) // (_MOST_ROWS - 1)] for i in range(_MOST_ROWS)]
    shared = [name for name in values if all(row[name] == rows[0][name] for row in rows)]
    names = axes + [name for name in values if name not in shared]

    def cell(name: str, start: int) -> Text:
        return Text(_summary([row[name] for row in rows[start : start + trials]]))

    console = Console(width=1000, highlight=False)  # a narrow terminal must not cut digits
    if axes:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        for name in names:
            table.add_column(name, justify="right")
        for start in starts:
            table.add_row(*(cell(name, start) for name in names))
        console.print(table)
        if shared:
            console.print(Text(", ".join(f"{name} = {cell(name, 0)}" for name in shared)))
    else:
        table = Table(box=None, show_header=False, pad_edge=False)
        for name in values:
            table.add_row(name, cell(name, 0))
        console.print(table)
    if trials > 1:
        say(f"Means over {trials} trials, ± their standard errors.")
    if hidden:
        say(f"{_MOST_ROWS} of {_MOST_ROWS + hidden:,} rows shown; --json prints them all.")


def print_remarks(result: Result, names: Sequence[str]) -> None:
    """Each distinct note and reason once."""
    for name in (name for name in names if name in result):
        lines: dict[str, list[tuple[int, ...]]] = {}
        for index, text in np.ndenumerate(result[name]):
            for line in text.splitlines():
                lines.setdefault(line, []).append(index)
        for line, places in list(lines.items())[:_MOST_REMARKS]:
            first = ", ".join(
                f"{k} = {result[k][i]}" for k, i in zip(result.axes, places[0], strict=True)
            )
            others = f" and {len(places) - 1} more" * (len(places) > 1)
            say(line if len(places) == result[name].size else f"{line} (at {first}{others})")
        if len(lines) > _MOST_REMARKS:
            say(f"{len(lines) - _MOST_REMARKS} more stand under '{name}' in the result.")


def _summary(values: Sequence[Any]) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "-"
    if len(set(known)) == 1:
        return f"{known[0]:.6g}" if isinstance(known[0], float) else str(known[0])
    if isinstance(known[0], str | bool):
        return ", ".join(f"{count} {value}" for value, count in Counter(known).most_common())
    if not all(map(math.isfinite, known)):
        return f"{sum(known):g}"
    error = statistics.stdev(known) / math.sqrt(len(known))
    return f"{statistics.fmean(known):.4g} ± {error:.2g}"
