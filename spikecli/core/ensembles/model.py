"""A spiked matrix model: what a simulation draws from, or what an estimator assumes."""

from dataclasses import dataclass

from spikecli.core.ensembles.network import Network
from spikecli.core.ensembles.noise import WHITE, Noise
from spikecli.core.linalg.operator import Operator
from spikecli.core.priors.named.separable import GAUSSIAN
from spikecli.core.priors.prior import LatentPrior
from spikecli.core.rmt.geometry import Geometry


@dataclass(frozen=True)
class Model:
    """M = Y/√p = uvᵀ/p + √(Δ/p)·noise, with u = v in the Wigner geometry.

    It holds no spike and no matrix, so an estimator that is given it sees nothing of the truth.
    `network` is the prior of v, and `prior_u` counts in the Wishart geometry alone. Under a
    channel, `delta` is Δ_eff.

    `assumed_delta` is set if the model may be wrong, in its noise or in its prior. The likelihood
    then has that Δ, and `delta` is only the mean square of the entries, which the matrix shows.
    """

    geometry: Geometry
    network: Network
    delta: float
    prior_u: LatentPrior = GAUSSIAN
    noise: Noise = WHITE
    assumed_delta: float | None = None

    def strength(self, rho: float) -> float:
        """θ of a spike with ‖v‖²/p = `rho`."""
        rho_u = 1.0 if self.geometry.symmetric else self.prior_u.rho
        return float(self.geometry.strength(rho * rho_u, self.delta))

    def over_noise(self, matrix: Operator) -> Operator:
        """Z = M/√Δ, which the spectral methods take."""
        return matrix.scaled(self.delta**-0.5)
