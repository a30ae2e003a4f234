"""`se`: the limits of a rank-one model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spikecli.core.bayes import fixed_points
from spikecli.core.bayes.cells import CEILING, Cells
from spikecli.core.spectral import limits
from spikecli.core.spectral.law import Law
from spikecli.core.types import Floats
from spikecli.files.result import Array, Values
from spikecli.methods.base import Context, Cost, Inputs, Method, Point, records
from spikecli.methods.rank_one import models
from spikecli.spec.rank_one import SeOptions

_PATH_STEPS = 500
_POTENTIAL_POINTS = 101


class StateEvolution(Method[SeOptions]):
    shared = frozenset({"delta", "beta"})

    def defaults(self, corners: Sequence[SeOptions], inputs: Inputs) -> dict[str, list[Any]]:
        detailed = corners[0].path or corners[0].potential
        return {"delta": models.default_deltas(corners, inputs, 5 if detailed else 50)}

    def check(self, options: SeOptions, inputs: Inputs) -> None:
        models.check_model(options, inputs)

    def cost(self, options: SeOptions, inputs: Inputs) -> Cost:
        sweeps = 20 + 40 * options.path + 15 * _POTENTIAL_POINTS * options.potential
        stored = 8 * (2 * _PATH_STEPS * options.path + 2 * _POTENTIAL_POINTS * options.potential)
        return Cost(sweeps * models.sweep_seconds(options, inputs) + 2e-5, stored=stored)

    def run(self, points: Sequence[Point[SeOptions]], context: Context) -> list[Values]:
        options = points[0].options
        cells = models.cells_of([point.options for point in points], context.prepared)
        solution = fixed_points.solve(cells)
        q_v = cells.overlap(solution.optimal)[:, -1]
        law = Law.of(models.prior_of(options, context.prepared))
        geometry, delta = cells.geometry, cells.relative_delta
        rows = records(
            len(points),
            rho_v=cells.rhos[-1],
            q_v=q_v,
            q_u=None if geometry.symmetric else cells.q_u(q_v),
            mmse_v=cells.error(solution.optimal)[:, -1],
            mse_amp=cells.error(solution.uninformed)[:, -1],
            mse_informed=cells.error(solution.informed)[:, -1],
            mutual_information=cells.information(solution.optimal),
            delta_c=cells.delta_c,
            delta_pca=cells.delta_pca,
            pca_overlap2=geometry.overlap(geometry.strength(law.rho, delta)),
            lamp_overlap2=limits.lamp_overlap(law, delta, geometry) if law.exact else None,
            lambda_max=limits.lamp_edge(law, delta, geometry) if law.exact else None,
            status=np.where(solution.converged, "converged", "iteration_limit"),
        )
        if options.path or options.potential:
            for index, values in enumerate(rows):
                values |= _details(cells.take(np.array([index])), options)
        return rows


def _details(cell: Cells, options: SeOptions) -> Values:
    def path(start: float) -> Array:
        states: Floats = np.full(len(cell.rhos), start)
        return Array(("step",), fixed_points.path(cell, states, _PATH_STEPS))

    values: Values = {}
    if options.path:
        values |= {"q_v_path": path(fixed_points.UNINFORMED), "q_v_path_informed": path(CEILING)}
    if options.potential:
        q_v = np.linspace(0, cell.rhos[-1], _POTENTIAL_POINTS)
        values["potential_q"] = Array(("node",), q_v)
        values["potential"] = Array(("node",), fixed_points.potential(cell, q_v))
    return values


METHOD = StateEvolution()
