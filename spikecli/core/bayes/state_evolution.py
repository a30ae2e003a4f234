"""State evolution, AMP's limit as p → ∞, for many models at once (Aubin et al. 2019).

The state is x_l = log(q_l/(ρ_l − q_l)) for each level, the latent first and the spike last.
A sweep preserves order, and equals one undamped step of AMP.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import expit

from spikecli.core.bayes.tiles import AveragedDenoiser, ChebyshevTiles
from spikecli.core.priors.denoiser import Averages
from spikecli.core.priors.generative import Layer, LayeredPrior
from spikecli.core.priors.prior import LatentPrior
from spikecli.core.rmt.geometry import Geometry, Wigner, Wishart
from spikecli.core.types import Floats

FLOOR, CEILING = -23.0, 50.0
"""An overlap below 1e-10 ρ is taken as none, and an error below 2e-22 ρ as exact recovery."""
_LOG_SNR_RANGE = (-45.0, 60.0)
"""Limits on log A, wide enough for every state between the floor and the ceiling."""


@dataclass(frozen=True)
class ModelBatch:
    """Models that share their denoisers, and differ in widths, β and Δ. Arrays have a row each.

    With `log_snr`, the spike is seen through a plain Gaussian channel of that strength.
    """

    denoisers: tuple[AveragedDenoiser, ...]
    rhos: Floats
    u_denoiser: AveragedDenoiser | None
    rho_u: float
    widths: Floats
    beta: Floats
    delta: Floats
    delta_c: Floats
    log_snr: Floats | None = None

    def __len__(self) -> int:
        return len(self.delta)

    @property
    def geometry(self) -> Geometry:
        return Wigner() if self.u_denoiser is None else Wishart(self.beta)

    @property
    def relative_delta(self) -> Floats:
        """Δ in units of the variance of u, as the geometry's formulas take it."""
        return self.delta / self.rho_u

    def critical_noise(self, chi: Floats | float) -> Floats:
        """The Δ below which a spike with tr(Σ²)/p = χ can be found, for each model."""
        return self.rho_u * self.geometry.critical_noise(np.broadcast_to(chi, len(self)))

    @property
    def delta_pca(self) -> Floats:
        return self.critical_noise(self.rhos[-1] ** 2)

    def take(self, rows: Floats, **changes: Floats) -> "ModelBatch":
        """The models at `rows`, with `changes` in place of those arrays."""
        names = ("widths", "beta", "delta", "delta_c", "log_snr")
        taken = {
            name: getattr(self, name)[rows] for name in names if getattr(self, name) is not None
        }
        taken |= changes
        return replace(self, **taken)

    def overlap(self, x: Floats) -> Floats:
        return np.where(x > FLOOR, self.rhos * expit(x), 0)

    def error(self, x: Floats) -> Floats:
        # Above an exactly known level, only the ceiling itself leaves any error.
        exact = np.logical_or.accumulate(x >= CEILING, axis=1) & (x > -FLOOR - 3)
        return np.where(exact, 0, self.rhos * np.where(x > FLOOR, expit(-x), 1))

    def u_averages(self, q_v: Floats) -> Averages:
        assert self.u_denoiser is not None
        log_a = _log(q_v / self.delta)
        return self.u_denoiser(log_a, np.zeros_like(log_a))

    def q_u(self, q_v: Floats) -> Floats:
        logit = self.u_averages(q_v).logit
        return np.where(logit > FLOOR, self.rho_u * expit(logit), 0)

    def log_signal(self, q_v: Floats) -> Floats:
        """log A of the message that the matrix sends to v."""
        if self.log_snr is not None:
            return self.log_snr
        if self.u_denoiser is None:
            return _log(q_v / self.delta)
        return _log(self.beta * self.rho_u * expit(self.u_averages(q_v).logit) / self.delta)

    def sweep(self, x: Floats) -> Floats:
        """The state after one step."""
        logits = [averages.logit for _, averages in self._descend(x)]
        return np.clip(np.column_stack(logits), FLOOR, CEILING)

    def prior_information(self, x: Floats) -> Floats:
        """(1/α)[I_z + Σ α_{l+1} I_l − ½ α_l A_l (ρ_l − q_l)], or the last I_l at α = 0."""
        levels, error, alpha = self._descend(x), self.error(x), self.widths[:, -1]
        total = np.array(levels[-1][1].information)
        for level, (log_a, averages) in enumerate(levels[:-1]):
            share = np.divide(self.widths[:, level], alpha, np.zeros_like(alpha), where=alpha > 0)
            total += share * (averages.information - np.exp(log_a) * error[:, level] / 2)
        return total

    def matrix_information(self, q_v: Floats, error: Floats) -> Floats:
        """The matrix's part of the replica-symmetric potential i_RS."""
        if self.u_denoiser is None:
            return error**2 / (4 * self.delta)
        u = self.u_averages(q_v)
        return self.beta * (self.rho_u * expit(-u.logit) * error / (2 * self.delta) + u.information)

    def information(self, x: Floats) -> Floats:
        """i_RS, which is the mutual information at the fixed point where it is least."""
        q_v, error = self.overlap(x)[:, -1], self.error(x)[:, -1]
        matrix = self.matrix_information(q_v, error) if self.log_snr is None else 0
        return self.prior_information(x) + matrix

    def _descend(self, x: Floats) -> list[tuple[Floats, Averages]]:
        """The strength of the message at each level and what it yields there, the latent first."""
        log_a = self.log_signal(self.rhos[-1] * expit(x[:, -1]))
        levels = []
        for level in range(len(self.denoisers) - 1, 0, -1):
            levels.append((log_a, averages := self.denoisers[level](log_a, x[:, level - 1])))
            ratio = self.widths[:, level] / self.widths[:, level - 1]
            log_a = np.clip(np.log(ratio + 1e-300) + averages.log_gain, *_LOG_SNR_RANGE)
        levels.append((log_a, self.denoisers[0](log_a, np.zeros_like(log_a))))
        return levels[::-1]


