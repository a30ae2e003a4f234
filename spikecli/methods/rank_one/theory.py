"""The limits of any model, behind one interface that `se`, `phase-diagram` and `amp` share."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from spikecli.core.theory.thresholds import Thresholds
from spikecli.core.types import Floats


class Reached(NamedTuple):
    """A fixed point of each model. Errors and overlaps are per entry, and means over the columns.

    `correct` is the share of right labels, for clusters. u counts in the Wishart model alone.
    """

    overlap: Floats
    error: Floats
    matrix_error: Floats
    information: Floats | None = None
    overlap_u: Floats | None = None
    correct: Floats | None = None


class Solved(NamedTuple):
    """What AMP reaches from each start, and the best that any method can."""

    uninformed: Reached
    informed: Reached
    optimal: Reached
    converged: Floats


class Theory(ABC):
    """Models that differ only in alpha, hidden, beta and delta. Arrays have an entry for each.

    `delta_c` is NaN for a prior with a mean. `delta_scale` is what it would be without that mean.
    """

    rho: float
    rho_u: float
    delta_c: Floats
    delta_pca: Floats
    delta_scale: Floats

    @abstractmethod
    def solve(self) -> Solved: ...

    @abstractmethod
    def reached(self, informed: bool) -> Reached:
        """One of the fixed points of `solve`, for less work."""

    @abstractmethod
    def lines(self) -> list[Thresholds]:
        """Raises ArithmeticError if they cannot be found."""

    @abstractmethod
    def path(self, informed: bool, most_steps: int, size: int | None = None) -> Floats:
        """The first model's overlap at each step. A `size` lends it the overlap of chance."""

    def potential(self, overlaps: Floats) -> Floats:
        """i_RS of the first model, where it is a function of one overlap."""
        raise NotImplementedError
