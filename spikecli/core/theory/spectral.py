"""What PCA and LAMP reach in the limit, in any noise and at any rank."""

import math
from typing import NamedTuple

import numpy as np

from spikecli.core.ensembles.model import Model
from spikecli.core.ensembles.noise import Noise
from spikecli.core.ensembles.structured import BlockNoise, RotatedNoise
from spikecli.core.priors.named.generative import gaussian_equivalent
from spikecli.core.rmt.covariance_law import CovarianceLaw
from spikecli.core.rmt.geometry import Geometry, Wigner, Wishart
from spikecli.core.spectral import limits, structured
from spikecli.core.theory import fixed_points
from spikecli.core.theory.limits import Models, Theory
from spikecli.core.theory.state_evolution import UNINFORMED, make_batch
from spikecli.core.theory.structured import with_noise
from spikecli.core.types import Floats

FLAT = CovarianceLaw(np.ones(1), (), 1.0)
"""The spectrum of Σ = I, with which LAMP is PCA."""


def _overlap(law: CovarianceLaw, noise: Noise, geometry: Geometry, theta: Floats) -> Floats:
    """The squared cosine that LAMP reaches with Σ of this `law`, for spikes of strength θ."""
    if isinstance(noise, BlockNoise) and noise.raw:
        return structured.raw_overlap(noise.variances, theta)
    if isinstance(noise, RotatedNoise) and law.is_flat:
        return noise.spectrum.overlap(theta)
    if not isinstance(noise, BlockNoise | RotatedNoise) and law.is_flat:
        return np.asarray(geometry.overlap(theta))
    delta = geometry.noise_at(theta / law.rho)
    if not isinstance(noise, BlockNoise | RotatedNoise):
        return limits.lamp_overlap(law, delta, geometry)
    # LAMP is the best estimator for a Gaussian spike with the same second moment.
    priors = [gaussian_equivalent(law)] * len(theta)
    batch = with_noise(make_batch(priors, None, np.ones(len(theta)), delta), noise, priors)
    x = fixed_points.follow(batch, np.full(len(theta), UNINFORMED)).x
    return batch.overlap(x)[:, -1] / batch.rho


def overlap_in(model: Model, law: CovarianceLaw, theta: Floats) -> Floats:
    """The same in a drawn matrix, whose raw entries may have tails that hide any spike."""
    return _overlap(law, model.noise, model.geometry, theta) * math.isfinite(model.noise.factor)


def raw_threshold(theory: Theory) -> float:
    """The Δ below which PCA works without the score. It is 0 under very heavy tails."""
    if isinstance(noise := theory.models.noise, BlockNoise):
        return float((theory.rho / structured.raw_critical_strength(noise.variances)) ** 2)
    return float(theory.delta_pca[0] * (noise.factor / noise.unscored().factor))


class SpectralTheory(NamedTuple):
    """The spectral limits of models that differ only in β and Δ, which have a row each.

    `theta` is the strength along each principal axis of the spike, the strongest first, and
    `shares` are those axes' parts of the spike's power.
    """

    theta: Floats
    shares: Floats
    geometry: Geometry
    noise: Noise

    @staticmethod
    def of(models: Models, rho: float) -> "SpectralTheory | None":
        """`rho` is E v² of one spike. None if the axes also depend on u."""
        if not models.spikes.has_isotropic_u:
            return None
        (powers, shares), turns = models.spikes.powers(rho), models.length_factors[:, None]
        geometry: Geometry = Wigner()
        if models.prior_u:
            geometry = Wishart(models.beta[:, None] / turns**2)
            powers = powers * models.spikes.rho_u(models.prior_u)
        theta = geometry.strength(powers, models.delta[:, None] * models.noise.factor / turns)
        return SpectralTheory(theta, shares, geometry, models.noise)

    def overlaps(self, law: CovarianceLaw = FLAT) -> Floats:
        """The squared cosine along each axis."""
        flat = _overlap(law, self.noise, self._flat_geometry, self.theta.ravel())
        return flat.reshape(self.theta.shape)

    def overlap(self, law: CovarianceLaw = FLAT) -> Floats:
        """The squared cosine of the whole spike."""
        return self.overlaps(law) @ self.shares

    def edge(self, law: CovarianceLaw) -> Floats | None:
        """The top of the bulk of LAMP's operator for the strongest spike, known in white noise."""
        if isinstance(self.noise, BlockNoise | RotatedNoise):
            return None
        geometry = self._flat_geometry
        delta = geometry.noise_at(self.theta.ravel() / law.rho)
        return limits.lamp_edge(law, delta, geometry)[:: self.theta.shape[1]]

    @property
    def _flat_geometry(self) -> Geometry:
        if isinstance(self.geometry, Wishart):
            return Wishart(np.repeat(self.geometry.beta, self.theta.shape[1]))
        return self.geometry
