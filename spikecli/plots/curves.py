"""One value against one setting: theory as lines, simulation as points with error bars."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from spikecli.errors import InputError, unknown
from spikecli.files.result import Result
from spikecli.plots.rows import Row, split, spread, table, title, varying
from spikecli.plots.style import (
    BLACK,
    GREY,
    LINES,
    MARKERS,
    ORANGE,
    PALETTE,
    Block,
    axis_label,
    describe,
    look,
)
from spikecli.runner.grid import is_wide
from spikecli.spec.run import Figure as Wishes

_MOST_PANELS, _MOST_SERIES = 9, 8
_ALGORITHMS = ("method", "estimator")
_PANEL_KEYS = ("prior", "model", "signal", "channel")
_NOT_SETTINGS = ("trials", "figure")
_SAMPLING = ("p", "m", "seed", "sampler", "max_iter", "tol", "damping")


class _Plan(NamedTuple):
    x: str
    y: str
    series: list[str]
    panels: list[str]
    wishes: Wishes


def blocks(results: Sequence[Result], wishes: Wishes) -> list[Block]:
    rows = [row for result in results for row in table(result)]
    y = wishes.y or next(
        (name for name in ("mse", "theory_mse", "mmse_v", "estimated_mse") if _has(rows, name)),
        None,
    )
    if y is None:
        return []
    if y not in rows[0] and not _has(rows, y):
        raise InputError(unknown("value to draw", y, rows[0]), "figure")
    settings = dict.fromkeys(k for r in results for k in r.spec if k not in _NOT_SETTINGS)
    swept = varying(rows, [*settings, *(key for key in _ALGORITHMS if key not in settings)])
    if not swept and any(len(v.dims) > len(r.axes) for r in results for v in r.variables.values()):
        return []  # a single point is better shown by the arrays that it stored
    plan = _plan(rows, swept, y, wishes)
    smooth = [row for result in results if result.theory for row in table(result.theory)]
    return [
        Block(partial(_panel, plan, members, smooth if plan.x == "delta" else []))
        for members in spread(list(split(rows, plan.panels).values()), _MOST_PANELS)
    ]


def _has(rows: Sequence[Row], name: str) -> bool:
    return any(row.get(name) is not None for row in rows)


def _plan(rows: Sequence[Row], swept: list[str], y: str, wishes: Wishes) -> _Plan:
    for name in filter(None, (wishes.x, wishes.panels)):
        if not _has(rows, name):
            raise InputError(unknown("setting to draw by", name, swept or rows[0]), "figure")
    numeric = [key for key in swept if not any(isinstance(row.get(key), str) for row in rows)]
    counts = {key: len(split(rows, [key])) + 0.5 * (key == "delta") for key in numeric}
    x = wishes.x or max(counts, key=counts.__getitem__, default="delta")
    rest = [key for key in swept if key != x]
    if wishes.panels == "activation":
        rest = ["depth" if key == "prior" else key for key in rest]
    if wishes.panels:
        panels = [wishes.panels]
    elif set(rest) & set(_ALGORITHMS):
        panels = [key for key in rest if key not in (*_ALGORITHMS, "init", *_SAMPLING)]
    else:
        panels = [key for key in rest if key in _PANEL_KEYS] if len(rest) > 1 else []
    return _Plan(x, y, [key for key in rest if key not in panels], panels, wishes)


def _panel(plan: _Plan, rows: list[Row], smooth: list[Row], part: SubFigure) -> None:
    axes = part.subplots()
    series = spread(list(split(rows, plan.series).values()), _MOST_SERIES)
    algorithm = "estimator" if _has(rows, "estimator") else "method"
    named = len(split(rows, [algorithm])) > 1 or len(series) == 1
    for number, members in enumerate(series):
        own = look(members[0].get(algorithm) or members[0]["method"])
        color = own.color if named and own.color != GREY else PALETTE[number % len(PALETTE)]
        marker = own.marker if len(plan.series) < 2 and named else MARKERS[number % len(MARKERS)]
        keys = [key for key in varying(rows, plan.series) if members[0].get(key) is not None]
        label = ", ".join(describe(key, members[0][key]) for key in keys)
        if not label and _has(members, "theory_mse") | _has(members, "mse"):
            label = own.label
        fine = _matching(smooth, members[0], [*plan.series, *plan.panels, *_ALGORITHMS])
        _series(axes, plan, members, fine or members, color, marker, label)
    _optimum(axes, plan, rows, _matching(smooth, rows[0], plan.panels) or rows, named)
    if plan.x == "delta":
        mark_thresholds(axes, rows)
    _finish(axes, plan, rows)


def _matching(rows: Sequence[Row], example: Row, keys: Sequence[str]) -> list[Row]:
    keys = [key for key in keys if key not in _SAMPLING]
    return [row for row in rows if all(row.get(key) == example.get(key) for key in keys)]


def means(rows: Sequence[Row], x: str, y: str) -> tuple[Any, Any, Any]:
    """x, the mean of y and its standard error. A run that diverged or failed is no result."""
    good = [r for r in rows if r.get(y) is not None and r["status"] not in ("diverged", "failed")]
    groups = sorted((key, [row[y] for row in own]) for (key,), own in split(good, [x]).items())
    errors = [np.std(v, ddof=1) / len(v) ** 0.5 if len(v) > 1 else 0 for _, v in groups]
    return [key for key, _ in groups], np.array([np.mean(v) for _, v in groups]), np.array(errors)


def _series(
    axes: Axes, plan: _Plan, rows: list[Row], fine: list[Row], color: str, marker: str, label: str
) -> None:
    simulated = rows[0].get("trials", 0) > 0 and not plan.y.startswith("theory_")
    x, limit, _ = means(fine, plan.x, f"theory_{plan.y}" if simulated else plan.y)
    if not simulated and not x:  # a spec that draws theory beside simulations
        x, limit, _ = means(fine, plan.x, {"mse": "mmse_v"}.get(plan.y, f"theory_{plan.y}"))
    single = {"marker": "_", "markersize": 28, "markeredgewidth": 1.6} if len(x) == 1 else {}
    axes.plot(x, limit, color=color, label=None if simulated else label or None, **single)
    if plan.y == "mmse_v":
        _, reached, _ = means(rows, plan.x, "mse_amp")
        if len(reached) == len(limit) and not np.allclose(reached, limit):
            axes.plot(x, reached, "--", color=color, label=f"{label} AMP".strip(), **single)
    if simulated:
        x, mean, error = means(rows, plan.x, plan.y)
        if lost := sum(row["status"] in ("diverged", "failed") for row in rows):
            label += f" ({lost} diverged or failed)"
        hollow = rows[0].get("init") == "informed"
        axes.errorbar(
            x,
            mean,
            error if error.any() else None,
            fmt=marker,
            color=color,
            markerfacecolor="white" if hollow else color,
            elinewidth=1,
            capsize=2,
            label=label,
        )


def _optimum(axes: Axes, plan: _Plan, rows: list[Row], fine: list[Row], alone: bool) -> None:
    """The MMSE, where it is stored beside an estimator's error."""
    if plan.y in ("mse", "theory_mse") and alone and _has(rows, "mmse"):
        others = [key for key in plan.series if key not in (*_ALGORITHMS, *_SAMPLING)]
        for number, members in enumerate(split(fine, others).values()):
            x, value, _ = means(members, plan.x, "mmse")
            label = None if number else "MMSE"
            axes.plot(x, value, color=BLACK, linewidth=1, linestyle="--", label=label, zorder=3)


