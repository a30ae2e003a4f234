"""The phase diagram: the MMSE over delta and one other setting, with the lines between phases."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from spikecli.files.result import Result
from spikecli.plots.rows import Row, split, spread, table, title
from spikecli.plots.style import GREY, LINES, ORANGE, VERMILION, Block, axis_label, set_scale
from spikecli.spec.run import Figure as FigureOptions

_MOST_PANELS = 9
_OUTLINE = [patheffects.withStroke(linewidth=2.3, foreground="black")]


def across(result: Result, options: FigureOptions) -> str | None:
    """The setting along the x axis, if the result is a map."""
    if "phase" not in result or "delta" not in result.axes:
        return None
    numeric = [k for k, axis in result.axes.items() if k != "delta" and axis.dtype != object]
    return (
        options.x
        if options.x in numeric
        else max(numeric, key=lambda k: len(result[k]), default=None)
    )


def blocks(result: Result, options: FigureOptions) -> list[Block]:
    if (x := across(result, options)) is None:
        return []
    rows = table(result)
    keys = [key for key in result.axes if key not in (x, "delta")]
    panels = spread(list(split(rows, keys).values()), _MOST_PANELS)
    window = None
    if options.delta_over_rho2:  # the range that every panel covers
        units = [row["rho_v"] ** 2 for row in rows if row.get("rho_v")]
        window = result["delta"].min() / min(units), result["delta"].max() / max(units)
    return [Block(partial(_panel, panel, x, keys, options, window), 4.8, 4.3) for panel in panels]


def _panel(
    rows: list[Row],
    x: str,
    keys: Sequence[str],
    options: FigureOptions,
    window: Any,
    part: SubFigure,
) -> None:
    rows = sorted(rows, key=lambda row: (row["delta"], row[x]))
    xs = np.unique([row[x] for row in rows])

    def grid(name: str, dtype: Any = float) -> Any:
        return np.array([row.get(name) for row in rows], dtype=dtype).reshape(-1, len(xs))

    rho, phase, good = grid("rho_v"), grid("phase", object), grid("status", object) == "converged"
    rho = np.fmax.reduce(rho, axis=0, initial=1e-300)
    unit = rho**2 if options.delta_over_rho2 else np.ones_like(rho)
    along, up = np.broadcast_arrays(xs, grid("delta") / unit)
    axes = part.subplots(subplot_kw={"facecolor": "0.85"})
    scales = (
        set_scale(axes.xaxis, xs, options.xscale),
        set_scale(axes.yaxis, window or up[:, 0], options.yscale),
    )
    axes.spines[:].set_visible(True)
    relative = np.ptp(rho) > 0
    error = np.where(good, grid("mmse_v") / (rho if relative else 1), np.nan)
    corners = [
        _corners(_corners(centres, scale).T, scale).T
        for centres, scale in zip((along, up), scales, strict=True)
    ]
    mesh = axes.pcolormesh(*corners, error, vmin=0, vmax=1 if relative else rho[0], rasterized=True)
    part.colorbar(
        mesh, pad=0.02, label=r"$\mathrm{MMSE}_v/\rho_v$" if relative else axis_label("mmse_v")
    )

    handles: list[Any] = []
    any_hard, clear = np.isfinite(grid("delta_it")).any(), np.ones_like(good)
    for name, (label, style, color) in LINES.items():
        line = np.fmax.reduce(grid(name), axis=0) / unit
        if np.any((line > up[0]) & (line < up[-1])) and (any_hard or name != "delta_spinodal"):
            line[(line <= 0) | np.isinf(line)] = np.nan
            clear[1:] &= (up[1:] > line) == (up[:-1] > line)
            look: dict[str, Any] = {"linestyle": style, "color": color, "label": label}
            handles.append(Line2D([], [], **look))
            if (
                color == GREY
            ):  # white, on top, and edged so that it shows on both ends of the colours
                look |= {"color": "white", "path_effects": _OUTLINE, "zorder": 3, "linewidth": 1.3}
            axes.plot(xs, line, **look)
    if (phase == "hard").any():
        shade: dict[str, Any] = {
            "facecolor": "none",
            "edgecolor": ORANGE,
            "hatch": "////",
            "linewidth": 0,
        }
        hard = axes.contourf(
            along, up, phase == "hard", [0.5, 1.5], colors="none", hatches=["////"]
        )
        hard.set(**shade)
        handles.append(Patch(label="hard", **shade))
    if not good.all():
        handles += axes.plot(along[~good], up[~good], "x", color=VERMILION, label="not converged")
    axes.set(xlim=(xs[0], xs[-1]), ylim=window or (up.min(), up.max()))
    _name_regions(axes, along, up, np.where(clear, phase, ""), grid("mmse_v") / rho)
    axes.set_xlabel(axis_label(x))
    axes.set_ylabel(r"$\Delta/\rho_v^2$" if options.delta_over_rho2 else axis_label("delta"))
    axes.set_title(title(rows, keys))
    if handles:
        columns = len(handles) if len(handles) < 5 else 3
        part.legend(
            handles=handles,
            loc="outside lower center",
            ncols=columns,
            fontsize=10,
            handlelength=2.6,
        )


def _corners(centres: Any, scale: str) -> Any:
    """Edges halfway between the rows of `centres`, on the axis's own scale."""
    places = np.log(centres) if scale == "log" else centres
    edges = np.concatenate([places[:1], (places[1:] + places[:-1]) / 2, places[-1:]])
    return np.exp(edges) if scale == "log" else edges


def _name_regions(axes: Axes, x: Any, y: Any, phase: Any, share: Any) -> None:
    """Write each large region's name at the cell that lies deepest inside it."""
    low, high = axes.get_ylim()
    for name in ("easy", "impossible"):
        inside = (phase == name) & (y >= low) & (y <= high)
        if inside.mean() < 0.08:
            continue
        while True:  # wear the region away, faster from the sides because a word is wide
            padded = np.pad(inside, ((1, 1), (2, 2)))
            core = (
                inside & padded[:-2, 2:-2] & padded[2:, 2:-2] & padded[1:-1, :-4] & padded[1:-1, 4:]
            )
            if not core.any():
                break
            inside = core
        cell = tuple(np.argwhere(inside)[inside.sum() // 2])
        color = "white" if share[cell] < 0.7 else "black"
        axes.text(x[cell], y[cell], name, color=color, ha="center", va="center", style="italic")
