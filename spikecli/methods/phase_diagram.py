"""`phase-diagram`: the MMSE and the phase of every cell, and the lines between the phases."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spikecli.core.bayes.fixed_points import solve
from spikecli.core.bayes.thresholds import thresholds
from spikecli.files.result import Values
from spikecli.methods.base import Context, Cost, Inputs, Method, Point, records
from spikecli.methods.rank_one import models
from spikecli.spec.rank_one import PhaseDiagramOptions
from spikecli.spec.sweeps import spaced

_SIDE = 100
_ACROSS = {"alpha": (0.1, 100), "sparsity": (0.01, 0.5), "beta": (0.1, 10)}
_SENSITIVE = 10


class PhaseDiagram(Method[PhaseDiagramOptions]):
    shared = frozenset({"delta", "alpha", "beta", "hidden"})

    def defaults(
        self, corners: Sequence[PhaseDiagramOptions], inputs: Inputs
    ) -> dict[str, list[Any]]:
        """Unless the user gave the axis across, take the first that the prior has."""
        defaults: dict[str, list[Any]] = {}
        swept = any(len({getattr(one, key) for one in corners}) > 1 for key in _ACROSS)
        key = next((k for k in _ACROSS if any(k not in one.unused() for one in corners)), None)
        if key and not swept and key not in corners[0].model_fields_set:
            ends = _ACROSS[key]
            defaults[key] = spaced(*ends, 50 if key == "sparsity" else _SIDE, log=True)
            corners = [one.model_copy(update={key: end}) for one in corners for end in ends]
        low, high = (models.round_to_two(end) for end in models.transitions(corners, inputs))
        return defaults | {"delta": spaced(low / 10, high * 5, _SIDE, log=True)}

    def check(self, options: PhaseDiagramOptions, inputs: Inputs) -> None:
        models.check_model(options, inputs)

    def cost(self, options: PhaseDiagramOptions, inputs: Inputs) -> Cost:
        # Cells that share a table are cheap and belong together; each sparsity needs its own.
        return Cost(5e-5 if "sparsity" in options.unused() else 4e-3)

    def run(self, points: Sequence[Point[PhaseDiagramOptions]], context: Context) -> list[Values]:
        options = [point.options for point in points]
        batch = models.batch_of(options, context.prepared, tabulated=True)
        solution = solve(batch)
        # Beside a fold the table's error is amplified, so those few cells do without it.
        if (delicate := np.flatnonzero(solution.sensitivity > _SENSITIVE)).size:
            exact = solve(models.batch_of([options[i] for i in delicate], context.prepared))
            for whole, part in zip(solution, exact, strict=True):
                whole[delicate] = part

        models_ = np.column_stack([batch.widths, batch.beta])
        _, first, column = np.unique(models_, axis=0, return_index=True, return_inverse=True)
        lines = thresholds(batch.take(first))
        rho = batch.rhos[-1]
        mmse, reached = (batch.error(x)[:, -1] for x in (solution.optimal, solution.uninformed))
        phase = np.where(mmse == rho, "impossible", "easy")
        return records(
            len(points),
            rho_v=rho,
            mmse_v=mmse,
            mse_amp=reached,
            phase=np.where(reached > mmse + 1e-9 * rho, "hard", phase),
            delta_c=batch.delta_c,
            **{name: line[column] for name, line in lines._asdict().items()},
            delta_pca=batch.delta_pca,
            status=np.where(solution.converged, "converged", "iteration_limit"),
        )


METHOD = PhaseDiagram()
