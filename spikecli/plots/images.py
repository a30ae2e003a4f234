"""Estimates as pictures: a gallery of simulated spikes, and a matrix that was cleaned."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from spikecli.files.result import Result
from spikecli.plots.rows import Row, caption, holders, left_out, split, spread, stored, table
from spikecli.plots.style import Section, describe, look

_TILE = 1.05
_TITLES = {"matrix": "Denoised matrix", "shared": "Shared part", "filled": "Entries as observed"}
_MOST_COLUMNS, _MOST_SPIKES, _MOST_PIXELS = 7, 2, 600
_MOST_MATRICES = 3
_UNEVEN = 10
"""Columns whose spreads or means differ by this many typical spreads share no colour scale."""


def sections(result: Result) -> list[Section]:
    if "data" in result.spec:
        rows = [
            row for row in table(result) if row["method"] == "rie" and row["status"] != "failed"
        ]
        every = [[row] for row in rows]
        shown = spread(every, _MOST_MATRICES)
        note = left_out("matrices", every, shown, result.axes)
        return [Section(partial(_matrix, result, row), note=note) for (row,) in shown]
    rows = holders(result, "estimate")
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
    return [Section(draw, _TILE * width + 0.5, _TILE * height + 0.25 * len(spikes))]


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


def _matrix(result: Result, row: Row, part: SubFigure) -> None:
    axes, values = part.subplots(), stored(result, "estimate", row)
    (height, width), target = values.shape, row.get("target", "matrix")
    shown = values[:: height // _MOST_PIXELS + 1, :: width // _MOST_PIXELS + 1]
    is_unchanged = target == "matrix" and row.get("delta_from") == "ceiling"
    name = _TITLES.get("filled" if is_unchanged else target, f"Cleaned {target}")
    shown = np.ma.masked_invalid(shown)
    if target in _TITLES and row.get("model") == "wishart":
        sd = shown.std(axis=0)
        if sd.any() and max(sd.max(), np.ptp(shown.mean(axis=0))) > _UNEVEN * np.ma.median(sd):
            shown, name = (shown - shown.mean(axis=0)) / sd, f"{name}, columns standardised"
    name = caption(result, row, name)
    low, high = np.quantile(shown.compressed(), [0.005, 0.995])
    signed = -low > 0.4 * high > 0
    limits = (min(low, -high), max(-low, high)) if signed else (low, high)
    image = axes.imshow(
        shown, "RdBu_r" if signed else "viridis", aspect="auto", extent=(0, width, height, 0)
    )
    image.set(clim=limits, interpolation="nearest")
    part.colorbar(image, pad=0.02)
    axes.set(xlabel="column", ylabel="row", title=name)
