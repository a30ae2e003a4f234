"""Clusters: each row is one of the g corners of a simplex, which names its group.

Two corners have the product g − 1 if they are the same and −1 if not, so E vvᵀ = I in g − 1
dimensions, and two groups are the Rademacher prior. By symmetry the overlap is a multiple of the
identity, so the limits are those of a scalar prior (Lesieur, Krzakala and Zdeborová 2017).
"""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import cast

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg import helmert
from scipy.special import log_ndtr

from spikecli.core.linalg.quadrature import gaussian_rule
from spikecli.core.priors.denoiser import TINY, Averages
from spikecli.core.priors.named.vector import VectorPosterior
from spikecli.core.priors.prior import LatentPrior
from spikecli.core.types import Floats, Indices

MOST_GROUPS = 10_000
"""The averages are checked up to here. AMP's arrays have a column for each group."""
_EDGES = np.append(0, 2.0 ** np.arange(-3, 10))
"""Intervals of x = ga, each with its own polynomial. Past the last, no label is ever wrong."""
_NODES = 22
"""Chebyshev nodes in each interval, for 1e-11 at the most groups."""
_MOST_LOGIT = 60
"""As in `Averages.of`: beyond anything that rounding can tell from exact recovery."""
_STEP = 0.25
"""The trapezoid step for a Gumbel variable, whose error is exp(−π²/step)."""
_REACH = 9
"""Standard deviations of a Gaussian that hold all of it but 1e-19."""
_GUMBEL_RANGE = (-5, 50)
"""As much of the largest of up to `MOST_GROUPS` Gumbel variables."""


@dataclass(frozen=True)
class Clusters:
    """Rows that are equally likely to be any corner of the simplex."""

    groups: int

    def __post_init__(self) -> None:
        if not 2 <= self.groups <= MOST_GROUPS:
            raise ValueError(f"clusters need from 2 to {MOST_GROUPS} groups")

    @property
    def rank(self) -> int:
        return self.groups - 1

    @property
    def mean(self) -> Floats:
        return np.zeros(self.rank)

    @property
    def second_moment(self) -> Floats:
        return np.eye(self.rank)

    @cached_property
    def corners(self) -> Floats:
        """A row for each group."""
        return self.groups**0.5 * helmert(self.groups).T

    @property
    def per_dimension(self) -> LatentPrior:
        """The scalar prior with the same limits. It serves state evolution alone."""
        return cast(LatentPrior, _Dimension(self.groups))

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return self.corners[rng.integers(self.groups, size=size)]

    def posterior(self, b: Floats, a: Floats) -> VectorPosterior:
        corners = self.corners
        shares = b @ corners.T - ((corners @ a) * corners).sum(axis=1) / 2
        shares -= (top := shares.max(axis=1, keepdims=True))
        np.exp(shares, out=shares)
        shares /= (total := shares.sum(axis=1, keepdims=True))
        # Summed over pairs of different groups, a small covariance is not lost to cancellation.
        confusion = shares.T @ shares / len(b)
        np.fill_diagonal(confusion, 0)
        covariance = corners.T @ (np.diag(confusion.sum(axis=1)) - confusion) @ corners
        log_evidence = (top + np.log(total / self.groups)).sum()
        return VectorPosterior(shares @ corners, covariance, float(log_evidence))

    def denoise(self, b: Floats, a: Floats) -> tuple[Floats, Floats]:
        return self.posterior(b, a)[:2]

    def labels(self, rows: Floats) -> Indices:
        """The group of each row's nearest corner."""
        return (rows @ self.corners.T).argmax(axis=1)

    def correct(self, a: Floats | float) -> Floats:
        """The share of right labels after messages of precision a·I: E Φ(z + √(ga))^(g−1)."""
        z, weights = gaussian_rule(np.array(0.0), 1, _STEP / 2)
        lead = np.sqrt(self.groups * np.asarray(a))[..., None]
        return np.exp(self.rank * log_ndtr(z + lead)) @ weights / weights.sum()

    def share_correct(self, estimate: Floats, truth: Floats) -> float:
        """The share of rows whose nearest corner is right, with the groups in their best order."""
        from scipy.optimize import linear_sum_assignment

        counts = np.zeros((self.groups, self.groups))
        np.add.at(counts, (self.labels(estimate), self.labels(truth)), 1)
        return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth))


