"""A joint prior: a Gaussian mixture in all components at once, for clusters and shared support."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spikecli.core.priors.from_matrix.mixture import (
    ClusterMixture,
    Statistics,
    fit_mixture,
    k_means,
)
from spikecli.core.priors.from_matrix.protocol import (
    PENALTY,
    FittedPrior,
    Message,
    Part,
    RowPosterior,
    Structure,
    normalise,
    polar,
    unresolved,
)
from spikecli.core.priors.from_matrix.scalar import describe
from spikecli.core.types import Floats

_ROWS_FITTED = 4000
"""The search sees at most this many rows, which is enough for the largest count of clusters."""
_COUNTS = (2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64)
_ROWS_PER_CLUSTER = 10
_MISSES = 2
"""The search for a count stops when so many in a row each fail to gain a nat."""
_SHELLS = (0.7, 0.95)
"""Quantiles of the radius at which concentric clusters start, for rows that are sparse or heavy."""
_COLD_STEPS, _WARM_STEPS = 30, 6
_LEAST_SHARE = 1e-12
"""A row with less of a chance to be in a cluster is left out of that cluster's sums."""
_CONCENTRIC = 0.3
"""Clusters whose centres hold less than this share of the variance are shells, not groups."""
_BACKGROUND = 0.7
"""A narrow cluster with more than this share of the rows is the zero of a sparse prior."""


@dataclass(frozen=True)
class JointPrior:
    """θ is drawn from one of the clusters of `mixture`."""

    mixture: ClusterMixture

    @staticmethod
    def fit(message: Message, previous: FittedPrior | None, seed: int) -> "JointPrior":
        """The best of the previous mixture, concentric shells, and groups of any count."""
        search = _Search(message, previous, seed)
        search.try_count(1, tied=True)
        search.try_shells()
        search.try_counts()
        return search.best()

    @staticmethod
    def fit_groups(
        message: Message, previous: FittedPrior | None, seed: int, count: int | None = None
    ) -> "JointPrior":
        """The best mixture whose clusters are groups of rows: `count` of them, if that is given."""
        search = _Search(message, previous, seed)
        if count is None:
            search.try_count(1, tied=True)
            search.try_counts()
        else:
            search.try_count(count, tied=True)
            search.try_count(count, tied=False)
        return search.best(count)

    def refit(self, message: Message) -> "JointPrior":
        return _Search(message, self, seed=0).best()

    def score(self, message: Message) -> float:
        return float(self._assign(message)[1].sum()) - PENALTY * self.mixture.parameters

    def memberships(self, message: Message) -> Floats:
        """The probability of each cluster, as (row, cluster)."""
        return normalise(self._log_densities(message)[:-1], axis=0)[0].T

    def posterior(self, message: Message) -> RowPosterior:
        mixture, (rows, rank) = self.mixture, message.values.shape
        shares, _ = self._assign(message)
        members = [np.flatnonzero(share > _LEAST_SHARE) for share in shares]
        clusters = [
            (cluster, mixture.frames[cluster], inside, shares[cluster, inside, None])
            for cluster, inside in enumerate(members)
        ]
        within = np.zeros((rank, rank))
        for cluster, frame, inside, share in clusters:
            kept = self._variances(message.take(inside), cluster)
            within += frame * (share * kept).sum(0) @ frame.T
        axes = np.linalg.eigh(within)[1]

        # The spread of the clusters' means is taken about x, from which they differ little.
        pull, variances = np.zeros((2, rows, rank))
        between = np.zeros((rank, rank))
        for cluster, frame, inside, share in clusters:
            turn, part = frame.T @ axes, message.take(inside)
            own = self._pull(part, cluster) @ turn
            weighted = share * own
            pull[inside] += weighted
            between += weighted.T @ own
            variances[inside] += share * (self._variances(part, cluster) @ turn**2) + weighted * own
        covariance = within + axes @ (between - pull.T @ pull) @ axes.T
        return RowPosterior(message.values - pull @ axes.T, covariance, axes, variances - pull**2)

    def parts(self, message: Message, directions: Floats) -> Iterator[Part]:
        shares, seen = self._assign(message)[0], message.values @ directions
        for cluster, (share, frame) in enumerate(zip(shares, self.mixture.frames, strict=True)):
            turn = frame.T @ directions
            mean = seen - self._pull(message, cluster) @ turn
            lacking = unresolved(self.mixture.variances[cluster], self.mixture.counts[cluster])
            variance = self._variances(message, cluster) @ turn**2
            yield Part(share[:, None], mean, variance, message.gains**2 * (lacking @ turn**2))

    def structure(self) -> Structure:
        counts, means, variances = (
            each[:-1] for each in (self.mixture.counts, self.mixture.means, self.mixture.variances)
        )
        weight = counts / counts.sum()
        between = weight @ ((means - weight @ means) ** 2).sum(1)
        radii = ((means - means[weight.argmax()]) ** 2 + variances).mean(1)
        radial = describe(weight, np.zeros_like(weight), radii)
        is_sparse = radial.kind == "sparse" and weight.max() > _BACKGROUND
        if not is_sparse and between > _CONCENTRIC * (between + weight @ variances.sum(1)):
            return Structure("clustered", count=len(counts))
        return radial

    def _assign(self, message: Message) -> tuple[Floats, Floats]:
        return normalise(self._log_densities(message), axis=0)

    def _log_densities(self, message: Message) -> Floats:
        counts, densities = self.mixture.counts, []
        for cluster, weight in enumerate(counts / counts.sum()):
            residual, total = self._residual(message, cluster)
            misfit = np.vecdot(residual, residual / total) + np.log(total).sum(1)
            densities.append(np.log(weight) - misfit / 2)
        return np.array(densities)

    def _residual(self, message: Message, cluster: int) -> tuple[Floats, Floats]:
        """x less the cluster's mean, and its variance, along the cluster's own axes."""
        frame = self.mixture.frames[cluster]
        residual = message.values @ frame
        residual -= message.gains * (self.mixture.means[cluster] @ frame)
        return residual, 1 + message.gains**2 * self.mixture.variances[cluster]

    def _pull(self, message: Message, cluster: int) -> Floats:
        """x less its posterior mean in the cluster, along the cluster's own axes."""
        residual, total = self._residual(message, cluster)
        return residual / total

    def _variances(self, message: Message, cluster: int) -> Floats:
        """Posterior variances in the cluster, whose mean of k rows adds a variance of 1/k."""
        total = 1 + message.gains**2 * self.mixture.variances[cluster]
        return 1 - (1 - message.gains**2 / self.mixture.counts[cluster]) / total


