"""BiG-AMP with scalar variances, the earlier message passing for XXᵀ/√n, as a baseline."""

from collections.abc import Callable

import numpy as np

from spikecli.core.extensive.ep import Outcome
from spikecli.core.types import Floats, Schedule, Status


def bigamp(
    y: Floats,
    n: int,
    delta: float,
    schedule: Schedule,
    rng: np.random.Generator,
    on_step: Callable[[int], None],
) -> Outcome:
    m, rate = len(y), 1 - schedule.damping
    alpha, apart = m / n, 1 - np.eye(m)
    x, old, c = 0.1 * rng.standard_normal((m, n)), np.zeros((m, n)), 1.0
    g = estimate = np.zeros_like(y)
    status: Status = "iteration_limit"
    for step in range(1, schedule.max_steps + 1):
        on_step(step)
        q = np.mean(x * x)
        if not q < 1e3:
            status = "diverged"
            break
        v = c * c + 2 * c * q
        omega = x @ x.T / n**0.5 - 2 * c * np.mean(x * old) * g
        fresh = apart * (y - omega) / (delta + v)
        before, estimate = estimate, apart * (omega + v * fresh)
        g = g + rate * (fresh - g)
        a = alpha * q / (delta + v)
        new = (g @ x / n**0.5 + a * x - alpha * c * old / (delta + v)) / (1 + a)
        # A small x that is still growing leaves the estimate unchanged for a while.
        growing = np.mean(new * new) > q * (1 + 10 * schedule.tolerance)
        if (
            not growing
            and np.mean((estimate - before) ** 2) ** 0.5 < 0.1 * schedule.tolerance * rate
        ):
            status = "converged"
            break
        x, old, c = x + rate * (new - x), x, c + rate * (1 / (1 + a) - c)
    return Outcome(estimate, v, step, status)
