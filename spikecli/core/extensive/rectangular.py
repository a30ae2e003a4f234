"""The limit of Y = FX/√n + √Δ·noise, in the singular values y of Y/√p, for β = m/p ≤ 1.

M = w/(1 − αw) + Δw,      y²w = (1 + M)(1 + βM)
"""

import numpy as np
from scipy.special import xlogy

from spikecli.core.extensive.limit import Limit, Nodes, complex_root, integrate, support
from spikecli.core.types import Floats


def product_limit(alpha: float, beta: float, delta: float) -> Limit:
    pole = np.array([0, -alpha, 1])  # 1 − αw, and below M times it; the highest power first
    numerator = np.array([-alpha * delta, 1 + delta, 0])
    right = np.convolve(pole + numerator, pole + beta * numerator)
    left = np.append(np.convolve(pole, pole)[1:], 0)

    def solve(y: Floats) -> Floats:
        if beta == 1:  # two roots in w meet at y = 0, and those in √w stay apart
            return complex_root([1.0, -y, 1 + delta - alpha, alpha * y, -alpha * delta]) ** -2.0
        w = 1 / complex_root(
            [r - y * y * own for r, own in zip(right[::-1], left[::-1], strict=True)]
        )
        m, slope = transform(w), (1 - alpha * w) ** -2 + delta
        step = ((1 + m) * (1 + beta * m) - y * y * w) / ((1 + beta + 2 * beta * m) * slope - y * y)
        return np.where(np.abs(step) < 0.1 * np.abs(w.imag), w - step, w)

    def transform(w: Floats) -> Floats:
        return w / (1 - alpha * w) + delta * w

    def evaluate(y: Floats) -> Nodes:
        m = transform(w := solve(y))
        density = 2 * np.abs(m.imag) / (np.pi * y)
        xi = y - delta * (1 + beta + 2 * beta * m.real) / y
        fisher = ((1 - beta) / y) ** 2 + (np.pi * beta * density) ** 2 / 3
        logs = (2 * m - delta * w).real - np.log(np.abs(w)) + np.log(np.abs(1 - alpha * w)) / alpha
        logs += xlogy(1 - 1 / beta, np.abs(1 + beta * m))
        return Nodes(
            y, np.ones_like(y), density, xi, fisher, beta * logs / 2 + (1 - beta) * np.log(y)
        )

    # The edges are the critical values of y²(w).
    w = np.roots(
        np.polysub(
            np.convolve(np.polyder(right), [-alpha, 1, 0]), np.convolve(right, [-3 * alpha, 1])
        )
    )
    squares = ((1 + transform(w)) * (1 + beta * transform(w)) / w).real
    cuts = np.sqrt(squares[squares > (1e-13 * delta if beta == 1 else 0)])
    with np.errstate(divide="ignore", invalid="ignore"):  # off the support, where no density is
        panels = support(np.append(cuts, [0.0] * (beta == 1)), lambda y: evaluate(y).density)
    constant = (
        1 / 4
        - np.log(delta) / 2
        - beta * np.log(beta) / 4
        + xlogy((1 - beta) ** 2, 1 - beta) / (4 * beta)
    )
    return integrate(evaluate, panels, delta, 1, constant)
