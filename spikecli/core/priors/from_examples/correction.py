"""A small neural network that corrects a mixture's posterior mean, entry by entry.

Given y = v + N(0, I/A) and the mixture's estimate n, a trunk reads the leading principal components
of n. It writes two numbers for each entry, and the weights of one piecewise linear function that
all entries share. That function sees an entry and its neighbours, and finds what Gaussians miss,
such as a flat background, an edge, clipping or values of ±1. It needs no image shape.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from spikecli.core.priors.denoiser import TINY
from spikecli.core.priors.gaussian import LowRankGaussian, Mixture
from spikecli.core.types import Floats

SNR_RANGE = (0.04, 40.0)
"""The values of A times the variance of an entry that the network is trained for."""
TRUST_SNRS = np.geomspace(1e-3, 1e4, 15)
"""Those at which it is tried, to see how far it can be trusted."""
_WIDTH, _DEPTH = 128, 2
"""Units in the trunk, and its residual layers."""
_AXES = 128
"""Principal components that the trunk reads."""
_KINKS, _FEATURES = 16, 8
"""Hidden units of the shared function, and its inputs: the trunk's two numbers, the five of
`Rows.entries`, and 1."""
_NEAREST, _NEIGHBOURS = 2, 8
"""The sizes of an entry's two neighbourhoods. In an image they find the adjacent pixels."""
_CONTRAST_GAIN = 4
"""Brings an entry's difference from its neighbours to about the size of the other inputs."""
_STRIP = 1024
"""Rows of a correlation matrix that are formed at once."""
_OUTPUT_GAIN = 0.3
"""Slows the last layer, which starts at zero, against the others."""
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


class Rows(NamedTuple):
    """What the network is given, a signal to a row, in units in which each part has size about 1.

    `summary` holds the principal components of n and a code of the noise level. `entries` has five
    numbers for each entry: its value n, its residual y − n, the residuals of its two
    neighbourhoods, and its contrast with the wider. `scale` is the error that a Gaussian prior
    would leave, and the unit of the correction. `levers` says how far that unit moves a value and
    a residual.
    """

    summary: Floats
    entries: Floats
    scale: Floats
    levers: Floats


class _Pass(NamedTuple):
    """A forward pass, with what its gradient needs."""

    output: Floats
    hidden: list[Floats]
    gates: list[Floats]
    features: Floats
    inner: Floats
    outer: Floats
    active: Floats
    slopes: Floats


