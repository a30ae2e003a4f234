"""Whether a matrix holds a spike that looks like a draw from the prior."""

from dataclasses import dataclass

import numpy as np

from spikecli.core.priors.gaussian import Gaussian, Mixture, positive_part
from spikecli.core.spectral.factor import SecondMoment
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
    def of(moment: SecondMoment, base: object) -> "Detector":
        p, templates = moment.factor.shape[0], []
        if isinstance(base, Mixture):
            sigma = base.second_moment
            templates = [one.mean for one in base.components if len(base.components) > 1]
        elif not moment.law.stages and len(moment.law.atoms) == 1:
            # One variance, and perhaps a mean: the only axis that stands out.
            mean = np.zeros((0, p)) if moment.mean is None else moment.mean[None]
            floor, squares = moment.law.atoms[0], np.vecdot(mean, mean)
            sigma = Gaussian(np.zeros(p), mean / np.sqrt(squares)[:, None], floor + squares, floor)
        else:
            array = moment.to_array()
            sigma = Gaussian(np.zeros(p), *positive_part(*np.linalg.eigh((array + array.T) / 2)))
        axes = sigma.axes[:MOST_AXES]
        along = np.reshape(templates, (-1, p)) @ axes.T
        along /= np.linalg.norm(along, axis=1, keepdims=True)
        return Detector(sigma.eigenvalues / sigma.rho, axes, sigma.rho, along)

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
