"""The shapes of scalar mixture that a factor's entries may have, and the choice among them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spikecli.core.priors.from_matrix.protocol import PENALTY, Message
from spikecli.core.priors.from_matrix.scalar import Histogram, ScalarMixtures
from spikecli.core.types import Floats


class Atom(NamedTuple):
    """One term of a mixture. What is not free is zero."""

    free_mean: bool
    free_variance: bool


ZERO, POINT = Atom(False, False), Atom(True, False)
CENTRED, FREE = Atom(False, True), Atom(True, True)

_NESTED = (
    (CENTRED,),
    (FREE,),
    (ZERO, CENTRED),
    (ZERO, FREE),
    (ZERO, CENTRED, CENTRED),
    (ZERO, FREE, FREE),
    (CENTRED, CENTRED),
    (CENTRED, CENTRED, CENTRED),
    (POINT, FREE),
    (POINT, FREE, FREE),
)
"""A core with ever wider and rarer atoms around it. A free point is a zero that centring moved."""
_SIDE_BY_SIDE = tuple((atom,) * count for atom in (POINT, FREE) for count in (2, 3))
_SHAPES = _NESTED + _SIDE_BY_SIDE
_MOST_ATOMS = max(map(len, _SHAPES))
_RARER = 0.2
"""At the start, each nested atom weighs this share of the one inside it."""
_LEAST_START = 0.1
"""The least variance of θ to start from. EM could not separate atoms that start alike."""
_BODY = [0.02, 0.98]
"""The quantiles between which side-by-side atoms start, clear of strays."""
_HEAD_START = 1.5
"""Nats for the first shape, the plain Gaussian, so that chance rarely beats it."""
_BLURRED = [(CENTRED, CENTRED), (CENTRED, CENTRED, CENTRED)]
"""They are handicapped by as much. Chance would else blur exact zeros into a narrow Gaussian, which
changes the estimate little, but gives every zero a fair chance of being there."""
_CHOOSING_STEPS, _REFITTING_STEPS = 60, 10


@dataclass(frozen=True)
class LearnedShapes:
    """The laws of a product's columns, each with the shape that scored best."""

    mixtures: ScalarMixtures

    @staticmethod
    def choose(message: Message) -> "LearnedShapes":
        noise = float(np.mean(message.gains**-2))
        starts = [_starts(column, noise) for column in (message.values / message.gains).T]
        rivals = ScalarMixtures(*np.concatenate(starts, axis=1)[..., None])
        bins = Histogram.of(message).repeat(len(_SHAPES))
        for _ in range(_CHOOSING_STEPS):
            rivals = rivals.improve(bins)
        scores = (rivals.assign(bins)[1] - PENALTY * rivals.parameters()).reshape(len(starts), -1)
        scores[:, 0] += _HEAD_START
        scores[:, [*map(_SHAPES.index, _BLURRED)]] -= _HEAD_START
        return LearnedShapes(rivals.take(scores.argmax(1) + len(_SHAPES) * np.arange(len(starts))))

    def refit(self, message: Message) -> "LearnedShapes":
        mixtures, bins = self.mixtures, Histogram.of(message)
        for _ in range(_REFITTING_STEPS):
            mixtures = mixtures.improve(bins)
        return LearnedShapes(mixtures)


def _starts(column: Floats, noise: float) -> Floats:
    """Where EM starts for every shape: the fields of `ScalarMixtures`, as (field, shape, atom)."""
    signal = max(column.var() - noise, _LEAST_START)
    widest = max(np.max(column**2) / 2, 2 * (signal + noise))
    ordered, narrowest = np.sort(column), noise + signal / 2

    def quantiles(shares: Floats | list[float]) -> Floats:
        return ordered[(np.asarray(shares) * len(ordered)).astype(int)]

    starts = np.zeros((len(ScalarMixtures._fields), len(_SHAPES), _MOST_ATOMS))
    for index, shape in enumerate(_SHAPES):
        count, place = len(shape), np.arange(len(shape))
        if shape in _NESTED:
            weight, mean = _RARER**place, quantiles([0.5])
            variance = narrowest * (widest / narrowest) ** (place / max(count - 1, 1)) - noise
        else:
            # Halfway between equal counts and equal steps, to reach small groups as well.
            low, high = quantiles(_BODY)
            steps = np.linspace(low, high, count)
            weight, mean = np.ones(count), (quantiles((place + 0.5) / count) + steps) / 2
            variance = np.full(count, signal / count**2)
        free_mean, free_variance = np.array(shape).T
        values = weight / weight.sum(), mean * free_mean, variance * free_variance
        starts[:, index, :count] = *values, free_mean, free_variance
    return starts
