"""EM for a Gaussian mixture seen through unit noise, and k-means to start it.

The mixture is fitted as the law of x, with no variance below the noise's. That is exact
deconvolution, and keeps the M step closed. Gains move the centres; within a cluster, EM takes
them at their mean square, which is 1.
"""

from typing import NamedTuple

import numpy as np

from spikecli.core.priors.from_matrix.protocol import LEAST_VARIANCE, PENALTY, Message, normalise
from spikecli.core.types import Floats

_SMALLEST_CLUSTER = 1.5
"""A cluster of one row would only repeat that row's noise."""
_SETTLED = 0.05
"""EM stops when a step changes the log-likelihood by fewer nats."""
_STRAY_WIDTH = 2
"""The variance of the cluster for strays, over that of all rows."""
_SEEDING_TRIES, _LLOYD_STEPS = 6, 5
_TINY = 1e-12


class ClusterMixture(NamedTuple):
    """Clusters of θ: the rows in each, its mean, and its `variances` along its `frames`' columns.

    The last is a wide one of a single row, so that a stray is not pulled to a distant point.
    `tied` says that the others share one covariance.
    """

    counts: Floats
    means: Floats
    frames: Floats
    variances: Floats
    tied: bool
    parameters: float

    @property
    def clusters(self) -> int:
        return len(self.counts) - 1


class Statistics(NamedTuple):
    """Each row's 1, gain², gain·x and upper triangle of xxᵀ: an E or M step is one product."""

    table: Floats
    upper: tuple[Floats, ...]

    @staticmethod
    def of(message: Message) -> "Statistics":
        values, gains = message
        first, second = upper = np.triu_indices(values.shape[1])
        ones = np.ones((len(values), 1))
        columns = ones, ones * gains**2, gains * values, values[:, first] * values[:, second]
        return Statistics(np.hstack(columns), upper)

    def totals(self, memberships: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Each cluster's sums of 1, gain², gain·x and xxᵀ."""
        (first, second), sums = self.upper, memberships @ self.table
        rank = first[-1] + 1
        products = np.empty((len(sums), rank, rank))
        products[:, first, second] = products[:, second, first] = sums[:, 2 + rank :]
        return sums[:, 0], sums[:, 1], sums[:, 2 : 2 + rank], products

    def log_densities(self, mixture: ClusterMixture) -> Floats:
        """The log of each cluster's weight times its density, as (cluster, row)."""
        (first, second), total = self.upper, 1 + mixture.variances
        precisions = mixture.frames / total[:, None] @ mixture.frames.mT
        linear = np.matvec(precisions, mixture.means)
        coefficients = (
            np.log(mixture.counts / mixture.counts.sum()) - np.log(total).sum(1) / 2,
            -np.vecdot(linear, mixture.means) / 2,
            linear,
            -precisions[:, first, second] * np.where(first == second, 0.5, 1),
        )
        return np.column_stack(coefficients) @ self.table.T


def fit_mixture(
    statistics: Statistics, memberships: Floats, tied: bool, steps: int, rival: float
) -> tuple[ClusterMixture, float]:
    """EM from `memberships`, which is (cluster, row): the mixture, and its score.

    It gives up once its pace could not take it to the `rival` score in the steps that are left.
    """
    everyone = np.ones((1, len(statistics.table)))
    rows, centre, scatter = _centre(*statistics.totals(everyone))
    stray = centre, *np.linalg.eigh(_STRAY_WIDTH * scatter / rows)
    likelihood = -np.inf
    for remaining in reversed(range(steps)):
        large = memberships.sum(1) > _SMALLEST_CLUSTER
        totals = statistics.totals(memberships[large] if large.any() else everyone)
        mixture = _maximise(*_centre(*totals), tied, stray)
        shares, by_row = normalise(statistics.log_densities(mixture), axis=0)
        memberships, before, likelihood = shares[:-1], likelihood, float(by_row.sum())
        score, pace = likelihood - PENALTY * mixture.parameters, abs(likelihood - before)
        if pace < _SETTLED or (remaining and score + remaining * pace < rival):
            break
    return mixture, score


def k_means(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Hard memberships as (cluster, row), from greedy k-means++ and a few steps of Lloyd's."""
    squares = np.vecdot(points, points)

    def distances(centres: Floats) -> Floats:
        return squares - 2 * centres @ points.T + np.vecdot(centres, centres)[:, None]

    centres = points[rng.integers(len(points), size=1)]
    nearest = np.maximum(distances(centres)[0], _TINY)
    for _ in range(count - 1):
        tries = points[rng.choice(len(points), _SEEDING_TRIES, p=nearest / nearest.sum())]
        outcomes = np.clip(distances(tries), _TINY, nearest)
        best = outcomes.sum(1).argmin()
        centres, nearest = np.vstack([centres, tries[best]]), outcomes[best]
    for _ in range(_LLOYD_STEPS):
        memberships = np.eye(count)[:, distances(centres).argmin(0)]
        centres = memberships @ points / np.maximum(memberships.sum(1), 1)[:, None]
    return memberships


def _centre(
    counts: Floats, powers: Floats, sums: Floats, products: Floats
) -> tuple[Floats, Floats, Floats]:
    """Counts, means, and the scatter about those means."""
    means = sums / powers[:, None]
    return counts, means, products - sums[:, :, None] * means[:, None]


def _maximise(
    counts: Floats, means: Floats, scatters: Floats, tied: bool, stray: tuple[Floats, ...]
) -> ClusterMixture:
    """The M step. A free covariance leans on the pooled one, by one row per dimension."""
    clusters, rank = means.shape
    pooled = scatters.sum(0) / counts.sum()
    support = counts.sum(keepdims=True) if tied else counts + rank
    covariances = pooled[None] if tied else (scatters + rank * pooled) / support[:, None, None]
    totals, frames = np.linalg.eigh(covariances)

    # Eigenvalues below the Marchenko–Pastur edge are noise: they share one value, and their
    # directions cost no parameters.
    is_noise = totals < (1 + np.sqrt(rank / support[:, None])) ** 2
    level = (totals * is_noise).sum(1) / np.maximum(is_noise.sum(1), 1)
    totals, spikes = np.where(is_noise, level[:, None], totals), rank - is_noise.sum(1)
    in_covariances = np.sum(spikes * rank - spikes * (spikes - 1) / 2 + (level > 1))

    source = np.zeros(clusters, dtype=int) if tied else np.arange(clusters)
    stray_mean, stray_totals, stray_frame = stray
    return ClusterMixture(
        counts=np.append(counts, 1),
        means=np.concatenate([means, stray_mean]),
        frames=np.concatenate([frames[source], stray_frame]),
        variances=np.maximum(np.concatenate([totals[source], stray_totals]) - 1, LEAST_VARIANCE),
        tied=tied,
        parameters=clusters * (rank + 1) - 1 + float(in_covariances),
    )
