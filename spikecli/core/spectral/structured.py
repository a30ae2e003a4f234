"""PCA and LAMP in noise that is not white.

LAMP takes the top eigenvector of ΣS, for the matrix S that AMP applies to a small estimate:

    rotationally invariant   S = (1 − φ(M))/ρ
    by blocks                S = M/Δ − ρ·diag(the rows' mean precision), M being the scored matrix

Each is put in the form that white noise has, θΣ(Z − θ), so that the same solver serves.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spikecli.core.ensembles.model import Model
from spikecli.core.ensembles.structured import BlockNoise, Diagonalized, RotatedNoise
from spikecli.core.linalg.operator import Operator, diagonal
from spikecli.core.linalg.roots import boundary
from spikecli.core.priors.moment import SecondMoment
from spikecli.core.types import Floats

_DYSON_STEPS = 400


class Preprocessed(NamedTuple):
    """Z and Σ for the solver, whose eigenvectors are `gains` times those that are wanted.

    The solver's θ is `unit` times the model's. It starts at `first`, and is tuned from there unless
    the spike's strength is already known, as `measured`.
    """

    z: Operator
    moment: SecondMoment
    unit: float = 1.0
    gains: Floats | float = 1.0
    first: float | None = None
    measured: float | None = None


def preprocess(matrix: Operator, model: Model, moment: SecondMoment) -> Preprocessed:
    noise, z, rho = model.noise, model.over_noise(matrix), moment.law.rho
    if isinstance(noise, RotatedNoise):
        assert isinstance(matrix, Diagonalized)
        values, spectrum = matrix.eigenvalues / model.delta**0.5, noise.spectrum
        theta, measured = model.strength(rho), spectrum.strength_of_outlier(values[0])
        if not moment.law.is_flat:  # PCA needs no more than the matrix
            z = matrix.with_values((1 - spectrum.phi(theta, values)) / theta + theta)
        return Preprocessed(z, moment, first=theta, measured=measured)
    if not isinstance(noise, BlockNoise):
        return Preprocessed(z, moment)
    if noise.raw:
        # The formulas that read θ from an outlier are those of even noise.
        theta = model.strength(rho)
        return Preprocessed(z, moment, first=theta, measured=theta)
    precisions = noise.row_means(np.ones(matrix.shape[0]))
    unit = float(precisions.mean()) ** 0.5
    gains = np.sqrt(precisions) / unit
    inverse, scaling, skew = diagonal(1 / gains), diagonal(gains), moment.skew
    scaled = replace(
        moment,
        factor=scaling.times(moment.factor),
        skew=skew and (lambda x: scaling @ skew(scaling @ x)),
    )
    first = unit / float(noise.critical_noise(np.array([moment.chi / rho**2]))[0]) ** 0.5
    return Preprocessed(
        inverse.times(z).times(inverse).scaled(1 / unit), scaled, unit, gains, first
    )


def raw_overlap(variances: Floats, theta: Floats) -> Floats:
    """PCA's squared cosine on a matrix whose blocks have these `variances` and are not weighted.

    At the outlier z the resolvent's diagonal g solves 1/g = z − Sg, where S is the variances over
    the number of blocks, and has the mean 1/θ. The overlap is 1/(θ²·mean(−dg/dz)).
    """
    s = variances / len(variances)
    g = np.outer(1 / theta, np.ones(len(s)))
    for _ in range(_DYSON_STEPS):
        g = 1 + g * (g @ s)
        g /= (theta * g.mean(axis=1))[:, None]
    stiffness = np.eye(len(s)) / g[..., None] ** 2 - s
    outside = np.linalg.eigvalsh(stiffness)[:, 0] > 0
    stiffness[~outside] = np.eye(len(s))
    slopes = np.linalg.solve(stiffness, np.ones((*g.shape, 1)))
    return np.where(outside, 1 / (theta**2 * slopes.mean(axis=(1, 2))), 0)


def raw_critical_strength(variances: Floats) -> float:
    """The θ above which that is not zero."""
    above, below = np.sqrt([[variances.max()], [variances.min()]])
    return float(boundary(lambda theta: raw_overlap(variances, theta) > 0, above, below, 32)[0])