def mark_thresholds(axes: Axes, rows: list[Row], names: Iterable[str] = LINES) -> None:
    low, high = min(row["delta"] for row in rows), max(row["delta"] for row in rows)
    for name in names:
        label, style, color = LINES[name]
        values = {round(row[name], 10) for row in rows if row.get(name) is not None}
        inside = [value for value in values if low < value < high]
        for number, value in enumerate(inside if len(values) <= _MOST_SERIES else []):
            shown = None if number else label
            axes.axvline(value, color=color, linestyle=style, linewidth=1, label=shown, zorder=0)
    if len(hard := {(row.get("delta_alg"), row.get("delta_it")) for row in rows}) == 1:
        start, stop = hard.pop()
        if stop and start < high and stop > low:
            axes.axvspan(
                max(start, low), min(stop, high), color=ORANGE, alpha=0.2, lw=0, label="hard"
            )


def _finish(axes: Axes, plan: _Plan, rows: list[Row]) -> None:
    wishes, along = plan.wishes, [row[plan.x] for row in rows if row.get(plan.x) is not None]
    if along and not isinstance(along[0], str):
        axes.set_xscale(wishes.xscale or ("log" if is_wide(along) else "linear"))
    axes.set_yscale(wishes.yscale or "linear")
    if axes.get_yscale() == "linear" and axes.dataLim.y0 >= 0:
        axes.set_ylim(0, 1.06 * axes.dataLim.y1 or 1)
    axes.set_ylim(top=wishes.ymax)
    axes.set_xlabel(axis_label(plan.x))
    axes.set_ylabel(axis_label(plan.y.removeprefix("theory_")))
    axes.set_title(title(rows, plan.panels))
    if axes.get_legend_handles_labels()[0]:
        axes.legend()
