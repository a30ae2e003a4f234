"""A spiked matrix model. One plants a matrix, and one is what an estimator assumes of it."""

from dataclasses import dataclass

import numpy as np

from spikecli.core.ensembles.network import Network
from spikecli.core.ensembles.sampler import Sampler
from spikecli.core.linalg.operator import Operator
from spikecli.core.priors.prior import LatentPrior
from spikecli.core.priors.separable import GAUSSIAN
from spikecli.core.rmt.geometry import Geometry
from spikecli.core.types import Floats


@dataclass(frozen=True)
class Model:
    """M = Y/√p = uvᵀ/p + √(Δ/p)·noise, with u = v in the Wigner geometry.

    It holds no spike and no matrix, so an estimator that is given it sees nothing of the truth.
    `network` is the prior of v, and `prior_u` counts in the Wishart geometry alone.
    """

    geometry: Geometry
    network: Network
    delta: float
    prior_u: LatentPrior = GAUSSIAN

    def strength(self, rho: float) -> float:
        """θ of a spike with ‖v‖²/p = `rho`."""
        rho_u = 1.0 if self.geometry.symmetric else self.prior_u.rho
        return float(self.geometry.strength(rho * rho_u, self.delta))

    def over_noise(self, matrix: Operator) -> Operator:
        """Z = M/√Δ, which the spectral methods take."""
        return matrix.scaled(self.delta**-0.5)

    def plant(self, v: Floats, sampler: Sampler, rng: np.random.Generator) -> Operator:
        """Draw M around the spike `v`."""
        n, p = self.geometry.rows(len(v)), len(v)
        if self.geometry.symmetric:
            u, noise = v, sampler.symmetric(p, rng)
        else:
            u, noise = self.prior_u.sample(n, rng), sampler.gaussian(n, p, rng)
        return noise.scaled((self.delta / p) ** 0.5).plus_outer(u / p, v)
