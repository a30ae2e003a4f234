"""An averaged denoiser, interpolated. It depends on (A, q) alone, so it serves every model."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from spikecli.core.priors.denoiser import Averages
from spikecli.core.types import Floats

AveragedDenoiser = Callable[[Floats, Floats], Averages]
"""From log A, and the logit x of the input's overlap, to the averages."""

_NODES = 13
"""Chebyshev nodes along each side of a tile."""
_SIDE = 4.0
"""The side of an unsplit tile, in log A and in x."""
_ORIGIN = -100.37  # no starting point of an iteration lies on the edge of a tile
_TOLERANCE = 2e-6
"""The largest last coefficient of a tile that is kept."""
_SPLITS = 3
"""Halvings of a tile before the denoiser itself is called."""


class ChebyshevTiles:
    """A piecewise Chebyshev interpolant, built where it is first needed, so it never extrapolates.

    A tile whose last coefficients are not small is split, and in the end the denoiser itself is
    called. Tiles have fixed places: a value does not depend on what else was asked for.
    """

    def __init__(self, denoiser: AveragedDenoiser, depends_on_x: bool = True) -> None:
        self._denoiser = denoiser
        self._counts = (_NODES, _NODES if depends_on_x else 1)
        self._tiles: dict[tuple[int, int, int], Floats | None] = {}

    def __call__(self, log_a: Floats, x: Floats) -> Averages:
        return Averages(*self._evaluate(np.array([log_a, x]), 0))

    def _evaluate(self, at: Floats, depth: int) -> Floats:
        if depth > _SPLITS:
            return np.array(self._denoiser(at[0], at[1]))
        place, within = np.divmod((at - _ORIGIN) * (2**depth / _SIDE), 1)
        codes = (place[0] * 4096 + place[1]).astype(int)
        order = np.argsort(codes, kind="stable")
        values = np.empty((3, len(codes)))
        first = chebyshev.chebvander(2 * within[0, order] - 1, self._counts[0] - 1)
        second = chebyshev.chebvander(2 * within[1, order] - 1, self._counts[1] - 1)
        found, starts = np.unique(codes[order], return_index=True)
        for code, start, stop in zip(
            found.tolist(), starts, [*starts[1:], len(codes)], strict=True
        ):
            rows, tile = order[start:stop], self._tile(depth, *divmod(code, 4096))
            if tile is None:
                values[:, rows] = self._evaluate(at[:, rows], depth + 1)
            else:
                along = tile @ second[start:stop].T
                values[:, rows] = np.einsum("vin,in->vn", along, first[start:stop].T)
        return values

    def _tile(self, depth: int, i: int, j: int) -> Floats | None:
        if (depth, i, j) not in self._tiles:
            nodes = [chebyshev.chebpts1(count) for count in self._counts]
            side = _SIDE / 2**depth
            lines = [_ORIGIN + side * (k + (t + 1) / 2) for k, t in zip((i, j), nodes, strict=True)]
            log_a, x = np.meshgrid(*lines, indexing="ij")
            values = np.reshape(self._denoiser(log_a.ravel(), x.ravel()), (3, *self._counts))
            left, right = (np.linalg.inv(chebyshev.chebvander(t, len(t) - 1)) for t in nodes)
            tile = left @ values @ right.T
            last = np.abs(tile[:, -1]).sum(axis=1) + np.abs(tile[:, :, _NODES - 1 :]).sum(
                axis=(1, 2)
            )
            # Far from x = 0 an error in a logit is a much smaller one in the overlap.
            slack = np.exp(np.clip(np.abs(values[0]).min() / 2 - 6, 0, 50))
            self._tiles[depth, i, j] = tile if last.max() < _TOLERANCE * slack else None
        return self._tiles[depth, i, j]
