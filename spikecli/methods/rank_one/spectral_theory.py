"""What PCA and LAMP reach in the limit, in any noise and at any rank."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spikecli.core.ensembles.blocks import BlockNoise
from spikecli.core.ensembles.noise import Noise
from spikecli.core.ensembles.rotated import RotatedNoise
from spikecli.core.priors.named.generative import gaussian_equivalent
from spikecli.core.rmt.covariance_law import CovarianceLaw
from spikecli.core.rmt.geometry import Geometry, Wigner, Wishart
from spikecli.core.spectral import limits, structured
from spikecli.core.theory import fixed_points
from spikecli.core.theory.state_evolution import UNINFORMED, make_batch
from spikecli.core.theory.structured import with_noise
from spikecli.core.types import Floats
from spikecli.methods.base import Inputs
from spikecli.methods.rank_one import models, noises, ranks
from spikecli.spec.model import ModelOptions

FLAT = CovarianceLaw(np.ones(1), (), 1.0)
"""The spectrum of Σ = I, with which LAMP is PCA."""


def overlap_at(law: CovarianceLaw, noise: Noise, geometry: Geometry, theta: Floats) -> Floats:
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


class SpectralTheory(NamedTuple):
    """For models that differ only in beta and delta, which have a row each.

    `theta` is the strength along each principal axis of the spike, the strongest first, and
    `shares` are those axes' parts of the spike's power.
    """

    theta: Floats
    shares: Floats
    geometry: Geometry
    noise: Noise

    @staticmethod
    def of(
        settings: Sequence[ModelOptions], inputs: Inputs, rho: float, raw: bool = False
    ) -> "SpectralTheory | None":
        """`rho` is E v² of one spike. None if the axes also depend on u."""
        first, spikes = settings[0], ranks.spikes_of(settings[0], inputs)
        if not spikes.has_isotropic_u:
            return None
        powers, shares = spikes.powers(rho)
        factor = (noises.raw_noise_factor if raw else noises.noise_factor)(first)
        turns = np.array([[models.length_factor(options)] for options in settings])
        delta = np.array([[options.delta or 1.0] for options in settings]) * factor / turns
        geometry: Geometry = Wigner()
        if first.model == "wishart":
            geometry = Wishart(np.array([[options.beta] for options in settings]) / turns**2)
            powers = powers * ranks.rho_u(first, spikes)
        noise = noises.noise_of(first, inputs)
        if isinstance(noise, BlockNoise):
            noise = BlockNoise(noise.triangle, raw)
        theta = geometry.strength(powers, delta)
        return SpectralTheory(theta, shares, geometry, noise)

    def overlaps(self, law: CovarianceLaw = FLAT) -> Floats:
        """Along each axis."""
        flat = overlap_at(law, self.noise, self._flat_geometry, self.theta.ravel())
        return flat.reshape(self.theta.shape)

    def overlap(self, law: CovarianceLaw = FLAT) -> Floats:
        """Of the whole spike."""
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
