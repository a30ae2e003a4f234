"""Priors of a spike of rank r, whose rows are independent vectors of length r.

A message (B, A) to a row v is the likelihood exp(B·v − vᵀAv/2). B has a row for each row of the
spike, and A is r × r.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from spikecli.core.linalg.symmetric import power
from spikecli.core.priors.denoiser import NO_MEAN
from spikecli.core.priors.named import vector_averages
from spikecli.core.priors.named.separable import Separable
from spikecli.core.priors.named.vector_averages import VectorAverages
from spikecli.core.types import Floats

MOST_RANK = 5
"""Above this, a few thousand Sobol points no longer give a mixture's averages to 1e-3."""
MOST_COMPONENTS = 32
"""The time of an average grows with the square of their number, to 0.1 s here."""
_SLACK = 1e-12
"""Rounding may leave a covariance this far, relatively, from symmetric and positive."""
_CHUNK = 4096
"""Rows denoised at once, which stay in the processor's cache."""


class VectorPosterior(NamedTuple):
    """Each row's posterior mean, the covariance averaged over rows, and log Z summed over them."""

    means: Floats
    covariance: Floats
    log_evidence: float


class RowPrior(Protocol):
    """What AMP asks of the prior of a spike's rows."""

    @property
    def rank(self) -> int: ...

    @property
    def mean(self) -> Floats: ...

    @property
    def second_moment(self) -> Floats:
        """R = E vvᵀ."""

    def sample(self, size: int, rng: np.random.Generator) -> Floats: ...

    def posterior(self, b: Floats, a: Floats) -> VectorPosterior: ...

    def denoise(self, b: Floats, a: Floats) -> tuple[Floats, Floats]:
        """Each row's posterior mean, and the covariance averaged over rows."""


class VectorComponent(NamedTuple):
    weight: float
    mean: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class VectorMixture:
    """Rows from a mixture of Gaussians, whose covariances may be singular or zero."""

    components: tuple[VectorComponent, ...]

    @staticmethod
    def of(*components: tuple[float, Any, Any]) -> "VectorMixture":
        """From (weight, mean vector, covariance matrix). The weights are relative."""
        if any(not weight >= 0 for weight, _, _ in components):
            raise ValueError("a weight must not be negative")
        if not (total := sum(weight for weight, _, _ in components)):
            raise ValueError("a mixture needs a component of positive weight")
        rank = np.size(components[0][1])
        kept = (_component(w / total, m, c, rank) for w, m, c in components if w > 0)
        return VectorMixture(tuple(kept))

    @staticmethod
    def product(prior: Separable, scales: Sequence[float]) -> "VectorMixture":
        """Rows whose entry k is `scales[k]` times a draw of its own from `prior`."""

        def component(parts: Iterable[tuple[float, float, float]]) -> tuple[float, Floats, Floats]:
            weights, means, variances = np.array(parts).T
            return math.prod(weights), means * scales, np.diag(variances * np.square(scales))

        choices = itertools.product(prior.components, repeat=len(scales))
        return VectorMixture.of(*map(component, choices))

    @property
    def rank(self) -> int:
        return len(self.components[0].mean)

    @cached_property
    def mean(self) -> Floats:
        weights, means, _ = self._arrays
        return weights @ means

    @cached_property
    def second_moment(self) -> Floats:
        weights, means, roots = self._arrays
        return np.tensordot(weights, means[:, None] * means[..., None] + roots @ roots, 1)

    @property
    def is_centred(self) -> bool:
        return bool(self.mean @ self.mean <= NO_MEAN * np.trace(self.second_moment))

    @property
    def seconds(self) -> float:
        """Roughly what one average costs."""
        count = len(self.components)
        if count == 1 or self.rank <= vector_averages.EXACT_UP_TO:
            return 1e-4 * (1 + (count - 1) * self.rank * (2 + count / 4))
        return 2e-4 * count * min(count, 4) * self.rank

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        weights, means, roots = self._arrays
        chosen = rng.choice(len(weights), size, p=weights)
        rows = rng.standard_normal((size, self.rank))
        for index, (mean, root) in enumerate(zip(means, roots, strict=True)):
            rows[chosen == index] = mean + rows[chosen == index] @ root
        return rows

    def posterior(self, b: Floats, a: Floats) -> VectorPosterior:
        """With K = (I + CA)⁻¹C and e = B − Aμ, a component's posterior is N(μ + Ke, K)."""
        weights, centres, roots = self._arrays
        gains, axes = np.linalg.eigh(roots @ a @ roots)
        gains = 1 + np.maximum(gains, 0)  # A has no negative eigenvalue, except by rounding
        factors = roots @ axes / np.sqrt(gains)[:, None]
        covariances, pulls = factors @ factors.mT, centres @ a
        constants = np.log(weights) - (np.log(gains) + pulls * centres).sum(axis=1) / 2
        means, covariance, log_evidence = np.empty(b.shape), np.zeros(a.shape), 0.0
        for part in (slice(start, start + _CHUNK) for start in range(0, len(b), _CHUNK)):
            fields = np.ascontiguousarray(b[part].T)
            white = factors.mT @ (fields - pulls[..., None])
            logs = (
                constants[:, None] + centres @ fields + np.einsum("kin,kin->kn", white, white) / 2
            )
            top = logs.max(axis=0)
            shares = np.exp(logs - top)
            shares /= (total := shares.sum(axis=0))
            each = centres[..., None] + factors @ white
            mean = np.einsum("kn,kin->in", shares, each)
            each -= mean
            means[part] = mean.T
            covariance += ((shares[:, None] * each) @ each.mT).sum(axis=0)
            covariance += np.tensordot(shares.sum(axis=1), covariances, 1)
            log_evidence += float((top + np.log(total)).sum())
        return VectorPosterior(means, covariance / len(b), log_evidence)

    def denoise(self, b: Floats, a: Floats) -> tuple[Floats, Floats]:
        return self.posterior(b, a)[:2]

    def average(self, a: Floats) -> VectorAverages:
        """The denoiser, averaged over the messages of the r × r precision `a`."""
        return vector_averages.average(*self._arrays, self.second_moment, a)

    @cached_property
    def _arrays(self) -> tuple[Floats, Floats, Floats]:
        """The weights, the means, and the symmetric roots of the covariances."""
        weights, means, covariances = map(np.array, zip(*self.components, strict=True))
        return weights, means, power(covariances, 0.5)


def _component(weight: float, mean: Any, covariance: Any, rank: int) -> VectorComponent:
    mean, covariance = np.array(mean, float, ndmin=1), np.array(covariance, float, ndmin=2)
    if mean.shape != (rank,) or covariance.shape != (rank, rank):
        raise ValueError(f"each mean needs {rank} entries, and each covariance {rank} × {rank}")
    if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
        raise ValueError("means and covariances must be finite")
    slack = _SLACK * np.abs(covariance).max()
    if np.abs(covariance - covariance.T).max() > slack:
        raise ValueError("a covariance must be symmetric")
    if np.linalg.eigvalsh(covariance)[0] < -slack:
        raise ValueError("a covariance must have no negative eigenvalue")
    rows = tuple(map(tuple, covariance.tolist()))
    return VectorComponent(float(weight), tuple(mean.tolist()), rows)
