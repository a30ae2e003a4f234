"""Symmetric Gaussian noise whose variance differs between blocks of indices."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, pairwise

import numpy as np

from spikecli.core.ensembles.noise import Noise, Observation, Signal
from spikecli.core.ensembles.sampler import Sampler
from spikecli.core.linalg.operator import Operator
from spikecli.core.types import Floats


@dataclass(frozen=True)
class BlockNoise(Noise):
    """`triangle` holds the variances over Δ between equal blocks: the upper triangle, by rows.

    Unless `raw`, each entry is divided by that number, which makes it the Fisher score.
    """

    triangle: tuple[float, ...]
    raw: bool = False

    @cached_property
    def variances(self) -> Floats:
        count = int((2 * len(self.triangle)) ** 0.5)
        variances = np.zeros((count, count))
        variances[np.triu_indices(count)] = self.triangle
        return np.maximum(variances, variances.T)

    @cached_property
    def coupling(self) -> Floats:
        """K: Δ times the precision that an overlap of 1 in one block gives to each other."""
        return 1 / (len(self.variances) * self.variances)

    def critical_noise(self, chi: Floats) -> Floats:
        """The Δ below which a spike with ρ = 1 and tr(Σ²)/p = χ can be found."""
        count = len(self.coupling)
        response = np.eye(count) + (chi - 1)[:, None, None] / count
        return np.linalg.eigvals(response @ self.coupling).real.max(axis=1)

    def unscored(self) -> Noise:
        return replace(self, raw=True)

    def parts(self, size: int) -> list[slice]:
        ends = np.round(np.linspace(0, size, len(self.variances) + 1)).astype(int)
        return [slice(*pair) for pair in pairwise(ends.tolist())]

    def row_means(self, values: Floats | float) -> Floats:
        assert isinstance(values, np.ndarray)
        parts = self.parts(len(values))
        means = [values[part].sum() / len(values) for part in parts] @ (1 / self.variances)
        return np.repeat(means, [part.stop - part.start for part in parts])

    def observe(
        self, signal: Signal, delta: float, sampler: Sampler, rng: np.random.Generator
    ) -> Observation:
        v, p = signal.v, len(signal.v)
        parts, pieces = self.parts(p), {}
        for a, b in combinations_with_replacement(range(len(parts)), 2):
            rows, columns, variance = v[parts[a]], v[parts[b]], self.variances[a, b]
            if a == b:
                noise = sampler.symmetric(len(rows), rng)
            else:
                noise = sampler.gaussian(len(rows), len(columns), rng)
            piece = noise.scaled((delta * variance / p) ** 0.5).plus_outer(rows / p, columns)
            pieces[a, b] = piece if self.raw else piece.scaled(1 / variance)
            pieces[b, a] = pieces[a, b].T

        def product(x: Floats) -> Floats:
            strips = range(len(parts))
            return np.concatenate([sum(pieces[a, b] @ x[parts[b]] for b in strips) for a in strips])

        return Observation(Operator((p, p), product, product))
