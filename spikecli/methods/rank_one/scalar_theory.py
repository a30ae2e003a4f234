"""The theory of models with one overlap per level: one spike, independent spikes, and clusters."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from spikecli.core.priors.named.clusters import Clusters
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.theory import fixed_points
from spikecli.core.theory.state_evolution import (
    CEILING,
    UNINFORMED,
    ModelBatch,
    WishartBatch,
    make_batch,
)
from spikecli.core.theory.structured import with_noise
from spikecli.core.theory.thresholds import Thresholds, thresholds
from spikecli.core.types import Floats
from spikecli.methods.base import Inputs
from spikecli.methods.rank_one import models, noises
from spikecli.methods.rank_one.theory import Reached, Solved, Theory
from spikecli.spec.model import CLUSTERS, ModelOptions

_SENSITIVE = 10
"""Beside a fold a table's error is amplified. By more than this, the cell does without it."""


class ScalarTheory(Theory):
    """The batch has a row for each model and each distinct strength s, at Δ/s²."""

    def __init__(
        self,
        settings: Sequence[ModelOptions],
        inputs: Inputs,
        tabulated: bool = False,
        priors: Sequence[LayeredPrior] | None = None,
    ) -> None:
        """`tabulated` interpolates the denoisers. `priors` replace those that the settings name."""
        first = settings[0]
        self._settings, self._inputs, self._tabulated = settings, inputs, tabulated
        self._priors = priors or [models.prior_of(options, inputs) for options in settings]
        self._clusters = Clusters(first.groups) if first.prior == CLUSTERS else None
        self._strengths, self._counts = np.unique(first.spike_strengths, return_counts=True)
        self._batch = batch = self._make_batch(tabulated)
        chi = np.repeat([prior.chi for prior in self._priors], len(self._strengths))
        self.rho, self.rho_u = batch.rho, getattr(batch, "rho_u", batch.rho)
        self.delta_c, self.delta_pca = map(self._strongest, (batch.delta_c, batch.delta_pca))
        has_mean = np.isnan(self.delta_c).any()
        self.delta_scale = self._strongest(batch.critical_noise(chi)) if has_mean else self.delta_c

    def solve(self) -> Solved:
        solution = fixed_points.solve(self._batch)
        if self._tabulated and (delicate := np.flatnonzero(solution.sensitivity > _SENSITIVE)).size:
            exact = fixed_points.solve(self._make_batch(tabulated=False).take(delicate))
            for whole, part in zip(solution, exact, strict=True):
                whole[delicate] = part
        return Solved(
            self._reached(solution.uninformed),
            self._reached(solution.informed),
            self._reached(solution.optimal, with_information=not self._tabulated),
            np.asarray(self._by_model(solution.converged).all(axis=1)),
        )

    def reached(self, informed: bool) -> Reached:
        start = np.full(len(self._batch), CEILING if informed else UNINFORMED)
        return self._reached(fixed_points.follow(self._batch, start).x)

    def lines(self) -> list[Thresholds]:
        strongest = self._batch.take(self._strongest(np.arange(len(self._batch))))
        ratios = (self._strengths / self._strengths[-1]) ** 2
        return [_of_all_spikes(lines, ratios.tolist()) for lines in thresholds(strongest)]

    def path(self, informed: bool, most_steps: int, size: int | None = None) -> Floats:
        start: Floats = np.full(len(self._batch.rhos), CEILING if informed else UNINFORMED)
        if size and not informed:
            # A start with no information still has the overlap of its mean, and that of chance.
            shares = np.array([level.mean**2 / level.rho for level in self._priors[0].levels])
            shares = np.pad(shares, (0, len(start) - len(shares)), "edge")
            start = logit(shares + (1 - shares) / size)
        paths = [
            fixed_points.path(self._batch.take(np.array([row])), start, most_steps)
            for row in range(len(self._strengths))
        ]
        longest = max(map(len, paths))
        padded = [np.pad(one, (0, longest - len(one)), "edge") for one in paths]
        return np.average(padded, axis=0, weights=self._counts)

    def potential(self, overlaps: Floats) -> Floats:
        each = fixed_points.potential(self._batch.take(np.zeros(1, int)), overlaps)
        return each * self._counts[0] * models.length_factor(self._settings[0])

    def _make_batch(self, tabulated: bool) -> ModelBatch:
        first, spikes = self._settings[0], len(self._strengths)
        turns = np.array([models.length_factor(options) for options in self._settings])
        priors = [prior for prior in self._priors for _ in range(spikes)]
        batch = make_batch(
            priors,
            models.u_of(first),
            np.repeat([options.beta for options in self._settings] / turns**2, spikes),
            np.repeat([options.delta or 1.0 for options in self._settings], spikes),
            tabulated,
            noises.noise_factor(first) / np.outer(turns, self._strengths**2).ravel(),
        )
        return with_noise(batch, noises.noise_of(first, self._inputs), priors)

    def _reached(self, x: Floats, with_information: bool = False) -> Reached:
        batch, overlap = self._batch, self._batch.overlap(x)[:, -1]
        information = correct = None
        if with_information:
            turns = [models.length_factor(options) for options in self._settings]
            information = self._by_model(batch.information(x)) @ self._counts * turns
        if self._clusters:
            correct = self._clusters.correct(np.exp(batch.log_signal(x)) * (overlap > 0))
        return Reached(
            self._mean(overlap),
            self._mean(batch.error(x)[:, -1]),
            self._by_model(batch.matrix_error(x)) @ (self._counts * self._strengths**2),
            information,
            self._mean(batch.q_u(x)) if isinstance(batch, WishartBatch) else None,
            correct,
        )

    def _by_model(self, values: Floats) -> Floats:
        return values.reshape(-1, len(self._strengths))

    def _strongest(self, values: Floats) -> Floats:
        return self._by_model(values)[:, -1]

    def _mean(self, values: Floats) -> Floats:
        return self._by_model(values) @ (self._counts / self._counts.sum())


def _of_all_spikes(lines: Thresholds, ratios: list[float]) -> Thresholds:
    """The strongest spike's lines, with those of the others, which lie at `ratios` times theirs."""

    def scaled(intervals: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
        return sorted((low * ratio, high * ratio) for low, high in intervals for ratio in ratios)

    hard: list[tuple[float, float]] = []
    for low, high in scaled(lines.hard):
        if hard and low <= hard[-1][1]:
            low, high = hard[-1][0], max(high, hard.pop()[1])
        hard.append((low, high))
    return Thresholds(tuple(hard), tuple(scaled(lines.folds)), lines.spinodal)
