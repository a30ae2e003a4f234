"""A channel that the user defines in Python."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from spikecli.core.channels.channel import Channel
from spikecli.core.types import Floats
from spikecli.errors import InputError

_DRAWS = 2**21
"""They give the Fisher information to about 0.1%."""
_STEP = 1e-4
"""The step of the central difference that gives the score, in units of the noise."""
_PROBE = 0.1
"""The signal, in units of the noise, at which the sampler is held against the likelihood."""
_SLACK = 0.1
"""By how much they may disagree there, beyond sampling error, as a share of the probe."""
_SURE = 5
"""Standard errors beyond which a difference is no chance."""
_FEW_OUTCOMES = 1000
_EXACT = 10**12
"""The draws that exact weights are worth, which leaves room for rounding."""
_HEAVY_INDEX = {2000: 4.1, 100: 5.5}
"""For so many of the largest draws, the greatest index that is 4 within the estimate's error."""


class NullMoments(NamedTuple):
    """The moments of y without a signal.

    (y − centre)/slope, or 0 in a gap, has the mean s and `raw_variance`. That is infinite if PCA
    finds nothing in y: under heavy tails, or if E y does not follow s.
    """

    fisher: float
    centre: float
    slope: float
    raw_variance: float


class _Outcomes(NamedTuple):
    """Values of y without a signal, their probabilities, and the number of draws behind those."""

    y: Floats
    weights: Floats
    draws: int


