"""The basis of a spike's columns, which the matrix leaves open and only the priors decide.

UVᵀ is the same for UG and VG⁻ᵀ, with any invertible G, and VVᵀ for any orthogonal G. At a small Δ,
AMP moves along G by about Δ in a step, and it never crosses to a reflection. So G is fitted
directly, to maximise the evidence of AMP's messages, Σ log Z(BG, GᵀAG) over the rows of both
factors. Its gradient vanishes at AMP's fixed points, so the fit changes which one is reached and
how soon, but not where they are.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, expm_frechet

from spikecli.core.linalg.symmetric import power
from spikecli.core.priors.named.vector import RowPrior
from spikecli.core.types import Floats

_LEAST_CURVATURE = 1e-3
"""Added to the Fisher information per row, which is zero along a symmetry of the priors."""
_PRECISION, _ROUGH_PRECISION = 1e-5, 3e-3
"""The gradient at which a fit stops, in standard errors of a single row; and one of a search."""
_MOST_EVALUATIONS = 25
_LONGEST = 1.0
"""How far log G may move along each direction in one fit, where the evidence is nearly flat."""
_SHARP = 3.0
"""The ratio of signal to noise in a row's message above which a direction counts as known."""
_SEARCH_ROWS = 2000
"""Rows that are enough to tell one basis from another, roughly."""
_TRIED, _CLIMBED = 48, 4
"""Random bases whose evidence is compared, and the best of them from which a search climbs."""
_BLURS = 0.1 ** np.arange(1, 13)
"""Shares of the rows' power by which a search blurs sharp messages, to widen a narrow peak."""
CLEAR_GAIN = 0.5
"""The log evidence by which another basis must win. One that a symmetry gives wins by nothing."""


class RowMessage(NamedTuple):
    """(B, A), and the prior of the rows that receive it."""

    prior: RowPrior
    b: Floats
    a: Floats

    def turned(self, basis: Floats) -> "RowMessage":
        return RowMessage(self.prior, self.b @ basis, basis.T @ self.a @ basis)

    def row_moment(self) -> Floats:
        """The posterior's E vvᵀ, averaged over rows."""
        means, covariance = self.prior.denoise(self.b, self.a)
        return means.T @ means / len(means) + covariance

    def blurred(self, spread: Floats) -> "RowMessage":
        """The first rows' message, as if their noise had the covariance `spread` more."""
        shrink = np.linalg.inv(np.eye(len(spread)) + spread @ self.a)
        return RowMessage(self.prior, self.b[:_SEARCH_ROWS] @ shrink, self.a @ shrink)


def turned(messages: Sequence[RowMessage], basis: Floats) -> list[RowMessage]:
    """The message to v, and to u if there is one, in the basis G."""
    bases = (basis, np.linalg.inv(basis).T)
    return [message.turned(one) for message, one in zip(messages, bases, strict=False)]


def sharp_directions(messages: Sequence[RowMessage], delta: float) -> Floats:
    """The projector on the directions in which both factors are well known.

    Only there is AMP slow to move the basis, and the evidence a fair guide to where it would go.
    """
    v, u = messages[0], messages[-1]
    left = power(u.a, 0.5)
    snrs, axes = np.linalg.eigh(delta * left @ v.a @ left)
    sharp = snrs * min(1, len(v.b) / len(u.b)) > _SHARP
    kept = left @ axes[:, sharp]
    return delta * (kept / snrs[sharp]) @ kept.T @ v.a


def nearest_basis(
    messages: Sequence[RowMessage], within: Floats, precision: float = _PRECISION
) -> Floats:
    """The G at the maximum of the evidence uphill from the identity, in the projector's range."""
    from scipy.optimize import minimize

    rank, rows = len(within), sum(len(message.b) for message in messages)
    if not len(moves := _moves(within, orthogonal=len(messages) == 1)):
        return np.eye(rank)
    # In units of the Fisher information, since a point mass is 1/Δ times stiffer than a Gaussian.
    curvatures, axes = np.linalg.eigh(moves @ _fisher(messages) @ moves.T / rows)
    units = np.sqrt(np.abs(curvatures) + _LEAST_CURVATURE)
    moves = (axes / units).T @ moves

    def loss(x: Floats) -> tuple[float, Floats]:
        exponent = (x @ moves).reshape(rank, rank)
        evidence, gradient = _evidence(turned(messages, basis := expm(exponent)))
        pulled = expm_frechet(exponent.T, np.linalg.solve(basis.T, gradient), compute_expm=False)
        return -evidence / rows, -moves @ pulled.ravel() / rows

    found = minimize(
        loss,
        np.zeros(len(moves)),
        jac=True,
        method="L-BFGS-B",
        bounds=np.outer(units, (-_LONGEST, _LONGEST)),
        options={"gtol": precision, "ftol": 0, "maxfun": _MOST_EVALUATIONS},
    )
    return expm((found.x @ moves).reshape(rank, rank))


