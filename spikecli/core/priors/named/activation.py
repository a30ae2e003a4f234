"""What an activation provides. Its input is x ~ N(ω, V), and a message (B, A) reaches φ(x)."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from spikecli.core.priors.denoiser import Averages, Posterior, Precision
from spikecli.core.types import Floats


class Activation(ABC):
    """A unit's function φ, with its denoiser. `kinks` are where it is not smooth."""

    kinks: tuple[float, ...] = ()
    seconds = 5e-3
    """Roughly what one average costs."""
    has_closed_form = False
    """Whether the averages need no quadrature."""

    @abstractmethod
    def __call__(self, x: Floats) -> Floats: ...

    @abstractmethod
    def denoise(self, b: Floats, a: Precision, omega: Floats, v: float) -> Posterior: ...

    def average(self, a: Floats, q: Floats, v: Floats, rough: bool = False) -> Averages:
        """Over ω ~ N(0, q) and the model's B. `rough` allows errors of 1e-7, for speed."""
        cells = zip(a.tolist(), q.tolist(), v.tolist(), strict=True)
        return Averages.of(*np.array([self._integrate(*cell, rough) for cell in cells]).T)

    @abstractmethod
    def _integrate(self, a: float, q: float, v: float, rough: bool) -> Floats:
        """E mean², E variance, E g² and the information."""

    @cached_property
    def is_odd(self) -> bool:
        x = np.linspace(0.013, 8, 200)
        return bool(np.allclose(self(x), -self(-x), rtol=1e-9, atol=1e-12))

    @cached_property
    def is_even(self) -> bool:
        x = np.linspace(0.013, 8, 200)
        return bool(np.allclose(self(x), self(-x), rtol=1e-9, atol=1e-12))

    @cached_property
    def is_linear(self) -> bool:
        y = self(np.linspace(-8, 8, 200))
        return bool(np.abs(np.diff(y, 2)).max() <= 1e-12 * np.abs(y).max())

    @cached_property
    def has_jump(self) -> bool:
        kinks = np.array(self.kinks)
        return bool((np.abs(self(kinks + 1e-8) - self(kinks - 1e-8)) > 1e-5).any())

    def _halved(self, t: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """A rule over ω, folded at 0 if ω and −ω have the same averages."""
        if not ((self.is_odd or self.is_even) and np.allclose(t, -t[::-1], rtol=0, atol=1e-9)):
            return t, weights
        half = len(t) // 2
        return t[half:], np.append(weights[half:-half], 2 * weights[-half:])

    def _cuts_in_omega(self, a: float, v: float) -> Floats:
        """Averages change quickly near a kink, over the prior's width and over the message's."""
        widths = np.sqrt([v, v + 1 / a])
        return np.add.outer(self.kinks, np.outer(widths, np.arange(-8, 9, 2))).ravel()
