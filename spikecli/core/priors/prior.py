"""What the algorithms and the theory ask of a prior."""

from typing import Protocol, Self

import numpy as np

from spikecli.core.priors.denoiser import Averages
from spikecli.core.priors.moment import SecondMoment
from spikecli.core.types import Floats


class Prior(Protocol):
    """The distribution of a whole vector h: to draw it, for LAMP, and for AMP."""

    @property
    def rho(self) -> float:
        """E‖h‖² per entry."""

    @property
    def mean(self) -> Floats | float: ...

    def sample(self, size: int, rng: np.random.Generator) -> Floats: ...

    def second_moment(self, size: int) -> SecondMoment:
        """E hhᵀ."""

    def denoise(self, b: Floats, a: float) -> tuple[Floats, float]:
        """The posterior mean under exp(b·h − a‖h‖²/2), and the variance averaged over entries."""


class LatentPrior(Prior, Protocol):
    """A prior whose limit of large size is known, so that state evolution can start from it."""

    @property
    def mean(self) -> float: ...

    @property
    def eigenvalues(self) -> Floats:
        """The eigenvalues of the covariance, each equally frequent."""

    @property
    def third_moment(self) -> float: ...

    @property
    def is_symmetric(self) -> bool:
        """Whether h and −h are equally likely."""

    @property
    def seconds(self) -> float:
        """Roughly what one average costs; zero for a closed form."""

    def __hash__(self) -> int:
        """Moments and interpolants are cached by prior."""

    def resized(self, size: int) -> Self:
        """The same prior for a vector of this length."""

    def average(self, a: Floats) -> Averages:
        """The denoiser, averaged over the messages of each precision in `a`."""
