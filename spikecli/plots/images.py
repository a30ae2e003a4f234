"""Estimates themselves: as images where their shape is known, and otherwise entry by entry."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from spikecli.files.result import Result
from spikecli.plots.rows import Row, caption, holders, split, spread
from spikecli.plots.style import GREY, PALETTE, Block, describe, look, plain

_TILE = 1.05
_MOST_COLUMNS, _MOST_SPIKES, _MOST_COMPONENTS = 7, 2, 4
_MOST_LABELS, _MOST_PIXELS = 30, 600


def blocks(result: Result) -> list[Block]:
    rows = holders(result, "estimate")
    if "spike" not in result:
        rows = [
            row
            for row in rows
            if (estimate := result.array("estimate", row["index"])) and estimate.data.any()
        ]
        return [Block(partial(_estimate, result, row)) for row in spread(rows, 3)]
    if not rows or not rows[0].get("image_rows"):
        return []
    keys = [key for key in result.axes if key not in ("trial", "delta")]
    spikes = [
        [spread(line, _MOST_COLUMNS) for line in spread(list(split(trial, keys).values()), 4)]
        for trial in list(split(rows, ["trial"]).values())[:_MOST_SPIKES]
    ]

    spikes = spikes[: 1 if len(spikes[0]) > 2 else None]  # a tall gallery would dwarf the curves

    def draw(part: SubFigure) -> None:
        grids = np.split(part.subplots(height, width, squeeze=False), len(spikes))
        for grid, lines in zip(grids, spikes, strict=True):
            _gallery(result, lines, keys, grid)

    height, width = len(spikes) * max(len(spikes[0]), 2), len(spikes[0][0]) + 1
    return [Block(draw, _TILE * width + 0.5, _TILE * height + 0.25 * len(spikes))]


def _picture(axes: Axes, values: Any, height: int) -> None:
    axes.imshow(values.reshape(height, -1), cmap="gray_r", interpolation="nearest")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="0.75")


def _gallery(result: Result, lines: list[list[Row]], keys: list[str], grid: Any) -> None:
    """The spike and the prior mean at the left; then a row for each method, a column for each Δ."""
    first, height = lines[0][0], lines[0][0]["image_rows"]
    spike = result.array("spike", first["index"])
    assert spike is not None
    used = [grid[0, 0]]
    _picture(grid[0, 0], spike.data, height)
    grid[0, 0].set_ylabel("true image", fontsize=10)
    if mean := next(
        filter(None, (result.array("prior_mean", line[0]["index"]) for line in lines)), None
    ):
        _picture(grid[1, 0], mean.data, height)
        grid[1, 0].set_ylabel("prior mean", fontsize=10)
        used.append(grid[1, 0])
    for cells, line in zip(grid[:, 1:], lines, strict=False):
        for axes, row in zip(cells, line, strict=False):
            # A spectral estimate is scaled to zero below its threshold; its direction remains.
            shown = result.array("direction", row["index"]) or result.array(
                "estimate", row["index"]
            )
            assert shown is not None
            _picture(axes, np.copysign(1, shown.data @ spike.data) * shown.data, height)
            if line is lines[0]:
                axes.set_title(describe("delta", row["delta"]), fontsize=10)
            used.append(axes)
        label = (
            ", ".join(describe(key, line[0][key]) for key in keys) or look(first["method"]).label
        )
        cells[0].set_ylabel(label, fontsize=10)
    for axes in set(grid.flat) - set(used):
        axes.set_axis_off()


def _estimate(result: Result, row: Row, part: SubFigure) -> None:
    estimate = result.array("estimate", row["index"])
    assert estimate is not None
    if estimate.dims[0] == "row":
        _matrix(estimate.data, caption(result, row, "Denoised matrix"), part)
        return
    vectors = np.atleast_2d(estimate.data)[: max(min(row["spikes_found"], _MOST_COMPONENTS), 1)]
    name = f"{look(row['method']).label} estimate"
    if not row["detected"]:
        name = "No finding: this is the prior mean"
    name = caption(result, row, name)
    if row.get("image_rows"):
        grid = part.subplots(1 + (len(vectors) > 2), min(len(vectors), 2), squeeze=False)
        for axes, vector in zip(grid.flat, vectors, strict=False):
            _picture(axes, vector, row["image_rows"])
        for axes in grid.flat[len(vectors) :]:
            axes.set_axis_off()
        part.suptitle(name, fontsize=10.5)
        return
    axes = part.subplots()
    few = vectors.shape[1] <= _MOST_LABELS
    for number, (vector, color) in enumerate(zip(vectors, PALETTE, strict=False), 1):
        axes.plot(vector, "o-" if few else "-", color=color, linewidth=0.8, label=f"spike {number}")
    axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    if few and "column" in result.labels:
        names = [plain(label[:16]) for label in result.labels["column"]]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
    axes.set(xlabel="column", ylabel=r"$\hat v$", title=name)
    if len(vectors) > 1:
        axes.legend()


def _matrix(values: Any, name: str, part: SubFigure) -> None:
    axes, (height, width) = part.subplots(), values.shape
    shown = values[:: height // _MOST_PIXELS + 1, :: width // _MOST_PIXELS + 1]
    low, high = np.quantile(shown, [0.005, 0.995])
    signed = -low > 0.4 * high > 0
    limits = (min(low, -high), max(-low, high)) if signed else (low, high)
    image = axes.imshow(
        shown, "RdBu_r" if signed else "viridis", aspect="auto", extent=(0, width, height, 0)
    )
    image.set_clim(*limits)
    part.colorbar(image, pad=0.02)
    axes.set(xlabel="column", ylabel="row", title=name)
