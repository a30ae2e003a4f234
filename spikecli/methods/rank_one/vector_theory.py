"""The theory of rows that are drawn whole from a mixture, whose overlap is a matrix."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from spikecli.core.priors.named.vector import VectorMixture
from spikecli.core.theory import vector_evolution, vector_thresholds
from spikecli.core.theory.thresholds import Thresholds
from spikecli.core.theory.vector_evolution import FixedPoint, VectorLimit, VectorSolution
from spikecli.core.types import Floats
from spikecli.methods.rank_one import noises
from spikecli.methods.rank_one.ranks import Spikes
from spikecli.methods.rank_one.theory import Reached, Solved, Theory
from spikecli.spec.model import ModelOptions

_NO_OVERLAP = 1e-6
"""The share of E vvᵀ from which an uninformed path starts."""


class VectorTheory(Theory):
    """The core sees V times the spikes' scales, which are taken off again here."""

    def __init__(self, settings: Sequence[ModelOptions], spikes: Spikes) -> None:
        assert isinstance(spikes.rows, VectorMixture)
        self._scales, self._factor = spikes.scales, noises.noise_factor(settings[0])
        limits = {one.beta: VectorLimit(spikes.rows, spikes.rows_u, one.beta) for one in settings}
        self._limits = [limits[options.beta] for options in settings]
        self._deltas = [(options.delta or 1.0) * self._factor for options in settings]
        self.rho = self._per_entry(spikes.rows.second_moment)
        self.rho_u = float(np.diag((spikes.rows_u or spikes.rows).second_moment).mean())
        self.delta_c = np.array([limit.delta_c for limit in self._limits]) / self._factor
        self.delta_pca = np.array([limit.delta_pca for limit in self._limits]) / self._factor
        self.delta_scale = self.delta_pca

    def solve(self) -> Solved:
        pairs = sorted(zip(self._limits, self._deltas, strict=True), key=_beta)
        found: dict[tuple[VectorLimit, float], VectorSolution] = {}
        for _, members in groupby(pairs, _beta):
            limits, deltas = zip(*members, strict=True)
            solutions = vector_evolution.solve(limits[0], deltas)
            found |= dict(zip(zip(limits, deltas, strict=True), solutions, strict=True))
        solutions = [found[pair] for pair in zip(self._limits, self._deltas, strict=True)]
        low, high, best = (self._reached(points) for points in zip(*solutions, strict=True))
        return Solved(low, high, best, np.array([one.converged for one in solutions]))

    def reached(self, informed: bool) -> Reached:
        return self._reached(
            [
                vector_evolution.follow(limit, delta, informed * limit.prior.second_moment)
                for limit, delta in zip(self._limits, self._deltas, strict=True)
            ]
        )

    def lines(self) -> list[Thresholds]:
        def in_delta(intervals: Sequence[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
            return tuple((low / self._factor, high / self._factor) for low, high in intervals)

        return [
            Thresholds(in_delta(hard), in_delta(folds), spinodal / self._factor)
            for hard, folds, spinodal in map(vector_thresholds.thresholds, self._limits)
        ]

    def path(self, informed: bool, most_steps: int, size: int | None = None) -> Floats:
        prior, share = self._limits[0].prior, 1.0 if informed else 1 / size if size else _NO_OVERLAP
        known = np.outer(prior.mean, prior.mean) * bool(size)
        start = known + share * (prior.second_moment - known)
        states = vector_evolution.path(self._limits[0], self._deltas[0], start, most_steps)
        return np.array([self._per_entry(q) for q in states])

    def _reached(self, points: Sequence[FixedPoint]) -> Reached:
        def matrix_error(point: FixedPoint) -> float:
            """tr(R_u R − Q_u Q), without subtracting."""
            q_u = point.overlap if point.overlap_u is None else point.overlap_u
            error_u = point.error if point.error_u is None else point.error_u
            return float(np.vdot(q_u + error_u, point.error) + np.vdot(error_u, point.overlap))

        overlaps_u = [np.diag(p.overlap_u).mean() for p in points if p.overlap_u is not None]
        return Reached(
            np.array([self._per_entry(point.overlap) for point in points]),
            np.array([self._per_entry(point.error) for point in points]),
            np.array([matrix_error(point) for point in points]),
            np.array([point.information for point in points]),
            np.array(overlaps_u) if overlaps_u else None,
        )

    def _per_entry(self, moment: Floats) -> float:
        return float(np.mean(np.diag(moment) / self._scales**2))


def _beta(pair: tuple[VectorLimit, float]) -> float:
    return pair[0].beta
