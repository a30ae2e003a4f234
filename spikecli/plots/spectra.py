"""Sampled spectra against their laws, shrinkers, and the eigenvalues at the top of a spectrum."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.ticker import SymmetricalLogLocator

from spikecli.files.result import Result
from spikecli.plots.rows import Row, caption, holders, left_out, split, spread, stored, table, title
from spikecli.plots.series import draw_points, mark_thresholds, means
from spikecli.plots.style import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    SKY,
    VERMILION,
    Look,
    Section,
    axis_label,
    look,
)

_MOST_POINTS = 3
_GAP = 0.02
"""A stretch with no values is a gap of the spectrum if it is this share of the whole."""
_GAP_SPACINGS = 20
"""In a sample it must also be this many typical spacings, to tell it from a thin edge."""


def sections(result: Result) -> list[Section]:
    rows = holders(result, "spectrum") or holders(result, "density")
    keys = [key for key in result.axes if key not in ("trial", "estimator", "method")]
    points = list(split(rows, keys).values())
    if not (result.spec.get("spectrum") or "data" in result.spec):
        points = [points[len(points) // 2]] if points and set(keys) <= {"delta"} else []
    every = points
    points = spread(points, _MOST_POINTS) if "eigenvalue_2" not in result else _telling(points)
    note = left_out("spectra", every, points, keys)
    found = (
        []
        if "data" in result.spec
        else [Section(partial(_spectrum, result, point), note=note) for point in points]
    )
    if "shrinker" in result or "shrunk" in result:
        found += [Section(partial(_shrinker, result, point), note=note) for point in points]
    if "eigenvalue_2" in result and "delta" in result.axes:
        others = [key for key in keys if key != "delta"]
        every = list(split(rows, others).values())
        series = spread(every, _MOST_POINTS)
        note = left_out("panels of leading eigenvalues", every, series, others)
        found += [Section(partial(_leading, result, members), note=note) for members in series]
    return found


def _telling(points: list[list[Row]]) -> list[list[Row]]:
    """One point of each model in a long sweep, with the outlier well clear of the bulk."""
    if len(points) <= _MOST_POINTS:
        return points
    models = split([point[0] for point in points], ["model", "prior", "alpha", "beta"]).values()
    chosen = [
        min(
            members,
            key=lambda row: abs(
                (row.get("lambda_max") or 0)
                - 0.65
                + (row["delta"] > (row.get("delta_c") or np.inf))
            ),
        )
        for members in models
    ]
    return spread([point for point in points if point[0] in chosen], _MOST_POINTS)


def _spectrum(result: Result, rows: list[Row], part: SubFigure) -> None:
    axes, row = part.subplots(), rows[0]
    grid, values = stored(result, "density_grid", row), stored(result, "spectrum", row)
    density = stored(result, "density", row)
    is_gamma = "eigenvalue_2" in result and row.get("eigenvalue_2") is not None
    if values is not None:
        pooled = [stored(result, "spectrum", trial[0]) for trial in split(rows, ["trial"]).values()]
        _histogram(axes, np.concatenate(pooled), grid, is_gamma)
    if density is not None:
        axes.plot(grid, density, color=BLACK, linewidth=1.2, label="limit")
        if is_gamma:  # the density is unbounded beside the atom
            axes.set_ylim(
                0, min(1.1 * density.max(), 5 * np.quantile(density[density > 1e-4], 0.85))
            )
    if is_gamma:
        mark: dict[str, Any] = {"color": VERMILION, "ms": 8, "clip_on": False, "zorder": 4}
        axes.plot(values.max(), 0, "^", label=r"$\lambda_1$", **mark)
    kind = "singular value" if grid is not None and grid[0] >= 0 else "eigenvalue"
    axes.set_xlabel(r"eigenvalue of $\Gamma$" if is_gamma else kind)
    axes.set_ylabel("density")
    axes.set_ylim(bottom=0)
    axes.set_title(title(rows[:1]))
    axes.legend()


def _histogram(axes: Axes, values: Any, grid: Any, is_gamma: bool) -> None:
    total = len(values)
    if is_gamma:  # the atom at zero would be one bar that hides the others
        values = values[(values != 0) & (values >= (-np.inf if grid is None else grid[0]))]
    low, high = np.quantile(values, [0.01, 0.99]) if grid is None else (grid[0], grid[-1])
    span = high - low
    far = (values < low - span) | (values > high + span)
    if far.mean() > 0.2:
        far[:] = False
    near = values[~far]
    bins = int(np.clip(1.3 * len(near) ** 0.5 * max(np.ptp(near) / span, 1) ** 0.5, 5, 90))
    weights = np.full(len(near), bins / (total * (np.ptp(near) or 1)))
    axes.hist(near, bins, weights=weights, color=SKY, alpha=0.75, label="sample")
    if far.any():
        axes.plot(values[far], np.zeros(far.sum()), "|", color=BLUE, ms=9, clip_on=False)
        if np.abs(values).max() > 4 * span:
            limit = float(f"{max(abs(low), abs(high)) + span / 2:.1g}")
            axes.set_xscale("symlog", linthresh=limit, linscale=2)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.set_xlim(left=min(values.min() * 1.2, low - 0.05 * span))


def _shrinker(result: Result, rows: list[Row], part: SubFigure) -> None:
    axes, row = part.subplots(), rows[0]
    y, oracle = stored(result, "spectrum", row), stored(result, "oracle_shrinker", row)
    if oracle is not None:
        axes.plot(y, oracle, ".", color=GREY, ms=2.5, alpha=0.6, label="oracle", rasterized=True)
    if (limit := stored(result, "shrinker", row)) is not None:
        grid, density = (stored(result, name, row) for name in ("density_grid", "density"))
        gaps = np.flatnonzero(
            (np.maximum(density[:-1], density[1:]) < 0.02 * density.max())
            & (np.diff(grid) > _GAP * np.ptp(grid))
        )
        grid, limit = (np.insert(curve, gaps + 1, np.nan) for curve in (grid, limit))
        axes.plot(grid, limit, color=BLUE, label="RIE", zorder=3)
    for first, *_ in split(rows, ["estimator"]).values():
        xi = stored(result, "shrunk", first)
        if xi is not None and first["estimator"] != "rie" and first["status"] != "diverged":
            style = look(first["estimator"])
            line: dict[str, Any] = {"color": style.color, "label": style.label, "zorder": 4}
            if "data" in row:
                axes.plot(y, xi, "o", **line)
            else:
                _across_no_gap(axes, y, xi, linestyle="--", linewidth=1.3, **line)
    ends = np.array([axes.dataLim.x0, axes.dataLim.x1])
    axes.plot(ends, ends, color="0.8", linewidth=0.8, zorder=0, label="unchanged")
    if "data" in row and np.abs(ends).max() > 10:  # a few large values must not hide the bulk
        axes.set_xscale("asinh", linear_width=2)
        axes.set_yscale("asinh", linear_width=2)
        axes.minorticks_off()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(SymmetricalLogLocator(linthresh=1, base=10))
            axis.set_major_formatter("{x:g}")
    axes.set(xlabel="observed value $y$", ylabel=r"estimate $\xi(y)$")
    axes.set_title(
        caption(result, row, "What is kept of each value") if "data" in row else title(rows[:1])
    )
    axes.legend()


def _across_no_gap(axes: Axes, y: Any, xi: Any, **line: Any) -> None:
    """A line through a sample's values that is broken at gaps. A lone value is a dot."""
    order = np.argsort(y)
    spacing = np.diff(y[order])
    is_gap = spacing > max(_GAP * np.ptp(y), _GAP_SPACINGS * np.median(spacing))
    axes.plot(*(np.insert(v[order], np.flatnonzero(is_gap) + 1, np.nan) for v in (y, xi)), **line)
    lone = order[np.append(True, is_gap) & np.append(is_gap, True)]
    axes.plot(y[lone], xi[lone], ".", color=line["color"])


def _leading(result: Result, rows: list[Row], part: SubFigure) -> None:
    axes = part.subplots()
    keys = [key for key in result.theory.axes if key != "delta"] if result.theory else []
    smooth = (
        split(table(result.theory), keys).get(tuple(rows[0][k] for k in keys))
        if result.theory
        else None
    )
    for name, limit, color, marker, labels in (
        ("eigenvalue", "theory_eigenvalue", GREEN, "D", (r"$\lambda_1$", None)),
        (
            "eigenvalue_2",
            "lambda_max",
            ORANGE,
            "o",
            (r"$\lambda_2$", r"edge $\lambda_\mathrm{max}$"),
        ),
    ):
        axes.plot(*means(smooth or rows, "delta", limit)[:2], color=color, label=labels[1])
        draw_points(axes, rows, "delta", name, Look(labels[0], color, marker))
    mark_thresholds(axes, [(rows, GREY)], "delta", ["delta_c"])
    axes.set(xlabel=axis_label("delta"), ylabel=r"eigenvalue of $\Gamma$", title=title(rows))
    axes.legend()
