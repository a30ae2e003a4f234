"""Scalar mixtures of Gaussians and points: EM on histograms of many columns, and their shapes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spikecli.core.priors.from_matrix.protocol import (
    LEAST_VARIANCE,
    PENALTY,
    Message,
    Part,
    Structure,
    normalise,
)
from spikecli.core.types import Floats, Indices

_BINS = 32
"""Bins of equal count, merged with as many of equal width, which resolve the tails."""
_GAIN_GROUPS = 4
"""Rows of unequal gain are binned in this many groups, each with one level of noise."""
_EMPTY = 1e-300
_NARROW = 0.1
"""An atom with less than this share of the whole variance reads as a point."""
_ONE_SIDED = 0.9
"""Share of the energy about the point that lies on one side of it, in a non-negative law."""
_HEAVY_KURTOSIS = 3.5
_APART = 0.7
"""Share of the variance that lies between the atoms, in a law that reads as clusters."""


class Histogram(NamedTuple):
    """Bins of x/gain: the rows in each, their mean and variance, and the noise's variance.

    Each array broadcasts to (column, 1, bin). EM on them costs the same for any number of rows.
    """

    rows: Floats
    mean: Floats
    spread: Floats
    noise: Floats

    @staticmethod
    def of(message: Message) -> "Histogram":
        if len(message.gains) == 1:
            count, mean, spread = _bins(message.values / message.gains, _BINS)
            return Histogram(count, mean, spread, message.gains[None] ** -2)
        order = np.argsort(message.gains[:, 0])
        groups = map(message.take, np.array_split(order, min(_GAIN_GROUPS, len(order))))
        tables = []
        for values, gains in groups:
            count, mean, spread = _bins(values / gains, _BINS // 2)
            tables.append([count, mean, spread, np.full_like(count, np.mean(gains**-2))])
        return Histogram(*np.concatenate(tables, axis=-1))

    def repeat(self, times: int) -> "Histogram":
        """Each column `times` in a row, for as many rival fits."""
        count, mean, spread = (np.repeat(each, times, axis=0) for each in self[:3])
        return Histogram(count, mean, spread, self.noise[:1])

    def moments(self) -> tuple[Floats, Floats]:
        """Each column's mean, and its variance less the noise's, as (column, 1, 1)."""
        shares = self.rows / self.rows.sum(2, keepdims=True)
        mean = (shares * self.mean).sum(2, keepdims=True)
        excess = (self.mean - mean) ** 2 + self.spread - self.noise
        return mean, (shares * excess).sum(2, keepdims=True)


class ScalarMixtures(NamedTuple):
    """One law of θ per column. Each array is (column, atom, 1), and unused atoms weigh nothing.

    `free_mean` and `free_variance` mark the values that are fitted.
    """

    weight: Floats
    mean: Floats
    variance: Floats
    free_mean: Floats
    free_variance: Floats

    def take(self, columns: Indices) -> "ScalarMixtures":
        used = (self.weight[columns] > 0).any(axis=(0, 2))
        return ScalarMixtures(*(each[columns][:, used] for each in self))

    def assign(self, bins: Histogram) -> tuple[Floats, Floats]:
        """The E step: how many rows of each bin go to each atom, and each column's likelihood."""
        total = self.variance + bins.noise
        misfit = ((bins.mean - self.mean) ** 2 + bins.spread) / (2 * total)
        shares, likelihood = normalise(self._log_height(total) - misfit, axis=1)
        return shares * bins.rows * (self.weight > 0), (likelihood * bins.rows[:, 0]).sum(1)

    def em_step(self, bins: Histogram) -> "ScalarMixtures":
        """One step of EM. Its M step is Fisher scoring, which is exact when gains are equal."""
        counts, _ = self.assign(bins)
        precision = 1 / (self.variance + bins.noise)
        mean = _average(bins.mean, counts * precision) * self.free_mean
        excess = (bins.mean - mean) ** 2 + bins.spread - bins.noise
        variance = np.maximum(_average(excess, counts * precision**2), LEAST_VARIANCE)
        weight = counts.sum(2, keepdims=True) / bins.rows.sum(2, keepdims=True)
        return self._replace(weight=weight, mean=mean, variance=variance * self.free_variance)

    def posterior(self, message: Message, rows_fitted: int) -> tuple[Part, Floats]:
        """Each atom's posterior as (column, atom, row), and each entry's log-likelihood."""
        values, gains = message.values.T[:, None], message.gains.T
        total, residual = 1 + gains**2 * self.variance, values - gains * self.mean
        pull = residual / total
        shares, likelihood = normalise(self._log_height(total) - residual * pull / 2, axis=1)
        # A mean fitted to k rows has variance 1/k, so even a point admits some error.
        doubt = gains**2 * self.free_mean / np.maximum(self.weight * rows_fitted, 1)
        return Part(shares, values - pull, 1 - (1 - doubt) / total), likelihood

    def parameters(self) -> Floats:
        return ((self.weight > 0) * (1.0 + self.free_mean + self.free_variance)).sum((1, 2)) - 1

    def structures(self) -> list[Structure]:
        return [describe(*column) for column in zip(*(a[..., 0] for a in self[:3]), strict=True)]

    def _log_height(self, total: Floats) -> Floats:
        return np.log(self.weight + _EMPTY) - np.log(total) / 2


