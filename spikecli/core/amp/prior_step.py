"""The prior's half of a step of AMP: from a message to the spike, down to the latent vector.

A message (B, A) is the likelihood exp(B·v − Σ A v²/2), and A is one number or one for each entry.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spikecli.core.amp.guards import growth, has_blown_up, is_extinct, relative_move
from spikecli.core.ensembles.network import Network
from spikecli.core.priors.denoiser import Precision
from spikecli.core.priors.named.generative import Layer
from spikecli.core.priors.prior import Prior
from spikecli.core.types import Floats

_CHUNK = 16384
"""Entries denoised at once, which stay in the processor's cache."""
_MOST_EP_ROUNDS = 50
_EP_TOLERANCE = 1e-6


class State(NamedTuple):
    """For each level, the spike last: an estimate, its average variance, and its Onsager term.

    The Onsager term is what the matrix above the level returns of the estimate's past: the variance
    times what that matrix's transpose was given. Damping the product, rather than its two factors,
    keeps it exact when the variance changes quickly. `u` is the Wishart model's last estimate of u.
    """

    estimates: list[Floats]
    variances: list[float]
    onsager: list[Floats]
    u: Floats | None = None


def descend(network: Network, b: Floats, a: Precision, state: State) -> tuple[State, Floats]:
    """The new levels, and the spike's variance: its average, or each entry's if `a` is an array.

    The spike's Onsager term is left as it was, since that belongs to the matrix.
    """
    means, variances, sent = [], [], []
    for level, (layer, weights) in reversed(list(enumerate(network.layers))):
        below, least = state.estimates[level], _least_variance(layer, weights.shape)
        omega = weights @ below - state.onsager[level]
        spread = max(state.variances[level], least * network.rhos[level])
        gains = network.gains if level == len(network.weights) - 1 else None
        mean, variance, g, curvature = _denoise(layer, b, a, omega, spread, gains)
        means.append(mean)
        variances.append(variance)
        sent.append(g)
        # −Σg′ and the published ‖g‖² agree on average, but the second is erratic at small Δ.
        a = max(-curvature / len(below), 1e-12)
        b = weights.T @ g + a * below
    last = denoise_entries(network.base, b, a) if np.ndim(a) else network.base.denoise(b, a)
    averages = [float(np.mean(variance)) for variance in (*variances, last[1])]
    onsager = [variance * g for variance, g in zip(averages[1:], sent, strict=True)]
    new = State([*means, last[0]][::-1], averages[::-1], [*onsager[::-1], state.onsager[-1]])
    return new, np.asarray([*variances, last[1]][0])


def change(old: State, new: State, rhos: Sequence[float]) -> float:
    """The relative move of v̂, or the growth of a level if that is larger.

    A level that has died away counts as settled.
    """
    before, after = (np.array([np.linalg.norm(h) for h in one.estimates]) for one in (old, new))
    is_dead = is_extinct(max(before[-1], after[-1]), rhos[-1])
    move = 0.0 if is_dead else relative_move(old.estimates[-1], new.estimates[-1])
    return max(move, growth(before, after, np.array(rhos)))


def has_diverged(state: State, rhos: Sequence[float]) -> bool:
    """A negative variance is a posterior that cannot be normalised, as under a wrong model."""
    return has_blown_up(state.estimates[-1], rhos[-1]) or not state.variances[-1] >= 0


def _least_variance(layer: Layer, shape: tuple[int, int]) -> float:
    """A floor on V/ρ. Only units within √V of a jump tell of the input, so some must always be."""
    rows, columns = shape
    return max(1e-8, (min(20, columns / 8) / rows) ** 2 if layer.activation.has_jump else 0)


def _denoise(
    layer: Layer, b: Floats, a: Precision, omega: Floats, v: float, gains: Floats | None
) -> tuple[Floats, Floats, Floats, float]:
    """The posterior mean and variance of a layer's output times `gains`; g; and Σg′."""
    (mean, variance, g), curvature = (np.empty_like(b) for _ in range(3)), 0.0
    for part in (slice(start, start + _CHUNK) for start in range(0, len(b), _CHUNK)):
        precision = a[part] if np.ndim(a) else a
        if gains is None:
            posterior = layer.denoise(b[part], precision, omega[part], v)
            mean[part], variance[part] = posterior.mean, posterior.variance
        else:
            gain = gains[part]
            posterior = layer.denoise(gain * b[part], precision * gain**2, omega[part], v)
            mean[part], variance[part] = gain * posterior.mean, gain**2 * posterior.variance
        g[part] = posterior.g
        curvature += posterior.dg.sum()
    return mean, variance if np.ndim(a) else variance.mean(), g, curvature


def denoise_entries(prior: Prior, b: Floats, a: Floats) -> tuple[Floats, Floats]:
    """The posterior mean and variance of each entry under exp(Σ b·h − a·h²/2).

    A prior over whole vectors takes one precision only. Expectation propagation (Minka 2001) then
    goes between it and the entries, which gives the exact mean if it is Gaussian.
    """
    if exact := getattr(prior, "denoise_entries", None):
        return exact(b, a)
    field, precision = b, float(a.mean())
    for _ in range(_MOST_EP_ROUNDS):
        mean, variance = prior.denoise(field, precision)
        variance = min(variance, 1 / precision)  # more would make the prior's message improper
        own_field, own_precision = mean / variance - field, 1 / variance - precision
        variances = 1 / (a + own_precision)
        means = (b + own_field) * variances
        if np.linalg.norm(means - mean) <= _EP_TOLERANCE * np.linalg.norm(mean):
            break
        average = float(variances.mean())
        field, precision = means / average - own_field, float(a @ variances / variances.sum())
    return means, variances
