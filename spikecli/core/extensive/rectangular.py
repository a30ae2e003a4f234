"""The limit of Y = FX/√n + √Δ·noise, in the singular values y of Y/√p, for β = m/p ≤ 1.

With r = w/(1 − αw) and M = r + Δw, the density and the shrinker come from the complex root of the
quartic y²w = (1 + M)(1 + βM).
"""

import numpy as np
from scipy.special import xlogy

from spikecli.core.extensive.limit import Limit, Nodes, complex_root, integrate, support
from spikecli.core.types import Floats


def product_limit(alpha: float, beta: float, delta: float) -> Limit:
    # The quartic's real roots crowd together in w when Δ is large, and in r when it is small.
    in_r = delta > 1
    below = np.array([0, alpha if in_r else -alpha, 1])
    above = np.array([alpha if in_r else -alpha * delta, 1 + delta, 0])  # M = above/below
    right = np.convolve(below + above, below + beta * above)
    left = np.convolve(below, [0, 1, 0] if in_r else [-alpha, 1, 0])

    def w_and_r(t: Floats) -> tuple[Floats, Floats]:
        return (t / (1 + alpha * t), t) if in_r else (t, t / (1 - alpha * t))

    def solve(y: Floats) -> tuple[Floats, Floats]:
        if beta == 1:  # two roots meet at y = 0, and their square roots stay apart
            w = complex_root([1.0, -y, 1 + delta - alpha, alpha * y, -alpha * delta]) ** -2.0
            return w, w / (1 - alpha * w)
        t = 1 / complex_root([a - y * y * b for a, b in zip(right[::-1], left[::-1], strict=True)])
        w, r = w_and_r(t)
        m, stretch = r + delta * w, (r / w) ** 2
        slope = (1 + beta + 2 * beta * m) * (stretch + delta) - y * y
        step = ((1 + m) * (1 + beta * m) - y * y * w) / slope * (stretch if in_r else 1)
        return w_and_r(np.where(np.abs(step) < 0.1 * np.abs(t.imag), t - step, t))

    def evaluate(y: Floats) -> Nodes:
        w, r = solve(y)
        m = r + delta * w
        density = 2 * np.abs(m.imag) / (np.pi * y)
        xi = y - delta * (1 + beta + 2 * beta * m.real) / y
        fisher = ((1 - beta) / y) ** 2 + (np.pi * beta * density) ** 2 / 3
        logs = (2 * m - delta * w).real - np.log(np.abs(w)) + np.log(np.abs(w / r)) / alpha
        logs += xlogy(1 - 1 / beta, np.abs(1 + beta * m))
        potential = beta * logs / 2 + (1 - beta) * np.log(y)
        return Nodes(y, np.ones_like(y), density, xi, fisher, potential)

    # The edges are critical values of y², and no singular value exceeds the sum of the norms.
    critical = np.convolve(np.polyder(right), left) - np.convolve(right, np.polyder(left))
    norm = (1 + alpha**0.5) * (1 + (beta / alpha) ** 0.5) + delta**0.5 * (1 + beta**0.5)
    with np.errstate(divide="ignore", invalid="ignore"):  # at the poles, off the support
        w, r = w_and_r(np.roots(critical))
        squares = ((1 + r + delta * w) * (1 + beta * (r + delta * w)) / w).real
        cuts = np.sqrt(squares[(squares > 1e-13 * delta * (beta == 1)) & (squares < 2 * norm**2)])
        panels = support(np.append(cuts, [0.0] if beta == 1 else []), lambda y: evaluate(y).density)
    constant = 1 - 2 * np.log(delta) - beta * np.log(beta) + xlogy((1 - beta) ** 2, 1 - beta) / beta
    return integrate(evaluate, panels, delta, 1, constant / 4)