@dataclass(frozen=True, eq=False)
class Correction:
    """The network, with the statistics of the signals by which it scales its inputs.

    Attributes:
        mean, eigenvalues: Of the signals and of their covariance.
        reader: Takes a centred signal to its partly whitened principal components.
        neighbours: For each entry, those whose errors are most like its own, the nearest first.
        layers: The trunk's matrices, input first. The last row of each is its bias.
        trust: The share of the correction that is applied, at each of `TRUST_SNRS`.
    """

    mean: Floats
    eigenvalues: Floats
    reader: Floats
    neighbours: Floats
    layers: tuple[Floats, ...]
    trust: Floats

    @staticmethod
    def untrained(signals: LowRankGaussian, rng: np.random.Generator) -> "Correction":
        """A network that corrects nothing yet."""
        roots, p = np.sqrt(signals.variances[:_AXES]), len(signals.mean)
        reader = signals.axes[:_AXES].T / np.sqrt(roots * roots.mean())
        inputs = len(roots) + len(_noise_code(1.0))
        layers = [rng.standard_normal((inputs + 1, _WIDTH)) / inputs**0.5]
        layers += list(rng.standard_normal((_DEPTH, _WIDTH + 1, _WIDTH)) / (2 * _WIDTH**0.5))
        last = np.zeros((_WIDTH + 1, 2 * p + _KINKS * (_FEATURES + 1)))
        last[-1, 2 * p : -_KINKS] = rng.standard_normal(_KINKS * _FEATURES) / (2 * _OUTPUT_GAIN)
        single = tuple(one.astype(np.float32) for one in (*layers, last))
        neighbours, trust = _neighbours(signals), np.ones(len(TRUST_SNRS))
        return Correction(signals.mean, signals.eigenvalues, reader, neighbours, single, trust)

    @cached_property
    def variance(self) -> float:
        """The variance of an entry of the signals, on average."""
        return float(self.eigenvalues.mean())

    def __call__(self, y: Floats, estimates: Floats, a: float, rough: bool = False) -> Floats:
        """What to add to the mixture's `estimates` from the rows of y.

        `rough` allows single precision.
        """
        trust = np.interp(np.log(a * self.variance), np.log(TRUST_SNRS), self.trust)
        return trust * self.proposal(y, estimates, a, rough)

    def proposal(self, y: Floats, estimates: Floats, a: float, rough: bool) -> Floats:
        """The whole correction, before `trust`."""
        rows = self.rows(y, estimates, a, np.float32 if rough else np.float64)
        return rows.scale * self.forward(rows).output

    def rows(self, y: Floats, estimates: Floats, a: float, dtype: type = np.float32) -> Rows:
        variance, count = self.variance, len(y)
        scale = np.mean(self.eigenvalues / (1 + a * self.eigenvalues)) ** 0.5
        spread, residual_sd = (variance + self.mean.var()) ** 0.5, (scale**2 + 1 / a) ** 0.5
        code = np.tile(_noise_code(a * variance), (count, 1))
        values = ((estimates - self.mean.mean()) / spread).astype(dtype)
        residuals = ((y - estimates) / residual_sd).astype(dtype)
        near, wide = self._sums
        entries: Floats = np.empty((count, _FEATURES - 3, len(self.mean)), dtype)
        entries[:, 0], entries[:, 1] = values, residuals
        entries[:, 2] = residuals @ near / _NEAREST**0.5
        entries[:, 3] = residuals @ wide / _NEIGHBOURS**0.5
        entries[:, 4] = _CONTRAST_GAIN * (values @ wide / _NEIGHBOURS - values)
        return Rows(
            np.hstack([(estimates - self.mean) @ self.reader, code]).astype(dtype),
            entries,
            np.full((count, 1), scale),
            np.tile([scale / spread, -scale / residual_sd], (count, 1)).astype(dtype),
        )

    def forward(self, rows: Rows) -> _Pass:
        """The output is the correction over `rows.scale`."""
        (count, _, p), hidden, gates = rows.entries.shape, [rows.summary], []
        for depth, layer in enumerate(self.layers[:-1]):
            total = hidden[-1] @ layer[:-1] + layer[-1]
            gates.append(total > 0)
            hidden.append(total * gates[-1] + (hidden[-1] if depth else 0))
        written = (_OUTPUT_GAIN * hidden[-1]) @ self.layers[-1][:-1]
        written += _OUTPUT_GAIN * self.layers[-1][-1]
        inner = written[:, 2 * p : -_KINKS].reshape(count, _KINKS, _FEATURES)
        outer, move = written[:, -_KINKS:, None], written[:, :p]

        features = np.empty((count, _FEATURES, p), written.dtype)
        features[:, :2] = written[:, : 2 * p].reshape(count, 2, p)
        features[:, 2:-1], features[:, -1] = rows.entries, 1
        features[:, 2:4] += rows.levers[:, :, None] * move[:, None]
        active = inner @ features
        np.greater(active, 0, out=active, casting="unsafe")
        slopes = (inner * outer).mT @ active
        output = move + np.einsum("nfp,nfp->np", slopes, features)
        return _Pass(output, hidden, gates, features, inner, outer, active, slopes)

    def gradients(self, rows: Rows, wanted: Floats) -> list[Floats]:
        """The gradient of ½‖output − wanted‖², summed over the rows, for each of `layers`."""
        done = self.forward(rows)
        error, slopes, count = done.output - wanted, done.slopes, len(wanted)
        through = 1 + slopes[:, 0] + np.einsum("nf,nfp->np", rows.levers, slopes[:, 2:4])
        sums = done.active @ (done.features * error[:, None]).mT
        by_inner, by_outer = (sums * done.outer).reshape(count, -1), np.vecdot(sums, done.inner)
        written = np.hstack([through * error, slopes[:, 1] * error, by_inner, by_outer])
        written *= _OUTPUT_GAIN

        gradients = [_with_ones(done.hidden[-1]).T @ written]
        back = written @ self.layers[-1][:-1].T
        for depth in reversed(range(len(done.gates))):
            gated = back * done.gates[depth]
            gradients.insert(0, _with_ones(done.hidden[depth]).T @ gated)
            if depth:
                back += gated @ self.layers[depth][:-1].T
        return gradients

    @cached_property
    def _sums(self) -> tuple[csc_array, csc_array]:
        """The matrices that add up each entry's nearest neighbours, and all of them."""
        p = len(self.mean)

        def summing(members: Floats) -> csc_array:
            starts = np.arange(p + 1) * members.shape[1]
            return csc_array((np.ones(members.size, np.float32), members.ravel(), starts), (p, p))

        return summing(self.neighbours[:, :_NEAREST]), summing(self.neighbours)


def _neighbours(signals: LowRankGaussian) -> Floats:
    """By the correlation of the errors that this Gaussian leaves, at as much noise as signal."""
    left = signals.variances / (signals.eigenvalues.mean() + signals.variances)
    factor = signals.axes.T * np.sqrt(left)
    factor /= np.linalg.norm(factor, axis=1, keepdims=True) + TINY
    factor, strips = factor.astype(np.float32), []
    for start in range(0, len(factor), _STRIP):
        correlations = factor[start : start + _STRIP] @ factor.T
        np.fill_diagonal(correlations[:, start:], -np.inf)
        ranks = np.arange(min(_NEIGHBOURS, len(factor) - 1))
        strips.append(np.argpartition(-correlations, ranks, axis=1)[:, ranks])
    return np.concatenate(strips)


def _noise_code(snr: float) -> list[float]:
    t = np.log(np.clip(snr, *SNR_RANGE))
    return [t, 2 * np.sin(t), 2 * np.cos(t), 2 * np.cos(t / 2)]


def _with_ones(rows: Floats) -> Floats:
    return np.hstack([rows, np.ones((len(rows), 1), rows.dtype)])


def train(
    network: Correction,
    lessons: Sequence[tuple[Mixture, Floats]],
    steps: int,
    rng: np.random.Generator,
) -> Iterator[int]:
    """Train `network` in place by Adam, with fresh noise at every level. Yield each step's number.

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
