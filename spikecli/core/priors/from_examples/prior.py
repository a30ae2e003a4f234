"""The prior that is learned from signals: a Gaussian mixture, and a network that corrects it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from spikecli.core.priors.from_examples.correction import Correction
from spikecli.core.priors.gaussian import Mixture
from spikecli.core.priors.moment import SecondMoment
from spikecli.core.types import Floats

Progress = Callable[[str, float], None]
"""Is told what is being done, and the share of it that is finished."""
_PROBE_STEP = 0.1
"""The step of a finite difference, in standard deviations of the noise."""


@dataclass(frozen=True, eq=False)
class LearnedPrior:
    """A prior that is known by its denoiser.

    Attributes:
        mixture: Gives the moments, the evidence and a first estimate.
        correction: Improves that estimate, where held-out signals showed that it does.
        held_out: Signals, one per row, that the correction and `blind` have not seen.
        blind: The mixture without them, if `mixture` was fitted to them as well.
    """

    mixture: Mixture
    correction: Correction | None = None
    held_out: Floats | None = None
    blind: Mixture | None = None

    @property
    def rho(self) -> float:
        return self.mixture.rho

    @property
    def mean(self) -> Floats:
        return self.mixture.mean

    def second_moment(self, size: int) -> SecondMoment:
        return self.mixture.second_moment(size)

    def blinded(self) -> "LearnedPrior":
        """This prior as it is to be tried on `held_out`."""
        return replace(self, mixture=self.blind or self.mixture, blind=None)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """A held-out signal or, if there are none, a draw from the mixture."""
        if self.held_out is None:
            return self.mixture.sample(size, rng)
        return self.held_out[rng.integers(len(self.held_out))]

    def estimates(self, y: Floats, a: float) -> Floats:
        """The estimate of v from each row of y = v + N(0, I/a), to single precision."""
        estimates = self.mixture.estimates(y, a)
        if self.correction:
            estimates += self.correction(y, estimates, a, rough=True)
        return estimates

    def denoise(
        self, b: Floats, a: float, probes: Floats | None = None, rough: bool = False
    ) -> tuple[Floats, float]:
        """The estimate and its average variance, which is its divergence in b.

        The mixture's divergence is exact. The correction's is measured along `probes`, rows of ±1,
        and without them the mixture answers alone.
        """
        if self.correction is None or probes is None:
            posterior = self.mixture.posterior(b[None], a, rough)
            return posterior.mean[0], float(posterior.variance[0])
        step = _PROBE_STEP * a**0.5
        rows = np.vstack([b, b + step * probes])
        posterior = self.mixture.posterior(rows, a, rough)
        moves = self.correction(rows / a, posterior.mean, a, rough)
        divergence = posterior.variance[0] + np.mean(probes * (moves[1:] - moves[0])) / step
        return posterior.mean[0] + moves[0], max(float(divergence), 0.0)
