"""What a point stored along its way: the overlap at each step, and the potential."""

from functools import partial

import numpy as np
from matplotlib.figure import SubFigure

from spikecli.files.result import Result
from spikecli.plots.rows import Row, holders, left_out, split, spread, title, varying
from spikecli.plots.style import BLACK, PALETTE, Section, axis_label, describe

_MOST_SERIES = 6
_MOST_TRIALS = 10


def sections(result: Result) -> list[Section]:
    drawers = {"q_v_path": _theory_paths, "overlap2_path": _run_paths, "potential": _potential}
    found = []
    for name, draw in drawers.items():
        if rows := holders(result, name):
            keys, every, shown = _groups(result, rows)
            note = left_out("paths and potentials", every, shown, keys)
            found.append(Section(partial(draw, result, rows), note=note))
    return found


def _groups(result: Result, rows: list[Row]) -> tuple[list[str], list[list[Row]], list[list[Row]]]:
    """The settings that tell the series apart, all the series, and those that are drawn."""
    keys = varying(rows, [key for key in result.axes if key != "trial"])
    every = list(split(rows, keys).values())
    return keys, every, spread(every, _MOST_SERIES)


def _series(result: Result, rows: list[Row]) -> list[tuple[list[Row], str, str]]:
    keys, _, shown = _groups(result, rows)
    return [
        (members, color, ", ".join(describe(key, members[0][key]) for key in keys))
        for members, color in zip(shown, PALETTE, strict=False)
    ]


def _theory_paths(result: Result, rows: list[Row], part: SubFigure) -> None:
    axes = part.subplots()
    for members, color, label in _series(result, rows):
        for name, style in (("q_v_path", "-"), ("q_v_path_informed", "--")):
            if path := result.array(name, members[0]["index"]):
                steps = 1 + np.arange(len(path.data))
                axes.plot(
                    steps, path.data, style, color=color, label=label if style == "-" else None
                )
    axes.plot([], [], "-", color=BLACK, label="uninformed start")
    axes.plot([], [], "--", color=BLACK, label="informed start")
    axes.set(xscale="log", xlabel="step", ylabel="overlap $q_v$", title=title(rows))
    axes.legend()


def _run_paths(result: Result, rows: list[Row], part: SubFigure) -> None:
    """State evolution describes undamped steps, so a damped step counts for its share of one."""
    axes = part.subplots()
    for members, color, label in _series(result, rows):
        for row in members[:_MOST_TRIALS]:
            if path := result.array("overlap2_path", row["index"]):
                steps = np.arange(len(path.data)) * (1 - row["damping"])
                shown = (label or "AMP") if row is members[0] else None
                axes.plot(steps, path.data, ".", color=color, ms=4, alpha=0.7, label=shown)
        if path := result.array("theory_overlap2_path", members[0]["index"]):
            axes.plot(path.data, color=color, linewidth=1.2)
    if "theory_overlap2_path" in result:
        axes.plot([], [], color=BLACK, linewidth=1.2, label="state evolution")
    damped = any(row["damping"] for row in rows)
    longest = max(row["iterations"] * (1 - row["damping"]) for row in rows)
    axes.set(xlabel="step × (1 − damping)" if damped else "step", xlim=(-0.02 * longest, longest))
    axes.set(ylabel=axis_label("overlap2"), title=title(rows))
    axes.legend()


def _potential(result: Result, rows: list[Row], part: SubFigure) -> None:
    axes, depths = part.subplots(), []
    for members, color, label in _series(result, rows):
        row = members[0]
        q, value = (result.array(name, row["index"]) for name in ("potential_q", "potential"))
        assert q is not None and value is not None
        height = value.data - row["mutual_information"]
        axes.plot(q.data, height, color=color, label=label or None)
        axes.plot(row["q_v"], 0, "o", color=color)
        depths.append(height[q.data <= row["rho_v"] - row["mse_informed"]].max())
    if max(depths) > 1e-9:  # the barriers matter, and the wall beyond the last minimum does not
        axes.set_ylim(-0.08 * max(depths), min(1.6 * max(depths), axes.get_ylim()[1]))
    axes.plot([], [], "o", color=BLACK, label="optimum")
    axes.set(
        xlabel="overlap $q_v$",
        ylabel=r"$i_\mathrm{RS}(q_v) - \min\, i_\mathrm{RS}$",
        title=title(rows),
    )
    axes.legend()