def better_basis(messages: Sequence[RowMessage], rng: np.random.Generator) -> Floats | None:
    """A G at a clearly higher maximum of the evidence than the identity, if a search finds one."""
    moments = [message.row_moment() for message in messages]
    sharpness = max(np.vdot(m.a, moment) for m, moment in zip(messages, moments, strict=True))
    ladder = [
        [m.blurred(blur * moment) for m, moment in zip(messages, moments, strict=True)]
        for blur in (*_BLURS[_BLURS * sharpness > 1], 0)
    ]
    starts = _orthogonal_starts(messages[0].prior.second_moment, rng)
    if len(messages) > 1:  # any G is allowed, so each start gives v the prior's second moment
        starts = (
            _full_root(moments[0])
            @ starts
            @ np.linalg.inv(_full_root(messages[0].prior.second_moment))
        )
    scores = [_evidence(turned(ladder[0], start))[0] for start in starts]
    best, to_beat = None, _evidence(messages)[0] + CLEAR_GAIN
    for basis in starts[np.argsort(scores)[-_CLIMBED:]]:
        for rung in (*ladder, messages):
            basis = basis @ nearest_basis(turned(rung, basis), np.eye(len(basis)), _ROUGH_PRECISION)
        if (evidence := _evidence(turned(messages, basis))[0]) > to_beat:
            best, to_beat = basis, evidence
    return best


def _evidence(messages: Sequence[RowMessage]) -> tuple[float, Floats]:
    """Σ log Z, and its gradient in G at the identity."""
    total, gradients = 0.0, []
    for prior, b, a in messages:
        means, covariance, log_evidence = prior.posterior(b, a)
        total += log_evidence
        gradients.append((b - means @ a).T @ means - len(b) * a @ covariance)
    return total, gradients[0] - sum(gradient.T for gradient in gradients[1:])


def _fisher(messages: Sequence[RowMessage]) -> Floats:
    """About the sum over rows of the squares of their gradients, on `G.ravel()`."""
    total = np.zeros((messages[0].a.size,) * 2)
    for (prior, b, a), order in zip(messages, ("nij", "nji"), strict=False):
        means, covariance = prior.denoise(some := b[:_SEARCH_ROWS], a)
        gradients = (some - means @ a)[..., None] * means[:, None] - a @ covariance
        flat = np.einsum(f"nij->{order}", gradients).reshape(len(some), -1)
        total += len(b) / len(some) * flat.T @ flat
    return total


def _moves(within: Floats, orthogonal: bool) -> Floats:
    """Orthonormal directions in which log G may move, each flattened into a row."""
    moves = within @ np.eye(within.size).reshape(-1, *within.shape) @ within
    if orthogonal:
        moves = moves - moves.mT
    _, sizes, directions = np.linalg.svd(moves.reshape(within.size, -1))
    return directions[sizes > 0.5]  # those of a projector are 0, or at least 1


def _orthogonal_starts(moment: Floats, rng: np.random.Generator) -> Floats:
    """Reflections that keep the prior's second moment, or swap two columns; and random bases."""
    identity = np.eye(len(moment))
    swaps = ((one - other) / 2**0.5 for one, other in combinations(identity, 2))
    normals = np.array([*np.linalg.eigh(moment)[1].T, *identity, *swaps])
    left, _, right = np.linalg.svd(rng.standard_normal((_TRIED, *moment.shape)))
    return np.array(
        [identity, *(identity - 2 * normals[:, None] * normals[..., None]), *(left @ right)]
    )


def _full_root(moment: Floats) -> Floats:
    """The root of a second moment, made invertible where the rows never go."""
    return power(moment + 1e-9 * np.trace(moment) * np.eye(len(moment)), 0.5)
