"""A result on the user's matrix, for people: the verdict, and a line for each component."""

import math

from rich import box
from rich.console import Console
from rich.table import Table

from spikecli.files.result import Array, Result, Values

_MOST_COMPONENTS = 20
_LEAST_P_VALUE = 1e-3


def print_verdicts(result: Result) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for row, values in zip(result.rows(), result.points(), strict=True):
        if result.axes:
            console.print("\n" + ", ".join(f"{key} = {row[key]}" for key in result.axes))
        # Piped output keeps a sentence to a line, so that it can be searched.
        console.print(row.get("note") or row["status"], soft_wrap=not console.is_terminal)
        if row["status"] == "iteration_limit":
            console.print(f"It stopped after {row['iterations']} steps, before it had converged.")
        if "p_values" in values and row["method"] != "rie":
            console.print()
            Console(width=200, highlight=False).print(_components(values))


def _components(values: Values) -> Table:
    names = ("p_values", "strengths", "reliability", "variance_explained")
    columns = [array.data for name in names if isinstance(array := values[name], Array)]
    found, clear = values["spikes_found"], values["spikes_clear"]
    keep = values.get("spikes_parallel", 0)
    assert isinstance(found, int) and isinstance(clear, int) and isinstance(keep, int)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("component", "p-value", "strength", "reliability", "variance"):
        table.add_column(heading, justify="right")
    table.add_column("finding")
    lines = list(zip(*columns, strict=True))
    for index, (p_value, strength, reliability, share) in enumerate(lines[:_MOST_COMPONENTS]):
        detected = index < found
        finding = "clear of the bulk" if index < clear else "above noise"
        table.add_row(
            f"PC{index + 1}",
            f"< {_LEAST_P_VALUE:g}" if p_value < _LEAST_P_VALUE else f"{p_value:.2g}",
            f"{strength:.3g}" if detected else "-",
            f"{reliability:.2f}" if detected and not math.isnan(reliability) else "-",
            f"{share:.1%}",
            "keep, " * (index < keep) + (finding if detected else "not detected"),
        )
    if (more := len(lines) - _MOST_COMPONENTS) > 0:
        table.caption = f"{more} more are in the result."
    return table
