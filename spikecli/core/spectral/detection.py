"""Whether a matrix holds a spike that looks like a draw from the prior."""

from dataclasses import dataclass

import numpy as np

from spikecli.core.priors.moment import SecondMoment
from spikecli.core.spectral.null import MOST_AXES, SimulatedNull, is_universal, universal_p_value
from spikecli.core.spectral.pencil import Pencil
from spikecli.core.types import Floats


@dataclass(frozen=True)
class Detector:
    """Σ as measured, with eigenvalues of mean 1, and the means of a mixture's components."""

    eigenvalues: Floats
    axes: Floats
    rho: float
    templates: Floats

    @staticmethod
    def of(moment: SecondMoment) -> "Detector":
        p, templates = moment.factor.shape[0], moment.templates
        eigenvalues, axes = moment.eigensystem(MOST_AXES)
        rho = float(eigenvalues.mean())
        along = np.reshape(templates, (-1, p)) @ axes.T
        along /= np.linalg.norm(along, axis=1, keepdims=True)
        return Detector(eigenvalues / rho, axes, rho, along)

    def p_value(
        self, pencil: Pencil, index: int, rescale: float, tolerance: float, most_steps: int
    ) -> float:
        """Of spike number `index`. `rescale` turns the pencil's Z into the Z of the test."""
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
        null = SimulatedNull(
            tuple(self.eigenvalues[: len(self.axes)]),
            theta,
            None if geometry.symmetric else geometry.rows(p),
            p,
            tuple(map(tuple, self.templates)),
        )
        return null.p_value(gain * self.axes @ pencil.data_times(self.axes.T), index)