@dataclass(frozen=True)
class _Dimension:
    """One of the g − 1 dimensions of a cluster's row: its share of the overlap and information."""

    groups: int

    rho, mean, third_moment, is_symmetric = 1.0, 0.0, 0.0, True
    seconds = 0.0  # it is interpolated already, and more finely than a batch would

    @property
    def eigenvalues(self) -> Floats:
        return np.ones(1)

    def average(self, a: Floats) -> Averages:
        x = np.minimum(self.groups * a, _EDGES[-1])
        place = np.searchsorted(_EDGES[1:-1], x)
        within = 2 * (x - _EDGES[place]) / np.diff(_EDGES)[place] - 1
        terms = np.cos(np.arccos(within)[:, None] * np.arange(_NODES))
        excess, information = x * np.einsum(
            "vnk,nk->vn", _polynomials(self.groups)[:, place], terms
        )
        log_a = np.log(a + TINY)
        return Averages(np.minimum(log_a + excess, _MOST_LOGIT), log_a, information)


@lru_cache(maxsize=256)
def _polynomials(groups: int) -> Floats:
    """Chebyshev coefficients of (logit − log a)/x and of the information over x, by interval.

    Both are smooth down to x = 0, so the smallest overlaps keep their relative accuracy.
    """
    nodes = chebyshev.chebpts1(_NODES)
    xs = _EDGES[:-1, None] + np.diff(_EDGES)[:, None] * (nodes + 1) / 2
    mmse, information = np.array([_integrals(groups, x) for x in xs.flat]).T.reshape(2, *xs.shape)
    excess = np.log1p(-mmse) - np.log(mmse * xs / groups)
    return (
        np.array([excess, information])
        / xs
        @ np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1)).T
    )


def _integrals(groups: int, x: float) -> tuple[float, float]:
    """The mmse and the information per dimension.

    A draw from the posterior is the group of largest score, once Gumbel noise is added to each.
    The g − 1 wrong scores are independent, so one integral over the right one serves any g.
    """
    log_wrong_below, density, below = _scores(x)
    beaten = -np.expm1((groups - 1) * log_wrong_below)
    return groups / (groups - 1) * density @ beaten, (np.log(groups) - below @ beaten) / (
        groups - 1
    )


@cache
def _scores(x: float) -> tuple[Floats, Floats, Floats]:
    """On a grid of t: log P(a wrong score < t), and the right score's density and P(< t), times dt.

    A wrong score is √x·z plus a Gumbel variable, and the right one is x more. Every sum is of
    positive terms, which keeps the far tails that decide a small mmse.
    """
    spread = x**0.5
    stride = int(np.ceil(_STEP / (0.6 * spread)))  # the Gaussian needs steps below 0.6 of its width
    step, reach = _STEP / stride, _REACH * spread + x / 2
    half = int(reach / step) + 1
    # The right score's Gaussian is moved by whole steps, and then by the rest of x.
    whole, rest = divmod(x, step)
    shifts = step * np.arange(-half, half + 1)
    first, last = (
        int(end / step) for end in np.add(_GUMBEL_RANGE, (-_REACH * spread, x / 2 + reach))
    )
    t = step * np.arange(first - half, last + half + 1)

    def smoothed(values: Floats, centre: float) -> Floats:
        weights = np.exp(-((shifts - centre) ** 2) / (2 * x))
        return np.convolve(values, weights / weights.sum(), "valid")[::stride]

    wrong, right = (np.exp(np.minimum(shift - t, 6)) for shift in (0, whole * step))
    above = np.minimum(smoothed(-np.expm1(-wrong), 0), np.nextafter(1, 0))
    density, below = smoothed(right * np.exp(-right), rest), smoothed(np.exp(-right), rest)
    return np.log1p(-above), _STEP * density, _STEP * below
