"""What every form of AMP shares: how it starts, and when it has settled, died or diverged."""

import numpy as np

from spikecli.core.priors.denoiser import TINY
from spikecli.core.types import Floats

LEAST_STEPS = 11
"""A signal that grows from a random start can look settled before this."""
START_NOISE = 0.1
"""The size of a random start against the prior's."""
_BLOW_UP = 1e6
"""An estimate with this many times the prior's power has diverged."""
_EXTINCT = 1e-3
"""An estimate whose norm is below this times √ρ holds far less of the signal than chance gives."""
_GROWTH_SLACK = 10
"""A norm may grow by this many tolerances in a step, and still count as settled."""


def has_blown_up(estimate: Floats, rho: float) -> bool:
    return not np.vdot(estimate, estimate) / estimate.size < _BLOW_UP * rho


def is_extinct(norm: float | np.floating, rho: float) -> bool:
    return bool(norm < _EXTINCT * rho**0.5)


def relative_move(old: Floats, new: Floats) -> float:
    return float(np.linalg.norm(new - old) / (np.linalg.norm(new) + TINY))


def growth(before: Floats, after: Floats, rho: Floats | float) -> float:
    """The fastest growth among some norms, as a change. Those that have died away do not count."""
    alive = np.maximum(before, after) > _EXTINCT * rho**0.5
    return float((after[alive] / (before[alive] + TINY)).max(initial=1) - 1) / _GROWTH_SLACK
