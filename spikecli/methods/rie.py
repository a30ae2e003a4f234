"""`rie`: denoising at extensive rank, simulated or on the user's matrix."""

import math
from collections.abc import Sequence
from typing import Any

from spikecli.files.result import Values
from spikecli.methods.base import Context, Cost, Export, Inputs, Method, Point
from spikecli.methods.extensive import data, model, simulation
from spikecli.spec.extensive import RieOptions
from spikecli.spec.sweeps import spaced

_DECOMPOSITION_SECONDS = 4e-10
_STEPS = {"ep": 25, "bigamp": 60}


class Rie(Method[RieOptions]):
    shared = frozenset({"estimator", "max_iter", "tol", "damping"})
    batch_seconds = math.inf

    def defaults(self, corners: Sequence[RieOptions], inputs: Inputs) -> dict[str, list[Any]]:
        return {} if corners[0].data else {"delta": spaced(0.01, 10, 10, log=True)}

    def check(self, options: RieOptions, inputs: Inputs) -> None:
        (data if options.data else model).check(options, inputs)

    def cost(self, options: RieOptions, inputs: Inputs) -> Cost:
        steps = _STEPS.get(options.chosen_estimator, 1)
        if options.data:
            matrix = inputs[options.data]
            size, steps = matrix.dense.size, 1 if matrix.is_complete else _STEPS["ep"]
            seconds = steps * _DECOMPOSITION_SECONDS * size * min(matrix.shape)
            return Cost(0.01 + seconds, 8 * size * (7 if steps == 1 else 14), stored=8 * size)
        atoms = inputs[options.signal].dense.size if options.signal in inputs else 1
        theory = steps * (3e-3 + 1e-6 * atoms**2)
        if options.trials == 0:
            return Cost(theory, stored=2e4 * options.spectrum)
        m, n, p = model.dimensions(options)
        seconds = steps * m * p * (_DECOMPOSITION_SECONDS * min(m, p) + 1e-7) + 4e-11 * m * p * n
        factors = 8 * n * (m + p)
        return Cost(
            theory + seconds,
            8 * 16 * m * p + 3 * factors,
            stored=24 * m + 2e4 + factors * options.factors,
        )

    def export(self, name: str, options: RieOptions, inputs: Inputs) -> Export | None:
        if name != "estimate" or not options.data:
            return None
        rows, columns = inputs[options.data].shape
        return Export({"row": rows, "column": columns})

    def has_curve(self, options: RieOptions) -> bool:
        return not options.data

    def run(self, points: Sequence[Point[RieOptions]], context: Context) -> list[Values]:
        if points[0].options.data:
            return [data.denoise(point.options, context) for point in points]
        return simulation.simulate(points, context)


METHOD = Rie()