def describe(weight: Floats, mean: Floats, variance: Floats) -> Structure:
    """The structure of one scalar mixture. It ignores a shift, since centring adds one."""
    from scipy.special import ndtr

    offset = mean - weight @ mean
    whole = weight @ (offset**2 + variance)
    if np.count_nonzero(weight) == 1 or whole <= LEAST_VARIANCE:
        return Structure("gaussian")
    main = weight.argmax()
    kurtosis = weight @ (offset**4 + 6 * offset**2 * variance + 3 * variance**2) / whole**2
    if kurtosis > _HEAVY_KURTOSIS and variance[main] < _NARROW * whole:
        distance = mean - mean[main]
        energy = weight * (distance**2 + variance)
        at_point = distance**2 + variance < _NARROW * whole
        above = energy @ ndtr(distance / np.sqrt(variance + _EMPTY)) / energy.sum()
        one_sided = max(above, 1 - above) > _ONE_SIDED
        return Structure("non_negative" if one_sided else "sparse", float(weight[~at_point].sum()))
    if weight @ offset**2 > _APART * whole:
        return Structure("clustered", count=int(np.count_nonzero(weight)))
    return Structure("heavy_tailed" if kurtosis > _HEAVY_KURTOSIS else "gaussian")


def _average(values: Floats, weights: Floats) -> Floats:
    return (weights * values).sum(2, keepdims=True) / (weights.sum(2, keepdims=True) + _EMPTY)


def _bins(values: Floats, bins: int) -> Floats:
    """Count, mean and variance, stacked, each as (column, 1, bin)."""
    by_count = np.linspace(0, len(values), bins + 1).astype(int)
    tables = []
    for column in np.sort(values.T):
        by_width = column.searchsorted(np.linspace(column[0], column[-1], bins + 2)[1:-1])
        edges = np.sort(np.append(by_count, by_width))
        count = np.diff(edges)
        mean, square = (
            np.diff(np.append(0, power.cumsum())[edges]) / np.maximum(count, 1)
            for power in (column, column**2)
        )
        tables.append([count, mean, np.maximum(square - mean**2, 0)])
    return np.array(tables).transpose(1, 0, 2)[:, :, None]


class Atom(NamedTuple):
    """One term of a mixture. What is not free is zero."""

    free_mean: bool
    free_variance: bool


ZERO, POINT = Atom(False, False), Atom(True, False)
CENTRED, FREE = Atom(False, True), Atom(True, True)