class UserChannel:
    """Your own law of an observed entry y, given the signal's entry s. Pass it as `channel`.

    The functions define the channel at `delta` = 1. At any other, they are given s/√delta. A y
    that is NaN is a gap. On `data`, entries are scored about s = 0 as they stand, so they must have
    the centre and the units that the functions expect.

    Args:
        sample: `sample(s, rng)` draws a y for each entry of the array s, from the NumPy generator.
        log_likelihood: `log_likelihood(y, s)` is log P(y | s), for arrays that broadcast. It must
            have a slope in s at s = 0.

    Example:
        >>> logistic = spikecli.UserChannel(
        ...     lambda s, rng: s + rng.logistic(size=s.shape),
        ...     lambda y, s: -2 * np.logaddexp((y - s) / 2, (s - y) / 2),
        ... )
        >>> round(float(spikecli.run("se", channel=logistic, delta=1)["delta_eff"]), 1)
        3.0
    """

    def __init__(
        self,
        sample: Callable[[Floats, np.random.Generator], Floats],
        log_likelihood: Callable[[Floats, Floats], Floats],
    ) -> None:
        self.sample, self.log_likelihood = sample, log_likelihood

    def score(self, y: Floats, step: float) -> Floats:
        ahead, behind = (self.log_likelihood(y, np.full(y.shape, s)) for s in (step, -step))
        return np.asarray(ahead - behind, float) / (2 * step)

    @cached_property
    def moments(self) -> NullMoments:
        """From seeded draws. Raises InputError if the two functions are not those of one law."""
        draws = self._draws(0.0, _DRAWS)
        y, weights, count = outcomes = self._outcomes(draws)
        fisher = float(weights @ self.score(y, _STEP) ** 2)
        if not 1e-12 < fisher < np.inf:
            raise InputError(
                "the channel's log_likelihood has no finite, non-zero slope in s at s = 0, "
                f"in {_DRAWS:,} draws",
                "channel",
            )
        # The first pass found the noise's size, to which the step must be in proportion.
        width = fisher**-0.5
        score = self.score(y, _STEP * width)
        fisher = float(weights @ score**2)
        for s in (0.0, _PROBE * width, -_PROBE * width):
            self._probe(s, outcomes, score, width)

        seen = ~np.isnan(y)
        is_heavy = _has_heavy_tails(draws[~np.isnan(draws)])
        centre = np.median(y[seen]) if is_heavy else np.average(y[seen], weights=weights[seen])
        centred = np.where(seen, y - centre, 0)
        variance, slope = weights @ centred**2, weights @ (centred * score)
        if slope**2 <= _SURE**2 * (weights @ (centred * score) ** 2) / count:
            return NullMoments(
                fisher, float(centre), float(variance * fisher) ** 0.5 or 1.0, np.inf
            )
        raw_variance = np.inf if is_heavy else float(variance / slope**2)
        return NullMoments(fisher, float(centre), float(slope), raw_variance)

    def _outcomes(self, draws: Floats) -> _Outcomes:
        """A few outcomes get the likelihood's own weights, if the draws bear them out, since rare
        ones are drawn too seldom to be counted well."""
        y, counts = np.unique(draws, return_counts=True)
        if len(y) <= _FEW_OUTCOMES:
            exact = softmax(np.asarray(self.log_likelihood(y, np.zeros_like(y)), float))
            if (np.abs(counts - _DRAWS * exact) < _SURE * (np.sqrt(_DRAWS * exact) + 1)).all():
                return _Outcomes(y, exact, _EXACT)
        return _Outcomes(y, counts / _DRAWS, _DRAWS)

    def _probe(self, s: float, outcomes: _Outcomes, score: Floats, width: float) -> None:
        """The score's mean under the sampler at s must be E₀[score·P(y | s)/P(y | 0)], or 0."""
        y, weights, count = outcomes
        with np.errstate(all="ignore"):  # s may make an outcome impossible
            drawn = self.score(self._draws(s, _DRAWS // 4), _STEP * width)
            logs = [self.log_likelihood(y, np.full(y.shape, at)) for at in (s, 0.0)]
            terms = score * np.nan_to_num(np.exp(logs[0] - logs[1])) * bool(s)
            spread = weights @ terms**2 / count + max(drawn.var(), width**-2) / len(drawn)
            slack = _SLACK * _PROBE / width + _SURE * spread**0.5
        if not abs(drawn.mean() - weights @ terms) < slack:
            raise InputError(
                "the channel's sample and log_likelihood do not describe the same law", "channel"
            )

    @property
    def digest(self) -> str:
        """Tells one channel from another, by what its functions return."""
        s = np.linspace(-3, 3, 601)
        y = self._draws(s, len(s))
        probe = np.array([y, self.log_likelihood(y, s), self.score(y, _STEP)], np.float32)
        return f"channel {hashlib.sha256(probe.tobytes()).hexdigest()[:16]}"

    def _draws(self, s: Floats | float, count: int) -> Floats:
        y = np.asarray(self.sample(np.zeros(count) + s, np.random.default_rng(0)), float)
        if y.shape != (count,):
            raise InputError("the channel's sample must return one y for each s", "channel")
        return y


def _has_heavy_tails(y: Floats) -> bool:
    """Whether the fourth moment seems infinite, by Hill's estimate of the tail's index.

    It is taken at two depths, since a rare, wide component looks like a power law at one.
    """
    top = np.sort(np.abs(y - np.median(y)))[::-1][: max(_HEAVY_INDEX) + 1]
    if len(np.unique(top)) < min(_HEAVY_INDEX) or len(top) <= max(_HEAVY_INDEX) or not top[-1]:
        return False
    return all(index * np.log(top[:k] / top[k]).mean() > 1 for k, index in _HEAVY_INDEX.items())


@dataclass(frozen=True)
class CustomChannel(Channel):
    """The user's `law` at the noise level Δ."""

    law: UserChannel

    def sample(self, s: Floats, rng: np.random.Generator) -> Floats:
        return np.asarray(self.law.sample(s / self.delta**0.5, rng), float)

    def log_likelihood(self, y: Floats, s: Floats) -> Floats:
        return np.asarray(self.law.log_likelihood(*np.broadcast_arrays(y, s / self.delta**0.5)))

    def scored(self, y: Floats) -> Floats:
        score = self.law.score(y, _STEP * self.noise_factor**0.5)
        return self.delta**0.5 * self.noise_factor * score

    @property
    def noise_factor(self) -> float:
        return 1 / self.law.moments.fisher

    def raw(self, y: Floats) -> Floats:
        _, centre, slope, _ = self.law.moments
        return np.where(np.isnan(y), 0, self.delta**0.5 * (y - centre) / slope)

    @property
    def raw_noise_factor(self) -> float:
        return self.law.moments.raw_variance