def make_batch(
    priors: Sequence[LayeredPrior],
    u: LatentPrior | None,
    beta: Floats,
    delta: Floats,
    tabulated: bool = False,
) -> ModelBatch:
    """A batch with a model for each of `priors`, which differ in their widths at most.

    `tabulated` interpolates the denoisers, which pays for large batches.
    Without `u` the model is Wigner's.
    """
    first = priors[0]
    rhos = [level.rho for level in first.levels]
    denoisers = [_prior_denoiser(first.latent, tabulated)]
    denoisers += [
        _layer_denoiser(*pair, tabulated) for pair in zip(first.layers, rhos, strict=False)
    ]
    chi = np.array([prior.chi for prior in priors])
    delta_c = chi if u is None else u.rho * Wishart(beta).critical_noise(chi)
    if not first.is_centred or (u is not None and not LayeredPrior(u).is_centred):
        delta_c = np.full(len(chi), np.nan)
    return ModelBatch(
        tuple(denoisers),
        np.array(rhos),
        _prior_denoiser(u, tabulated) if u else None,
        u.rho if u else 1.0,
        np.array([(1.0, *prior.widths) for prior in priors]),
        beta,
        delta,
        delta_c,
    )


def _log(a: Floats) -> Floats:
    return np.clip(np.log(a + 1e-300), *_LOG_SNR_RANGE)


@lru_cache(maxsize=64)
def _prior_denoiser(prior: LatentPrior, tabulated: bool) -> AveragedDenoiser:
    def denoiser(log_a: Floats, x: Floats) -> Averages:
        return prior.average(np.exp(log_a))

    return ChebyshevTiles(denoiser, depends_on_x=False) if tabulated and prior.seconds else denoiser


@lru_cache(maxsize=64)
def _layer_denoiser(layer: Layer, rho: float, tabulated: bool) -> AveragedDenoiser:
    def denoiser(log_a: Floats, x: Floats) -> Averages:
        q, v = rho * expit(x), rho * expit(-x) + layer.noise
        return layer.activation.average(np.exp(log_a), q, v, rough=tabulated)

    return (
        ChebyshevTiles(denoiser) if tabulated and not layer.activation.has_closed_form else denoiser
    )
