"""Training a `Correction` by Adam, on signals with fresh noise at every level."""

from collections.abc import Iterator, Sequence

import numpy as np

from spikecli.core.priors.from_examples.correction import SNR_RANGE, Correction, Rows
from spikecli.core.priors.gaussian import Mixture
from spikecli.core.types import Floats

_BATCH = 64
_RATE, _WARM_UP = 2e-3, 50
_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99
_BLOCK = 128
"""Rows that the mixture denoises at once, at one noise level."""
_REUSE = 4
"""The batches that each noisy row serves. The mixture costs more than a step of the network."""
_POOL_ENTRIES = 6_000_000
"""The size of the store from which batches are drawn, so that each has many noise levels."""
_LEAST_BLOCKS, _MOST_BLOCKS = 8, 64
_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples, modulo 1, spread the levels evenly at any count."""


def train(
    network: Correction,
    lessons: Sequence[tuple[Mixture, Floats]],
    steps: int,
    rng: np.random.Generator,
) -> Iterator[int]:
    """Train `network` in place, and yield the number of each step.

    Each of `lessons` is a mixture, and the signals on which its errors are to be learned.
    """
    first = [np.zeros_like(layer) for layer in network.layers]
    second = [np.zeros_like(layer) for layer in network.layers]
    batches = _batches(network, lessons, rng)
    for step in range(1, steps + 1):
        *rows, wanted = next(batches)
        gradients = network.gradients(Rows(*rows), wanted)
        rate = _RATE * min(step / _WARM_UP, 1 - step / (steps + 1))
        # The running sums lack the factors 1 − β, which are put in here with the bias corrections.
        rate *= (1 - _MOMENTUM) / (1 - _MOMENTUM**step)
        rate /= ((1 - _SQUARE_MOMENTUM) / (1 - _SQUARE_MOMENTUM**step)) ** 0.5
        for layer, work, mean, square in zip(network.layers, gradients, first, second, strict=True):
            work += 1e-12  # keeps the sums of a dead unit out of the slow subnormal range
            mean *= _MOMENTUM
            mean += work
            square *= _SQUARE_MOMENTUM
            square += np.square(work, out=work)
            np.sqrt(square, out=work)
            work += 1e-8
            layer -= np.multiply(np.divide(mean, work, out=work), rate, out=work)
        yield step


def _batches(
    network: Correction, lessons: Sequence[tuple[Mixture, Floats]], rng: np.random.Generator
) -> Iterator[list[Floats]]:
    """The parts of `Rows` and the wanted output, drawn from a store that is renewed in turn."""
    room = int(np.clip(_POOL_ENTRIES // (_BLOCK * len(network.mean)), _LEAST_BLOCKS, _MOST_BLOCKS))
    pool: list[Floats] = []
    made, (low, high) = 0, SNR_RANGE
    while True:
        a = low * (high / low) ** (made * _GOLDEN % 1) / network.variance
        block = _block(network, *lessons[made % len(lessons)], a, rng)
        pool = pool or [np.empty((room * _BLOCK, *part.shape[1:]), part.dtype) for part in block]
        for store, part in zip(pool, block, strict=True):
            store[made % room * _BLOCK :][:_BLOCK] = part
        made += 1
        for _ in range(_REUSE * _BLOCK // _BATCH if made >= _LEAST_BLOCKS else 0):
            chosen = rng.integers(min(made, room) * _BLOCK, size=_BATCH)
            yield [store[chosen] for store in pool]


def _block(
    network: Correction, mixture: Mixture, signals: Floats, a: float, rng: np.random.Generator
) -> list[Floats]:
    v = signals[rng.integers(len(signals), size=_BLOCK)]
    y = v + rng.standard_normal(v.shape, np.float32) / a**0.5
    estimates = mixture.estimates(y, a)
    rows = network.rows(y, estimates, a)
    return [*rows, ((v - estimates) / rows.scale).astype(np.float32)]
