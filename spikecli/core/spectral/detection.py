"""Whether a matrix holds a spike that looks like a draw from the prior."""

from dataclasses import dataclass

import numpy as np

from spikecli.core.priors.moment import SecondMoment
from spikecli.core.spectral.null import SimulatedNull, is_universal, universal_p_value
from spikecli.core.spectral.pencil import Pencil
from spikecli.core.types import Floats

_MOST_AXES, _LEAST_AXES = 96, 16
_POWER_KEPT = 0.99
"""An axis adds its squared eigenvalue to the test's signal. The simulated null keeps this share."""


@dataclass(frozen=True)
class Detector:
    """A test of pure noise by LAMP's top eigenvalue at the threshold.

    Attributes:
        eigenvalues: Those of Σ over their mean `rho`, the largest first.
        axes: The leading eigenvectors, as rows.
        templates: The directions of a mixture's component means, as rows.
    """

    eigenvalues: Floats
    axes: Floats
    rho: float
    templates: Floats

    @staticmethod
    def of(moment: SecondMoment) -> "Detector":
        eigenvalues, axes = moment.eigensystem(_MOST_AXES)
        rho = float(eigenvalues.mean())
        directions = [one / np.linalg.norm(one) for one in moment.templates if one.any()]
        return Detector(eigenvalues / rho, axes, rho, np.reshape(directions, (-1, axes.shape[1])))

    def p_value(
        self, pencil: Pencil, index: int, rescale: float, tolerance: float, most_steps: int
    ) -> float:
        """The p-value of spike `index`, from 0. The test's Z is the pencil's times `rescale`."""
        geometry, p = pencil.geometry, len(self.eigenvalues)
        gain = geometry.data_eigenvalue(rescale)
        theta = float(geometry.critical_strength(np.mean(self.eigenvalues**2)))
        if is_universal(self.eigenvalues):
            top = pencil.solve(index, theta, tolerance, most_steps, gain=gain).eigenvalue
            return universal_p_value(
                top * pencil.moment.law.rho / self.rho, self.eigenvalues, geometry
            )
        if index >= len(self.axes):
            return 1.0
        count = self._axes_needed(index)
        basis = self._with_templates(self.axes[:count])
        null = SimulatedNull(
            tuple(self.eigenvalues[:count]),
            theta,
            None if geometry.symmetric else geometry.rows(p),
            p,
            tuple(map(tuple, self.templates @ basis.T)),
        )
        return null.p_value(gain * basis @ pencil.data_times(basis.T), index)

    def _axes_needed(self, index: int) -> int:
        power = np.cumsum(self.eigenvalues[index : len(self.axes)] ** 2)
        needed = int(np.searchsorted(power, _POWER_KEPT * power[-1])) + 1
        return min(index + max(needed, _LEAST_AXES), len(self.axes))

    def _with_templates(self, axes: Floats) -> Floats:
        """`axes`, and further orthonormal rows with which they span the templates."""
        if not len(self.templates):
            return axes
        further = np.linalg.qr(np.vstack([axes, self.templates]).T)[0].T[len(axes) :]
        return np.vstack([axes, further])
