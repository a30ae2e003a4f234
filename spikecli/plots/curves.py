"""One value against one setting: theory as lines, simulation as points with error bars."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from spikecli.files.result import Result
from spikecli.plots.plan import ALGORITHMS, SAMPLING, Plan, make_plan
from spikecli.plots.rows import Row, has, split, spread, title, varying
from spikecli.plots.style import (
    BLACK,
    GREY,
    LINES,
    MARKERS,
    ORANGE,
    PALETTE,
    Block,
    Look,
    axis_label,
    describe,
    look,
    set_scale,
)
from spikecli.spec.run import Figure as FigureOptions

_MOST_PANELS, _MOST_SERIES = 9, 8
_FEW_POINTS = 6


def blocks(results: Sequence[Result], options: FigureOptions) -> list[Block]:
    if (plan := make_plan(results, options)) is None:
        return []
    panels = spread(list(split(plan.rows, plan.panels).values()), _MOST_PANELS)
    return [Block(partial(_panel, plan, rows)) for rows in panels]


def _panel(plan: Plan, rows: list[Row], part: SubFigure) -> None:
    axes, every = part.subplots(), list(split(rows, plan.series).values())
    series, keys = spread(every, _MOST_SERIES), varying(rows, plan.series)
    looks = _looks(series, keys)
    for members, (name, color, marker) in zip(series, looks, strict=True):
        first = members[0]
        label = ", ".join(describe(key, first[key]) for key in keys if first.get(key) is not None)
        if _learns(first) and "assumed_prior" not in keys:
            label = f"{label or name}, learned prior"
        fine = _matching(plan.smooth, first, [*plan.series, *plan.panels, *ALGORITHMS])
        _series(axes, plan, members, fine or members, Look(label or name, color, marker))
    if axes.containers and has(rows, f"theory_{plan.y}"):
        theory = "theory, with the true prior" if any(map(_learns, rows)) else "theory"
        axes.plot([], [], color=looks[0].color if len(looks) == 1 else GREY, label=theory)
    _baselines(axes, plan, rows)
    if plan.x == "delta":
        mark_thresholds(
            axes,
            rows,
            {
                row["index"]: style.color
                for members, style in zip(series, looks, strict=True)
                for row in members
            },
        )
    _finish(axes, plan, rows)
    legend(axes, f"{len(series)} of {len(every)}" if len(series) < len(every) else None)


def _learns(row: Row) -> bool:
    return bool(row["method"] == "amp" and row.get("assumed_prior") == "learned")


def legend(axes: Axes, heading: str | None = None) -> None:
    """The simulated series first, then the lines."""
    pairs = sorted(
        zip(*axes.get_legend_handles_labels(), strict=True),
        key=lambda pair: pair[0] not in axes.containers,
    )
    if pairs:
        axes.legend(*zip(*pairs, strict=True), title=heading)


def _looks(series: Sequence[list[Row]], keys: Sequence[str]) -> list[Look]:
    """A method has its own colour. Curves of one method take shades in the order of a number."""
    looks = [look(rows[0].get("estimator") or rows[0]["method"]) for rows in series]
    starts = [rows[0].get("init") for rows in series]
    if len({(style.color, start) for style, start in zip(looks, starts, strict=True)}) == len(
        looks
    ):
        return looks
    colors: Any = PALETTE
    if len(keys) == 1 and not isinstance(series[0][0][keys[0]], str):
        colors = colormaps["viridis"](np.linspace(0, 0.88, len(series)))
    return [Look(style.label, *pair) for style, *pair in zip(looks, colors, MARKERS, strict=False)]


def _matching(rows: Sequence[Row], example: Row, keys: Sequence[str]) -> list[Row]:
    keys = [key for key in keys if key not in SAMPLING]
    return [row for row in rows if all(row.get(key) == example.get(key) for key in keys)]


def means(rows: Sequence[Row], x: str, y: str) -> tuple[Any, Any, Any]:
    """x, the mean of y and its standard error. A run that diverged or failed is no result."""
    good = [r for r in rows if r.get(y) is not None and r["status"] not in ("diverged", "failed")]
    groups = sorted(
        (key, [row[y] for row in members]) for (key,), members in split(good, [x]).items()
    )
    errors = [np.std(v, ddof=1) / len(v) ** 0.5 if len(v) > 1 else 0 for _, v in groups]
    return [key for key, _ in groups], np.array([np.mean(v) for _, v in groups]), np.array(errors)


def _series(axes: Axes, plan: Plan, rows: list[Row], fine: list[Row], style: Look) -> None:
    label, color, marker = style
    simulated, informed = (
        has(rows, "trial") and has(rows, plan.y),
        rows[0].get("init") == "informed",
    )
    simulated = simulated and not plan.y.startswith("theory_")
    names = [f"theory_{plan.y}"] + [plan.y, plan.y.replace("mse", "mmse_v")] * (not simulated)
    name = next((name for name in names if has(fine, name)), names[0])
    x, limit, _ = means(fine, plan.x, name)
    line: dict[str, Any] = {"color": color, "linestyle": "--" if informed else "-"}
    if len(x) == 1 or (0 < len(x) < _FEW_POINTS and np.ptp(limit)):
        # A line through so few values would show a curve that is not the theory's.
        line |= {"linestyle": "", "marker": "_", "markersize": 18, "markeredgewidth": 1.4}
    axes.plot(x, limit, label=None if simulated else label, **line)
    if name == "mmse_v":
        reached = means(rows, plan.x, "mse_amp")[1]
        if not np.allclose(reached, limit):
            shown = f"{label}, AMP's error".rpartition("MMSE, ")[2].removeprefix("tabulated, ")
            line |= {"marker": "x", "markersize": 6} if "marker" in line else {"linestyle": "--"}
            axes.plot(x, reached, label=shown, **line)
    if simulated:
        x, mean, error = means(rows, plan.x, plan.y)
        if lost := sum(row["status"] in ("diverged", "failed") for row in rows):
            label += f" ({lost} of {len(rows)} diverged or failed)"
        face = "white" if informed else color
        bars = error if error.any() else None
        points = axes.errorbar(
            x, mean, bars, fmt=marker, color=color, mfc=face, elinewidth=1, capsize=2, label=label
        )
        points[0].set_clip_on(plan.options.ymax is not None)


def _baselines(axes: Axes, plan: Plan, rows: list[Row]) -> None:
    """The best error that is possible, and the overlap that needs no data."""
    others = varying(rows, [key for key in plan.series if key not in (*ALGORITHMS, *SAMPLING)])
    if plan.y in ("mse", "theory_mse") and has(rows, "mmse") and not others:
        x, value, _ = means(_matching(plan.smooth, rows[0], plan.panels) or rows, plan.x, "mmse")
        axes.plot(x, value, color=BLACK, linewidth=1, linestyle="--", label="MMSE", zorder=3)
    if plan.y == "overlap2" and has(rows, "prior_mean_overlap2"):
        level = means(rows, plan.x, "prior_mean_overlap2")[1].mean()
        axes.axhline(level, color=GREY, linestyle="-.", linewidth=1, label="prior mean")


def mark_thresholds(
    axes: Axes, rows: list[Row], colors: Mapping[int, Any], names: Iterable[str] = LINES
) -> None:
    """Vertical lines. One that differs between curves takes the `colors` of their rows."""
    low, high = min(row["delta"] for row in rows), max(row["delta"] for row in rows)
    for name in names:
        label, style, color = LINES[name]
        owners = {round(row[name], 10): row["index"] for row in rows if row.get(name) is not None}
        inside = [value for value in owners if low < value < high and len(owners) <= _MOST_SERIES]
        for value in inside:
            shade = colors.get(owners[value], color) if len(owners) > 1 else color
            axes.axvline(value, color=shade, linestyle=style, linewidth=0.9, zorder=0)
        if inside:
            axes.plot([], [], color=color, linestyle=style, linewidth=0.9, label=label)
    if len(hard := {(row.get("delta_alg"), row.get("delta_it")) for row in rows}) == 1:
        start, stop = hard.pop()
        if start is not None and stop and start < high and stop > low:
            axes.axvspan(
                max(start, low), min(stop, high), color=ORANGE, alpha=0.2, lw=0, label="hard"
            )


def _finish(axes: Axes, plan: Plan, rows: list[Row]) -> None:
    options, along = plan.options, [row[plan.x] for row in rows if row.get(plan.x) is not None]
    if along and not isinstance(along[0], str):
        set_scale(axes.xaxis, along, options.xscale)
    axes.set_yscale(options.yscale or "linear")
    low, high = axes.dataLim.intervaly
    if len(set(along)) == 1:
        axes.set_xticks(along[:1])
    if axes.get_yscale() == "linear" and 0 <= low < (0.5 if len(set(along)) > 1 else 2) * high:
        axes.set_ylim(0, (1.06 if len(set(along)) > 1 else 1.6) * high)
    axes.set_ylim(top=options.ymax)
    axes.set_xlabel(axis_label(plan.x))
    axes.set_ylabel(axis_label(plan.y.removeprefix("theory_")))
    axes.set_title(title(rows, plan.panels))