class _Search:
    """ScalarMixtures fitted to one message from several starts, the previous prior first."""

    def __init__(self, message: Message, previous: FittedPrior | None, seed: int) -> None:
        self.message, sample = message, message.sample(_ROWS_FITTED)
        self.statistics = Statistics.of(sample)
        self.points = sample.values / sample.gains
        self.points = self.points - self.points.mean(0)
        self.rng = np.random.default_rng(seed)
        self.is_first = previous is None
        self.fits: list[tuple[float, ClusterMixture]] = []
        if isinstance(previous, JointPrior):
            self._try(previous.memberships(sample).T, previous.mixture.tied, _WARM_STEPS)

    def best(self, count: int | None = None) -> JointPrior:
        """The best fit. If a count is wanted, those that lost a cluster to EM come last."""
        _, mixture = max(self.fits, key=lambda fit: (fit[1].clusters == count, fit[0]))
        values, gains = self.message
        if len(values) <= _ROWS_FITTED:
            return JointPrior(mixture)
        # A sample's error in the means, shared by all rows, would pass for a faint component.
        shares = JointPrior(mixture).memberships(self.message)
        counts, means = mixture.counts.copy(), mixture.means.copy()
        counts[:-1] = np.maximum(shares.sum(0), 1)
        means[:-1] = shares.T @ (gains * values) / (shares * gains**2).sum(0)[:, None]
        return JointPrior(mixture._replace(counts=counts, means=means))

    def try_shells(self) -> None:
        radii = (polar(self.points) ** 2).sum(1)
        shell = np.searchsorted(np.quantile(radii, _SHELLS), radii)
        self._try(np.eye(len(_SHELLS) + 1)[:, shell], tied=False, steps=_COLD_STEPS)

    def try_counts(self) -> None:
        rows, rank = self.points.shape
        # Groups in general position fill one dimension fewer than their count, so that count
        # can win outright after all smaller ones have failed.
        natural = rank + 1
        for tied in (False, True):
            best, misses = -np.inf, 0
            for count in sorted({*_COUNTS, natural}):
                wanted = misses < _MISSES or (tied and count == natural)
                if wanted and count <= max(rows // _ROWS_PER_CLUSTER, 2):
                    score = self.try_count(count, tied)
                    best, misses = max(best, score), 0 if score > best + 1 else misses + 1

    def try_count(self, count: int, tied: bool) -> float:
        # Whitening shows groups that a strong, plain component hides. Searches try both views.
        points = polar(self.points) if tied and not self.is_first else self.points
        return self._try(k_means(points, count, self.rng), tied, _COLD_STEPS)

    def _try(self, memberships: Floats, tied: bool, steps: int) -> float:
        rival = max((score for score, _ in self.fits), default=-np.inf)
        mixture, score = fit_mixture(self.statistics, memberships, tied, steps, rival)
        self.fits.append((score, mixture))
        return score
