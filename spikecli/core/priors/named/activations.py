"""The activations that have a name, and any vectorised function as one."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from spikecli.core.linalg.quadrature import gaussian_rule
from spikecli.core.priors.denoiser import Posterior, Precision
from spikecli.core.priors.named.activation import Activation
from spikecli.core.priors.named.piecewise import Linear, Piecewise, Sign
from spikecli.core.types import Floats

_REACH = 24.0
"""The function is examined for inputs up to this size."""
_MOST_NODES = 3e9
"""An average that needs more evaluations is refused, since it would seem to hang."""
_CHUNK = 200_000
"""Evaluations at once, to bound the memory."""


class Function(Activation):
    """Kinks and jumps are located first, since quadrature across one loses most of its digits."""

    seconds = 1e-2

    def __init__(self, function: Callable[[Floats], Floats]) -> None:
        self._function = function
        self.kinks = _find_kinks(self)
        ends = np.array([-_REACH, *self.kinks, _REACH])
        pieces = _smooth_intervals(self, np.column_stack([ends[:-1] + 1e-8, ends[1:] - 1e-8]))
        widths = np.diff(pieces)[:, 0]
        split = widths[~np.isin(pieces[:, 0], ends + 1e-8) | ~np.isin(pieces[:, 1], ends - 1e-8)]
        self._scale = float(np.clip(split.min(initial=1), 0.02, 1))

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(self._function(x.ravel()), dtype=float).reshape(x.shape)

    def _step(self, a: float, v: float, reach: float) -> float:
        """Spacing in (x − ω)/√V that resolves the prior, the function and the likelihood."""
        x = np.linspace(-reach, reach, 401)
        smooth = np.diff(np.searchsorted(self.kinks, x)) == 0
        slope = np.abs(np.diff(self(x)))[smooth].max() / (x[1] - x[0])
        return float(0.5 / np.sqrt(1 + (a * slope**2 + 4 / self._scale**2) * v))

    def denoise(self, b: Floats, a: Precision, omega: Floats, v: float) -> Posterior:
        a = np.broadcast_to(a, b.shape)
        step = self._step(a.max(), v, np.abs(omega).max() + 4 * v**0.5)
        rows = int(_CHUNK * step / 16) + 1
        parts = []
        for part in (slice(start, start + rows) for start in range(0, len(omega), rows)):
            t, weights = gaussian_rule(omega[part], v**0.5, step, self.kinks)
            h = self(omega[part, None] + v**0.5 * t)
            exponent = np.where(weights > 0, (b[part, None] - a[part, None] * h / 2) * h, -np.inf)
            shares = weights * np.exp(exponent - exponent.max(axis=1, keepdims=True))
            total = shares.sum(axis=1)
            mean, shift = np.vecdot(shares, h) / total, np.vecdot(shares, t) / total
            variance = np.vecdot(shares, (h - mean[:, None]) ** 2) / total
            spread = np.vecdot(shares, (t - shift[:, None]) ** 2) / total
            parts.append([mean, variance, shift / v**0.5, (spread - 1) / v])
        return Posterior(*np.concatenate(parts, axis=1))

    def _integrate(self, a: float, q: float, v: float, rough: bool) -> Floats:
        """For each ω, p(y) is a sum of Gaussians N(y − √A φ(x)) over the nodes x."""
        spacing = min(0.5, 0.25 * max(self._scale, v**0.5) / q**0.5)
        s, s_weights = gaussian_rule(np.array(0.0), q**0.5, spacing, self._cuts_in_omega(a, v))
        s, s_weights = self._halved(s[s_weights > 1e-18], s_weights[s_weights > 1e-18])
        omegas = q**0.5 * s
        step = self._step(a, v, 5 * (q + v) ** 0.5)
        totals = np.zeros(4)
        for omega, weight in zip(omegas, s_weights, strict=True):
            t, t_weights = gaussian_rule(omega, v**0.5, step, self.kinks)
            level = self(np.array([omega]))[0]
            h = self(omega + v**0.5 * t) - level  # centred, so that a small variance survives
            y = np.arange(a**0.5 * h.min() - 8, a**0.5 * h.max() + 8, 0.25)
            if len(y) * len(t) * len(omegas) > _MOST_NODES:
                raise ArithmeticError("the noise is too small for quadrature over this activation")
            columns = np.array([t_weights, t_weights * h, t_weights * h * h, t_weights * t]).T
            for part in np.array_split(y, len(y) * len(t) // _CHUNK + 1):
                sums = np.exp(-0.5 * np.minimum((part[:, None] - a**0.5 * h) ** 2, 1200)) @ columns
                p = sums[:, 0]
                mean, square, shift = sums[:, 1:].T / p
                values = [
                    (level + mean) ** 2,
                    np.abs(square - mean**2),
                    shift**2 / v,
                    -0.5 - np.log(p),
                ]
                totals += weight * 0.25 * (np.array(values) @ p)
        return totals / (2 * np.pi) ** 0.5


def _smooth_intervals(
    function: Callable[[Floats], Floats], todo: Floats, margin: float = 0
) -> Floats:
    """Halve intervals until a polynomial fits on each, widened by `margin` of its length."""
    nodes = chebyshev.chebpts2(17)
    last_terms = np.linalg.inv(chebyshev.chebvander(nodes, 16))[-2:].T
    done = []
    while len(todo):
        middle, half = todo.mean(axis=1, keepdims=True), np.diff(todo) / 2
        values = function(middle + (1 + margin) * half * nodes)
        if not np.isfinite(values).all():
            raise ValueError(f"must be finite between {-_REACH:g} and {_REACH:g}")
        error = np.abs(values @ last_terms).max(axis=1) / (1 + np.abs(values).max(axis=1))
        fits = (error < 1e-12) | (half[:, 0] < 1e-11)
        done.append(todo[fits])
        left, middle, right = todo[~fits, 0], middle[~fits, 0], todo[~fits, 1]
        todo = np.concatenate([np.column_stack([left, middle]), np.column_stack([middle, right])])
        if len(todo) > 400:
            raise ValueError("must be smooth in double precision, apart from a few kinks and jumps")
    return np.concatenate(done)


def _find_kinks(function: Callable[[Floats], Floats]) -> tuple[float, ...]:
    """Where the halving goes on and on. The margin keeps a kink from hiding at an end."""
    intervals = _smooth_intervals(function, np.array([[-_REACH, _REACH]]), margin=0.2)
    kinks: list[float] = []
    for left, right in intervals[np.argsort(np.diff(intervals)[:, 0], kind="stable")]:
        if right - left < 1e-3 and all(abs(left - kink) > 1e-2 for kink in kinks):
            kinks.append(round((left + right) / 2, 8))
    return tuple(sorted(kinks))


ACTIVATIONS: dict[str, Callable[[], Activation]] = {
    "linear": Linear,
    "sign": Sign,
    "relu": lambda: Piecewise([0], [0, 1], [0, 0]),
    "leaky-relu": lambda: Piecewise([0], [0.2, 1], [0, 0]),
    "abs": lambda: Piecewise([0], [-1, 1], [0, 0]),
    "hard-tanh": lambda: Piecewise([-1, 1], [0, 1, 0], [-1, 0, 1]),
    "tanh": lambda: Function(np.tanh),
}
