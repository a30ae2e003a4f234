"""The tricritical points of a phase diagram, found between the cells where a hard phase ends."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from spikecli.core.theory.thresholds import Thresholds
from spikecli.core.theory.tricritical import Tricritical, tricritical
from spikecli.files.result import Values
from spikecli.methods.base import Inputs, Point
from spikecli.methods.rank_one.limits import theory_of
from spikecli.spec.model import ModelOptions

_PREFIX = "tricritical_"


def with_tricritical_points(
    points: Sequence[Point[Any]],
    values: Sequence[Values],
    axes: Mapping[str, Sequence[Any]],
    inputs: Inputs,
) -> list[Values]:
    """`values`, each with the nearest tricritical point along the longest continuous axis."""
    values = [{k: v for k, v in one.items() if not k.startswith(_PREFIX)} for one in values]
    known = [key for key in axes if key != "delta" and key in vars(points[0].options)]
    continuous = [key for key in known if isinstance(axes[key][0], float)]
    if not continuous:
        return values
    across = max(continuous, key=lambda key: len(axes[key]))
    others = [key for key in known if key != across]
    diagrams: dict[tuple[Any, ...], list[int]] = {}
    for index, point in enumerate(points):
        diagrams.setdefault(tuple(getattr(point.options, k) for k in others), []).append(index)
    for cells in diagrams.values():
        settings = [getattr(points[index].options, across) for index in cells]
        columns = {
            setting: values[index]
            for setting, index in zip(settings, cells, strict=True)
            if "delta_it" in values[index]
        }
        if found := _locate(points[cells[0]].options, across, columns, inputs):
            for setting, index in zip(settings, cells, strict=True):
                _, nearest = min((abs(one.setting - setting), one) for one in found)
                values[index] |= {
                    f"{_PREFIX}{across}": nearest.setting,
                    f"{_PREFIX}delta": nearest.delta,
                }
    return values


def _locate(
    options: ModelOptions, across: str, columns: Mapping[float, Values], inputs: Inputs
) -> list[Tricritical]:
    """A search between each two neighbouring columns whose numbers of hard intervals differ."""

    def lines(setting: float) -> Thresholds:
        changed = options.model_copy(update={across: setting})
        return theory_of([changed], inputs).lines()[0]

    found = []
    for a, b in pairwise(sorted(columns)):
        if _hard_intervals(columns[a]) != _hard_intervals(columns[b]):
            with suppress(ArithmeticError):
                found.append(tricritical(lines, a, b))
    return [point for point in found if point]


def _hard_intervals(values: Values) -> int:
    return sum(
        name.startswith("delta_it") and isinstance(line, float) and line > 0
        for name, line in values.items()
    )