_NESTED = (
    (CENTRED,),
    (FREE,),
    (ZERO, CENTRED),
    (ZERO, FREE),
    (ZERO, CENTRED, CENTRED),
    (ZERO, FREE, FREE),
    (CENTRED, CENTRED),
    (CENTRED, CENTRED, CENTRED),
    (POINT, FREE),
    (POINT, FREE, FREE),
)
"""A core with ever wider and rarer atoms around it. A free point is a zero that centring moved."""
_SIDE_BY_SIDE = tuple((atom,) * count for atom in (POINT, FREE) for count in (2, 3))
_SHAPES = _NESTED + _SIDE_BY_SIDE
_MOST_ATOMS = max(map(len, _SHAPES))
_RARER = 0.2
"""At the start, each nested atom weighs this share of the one inside it."""
_LEAST_START = 0.1
"""The least variance of θ to start from. EM could not separate atoms that start alike."""
_BODY = [0.02, 0.98]
"""The quantiles between which side-by-side atoms start, clear of strays."""
_HEAD_START = 1.5
"""Nats for the first shape, the plain Gaussian, so that chance rarely beats it."""
_BLURRED = [(CENTRED, CENTRED), (CENTRED, CENTRED, CENTRED)]
"""They are handicapped by as much. Chance would else blur exact zeros into a narrow Gaussian, which
changes the estimate little, but gives every zero a fair chance of being there."""
_CHOOSING_STEPS, _REFITTING_STEPS = 60, 10


@dataclass(frozen=True)
class LearnedShapes:
    """The laws of a product's columns, each with the shape that scored best."""

    mixtures: ScalarMixtures

    @staticmethod
    def choose(message: Message) -> "LearnedShapes":
        noise = float(np.mean(message.gains**-2))
        starts = [_starts(column, noise) for column in (message.values / message.gains).T]
        rivals = ScalarMixtures(*np.concatenate(starts, axis=1)[..., None])
        bins = Histogram.of(message).repeat(len(_SHAPES))
        for _ in range(_CHOOSING_STEPS):
            rivals = rivals.em_step(bins)
        scores = (rivals.assign(bins)[1] - PENALTY * rivals.parameters()).reshape(len(starts), -1)
        scores[:, 0] += _HEAD_START
        scores[:, [*map(_SHAPES.index, _BLURRED)]] -= _HEAD_START
        return LearnedShapes(rivals.take(scores.argmax(1) + len(_SHAPES) * np.arange(len(starts))))

    def refit(self, message: Message) -> "LearnedShapes":
        mixtures, bins = self.mixtures, Histogram.of(message)
        for _ in range(_REFITTING_STEPS):
            mixtures = mixtures.em_step(bins)
        return LearnedShapes(mixtures)


def _starts(column: Floats, noise: float) -> Floats:
    """Where EM starts for every shape: the fields of `ScalarMixtures`, as (field, shape, atom)."""
    signal = max(column.var() - noise, _LEAST_START)
    widest = max(np.max(column**2) / 2, 2 * (signal + noise))
    ordered, narrowest = np.sort(column), noise + signal / 2

    def quantiles(shares: Floats | list[float]) -> Floats:
        return ordered[(np.asarray(shares) * len(ordered)).astype(int)]

    starts = np.zeros((len(ScalarMixtures._fields), len(_SHAPES), _MOST_ATOMS))
    for index, shape in enumerate(_SHAPES):
        count, place = len(shape), np.arange(len(shape))
        if shape in _NESTED:
            weight, mean = _RARER**place, quantiles([0.5])
            variance = narrowest * (widest / narrowest) ** (place / max(count - 1, 1)) - noise
        else:
            # Halfway between equal counts and equal steps, to reach small groups as well.
            low, high = quantiles(_BODY)
            steps = np.linspace(low, high, count)
            weight, mean = np.ones(count), (quantiles((place + 0.5) / count) + steps) / 2
            variance = np.full(count, signal / count**2)
        free_mean, free_variance = np.array(shape).T
        values = weight / weight.sum(), mean * free_mean, variance * free_variance
        starts[:, index, :count] = *values, free_mean, free_variance
    return starts
