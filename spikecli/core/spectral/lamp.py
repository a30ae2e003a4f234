"""Linearised AMP (LAMP; Aubin et al. 2019), and PCA as its case Σ = I."""

from collections.abc import Callable

import numpy as np

from spikecli.core.linalg.operator import Operator
from spikecli.core.linalg.symmetric import positive_part
from spikecli.core.priors.moment import SecondMoment
from spikecli.core.rmt.geometry import Geometry
from spikecli.core.spectral import limits
from spikecli.core.spectral.pencil import Eigenpair, Pencil
from spikecli.core.types import Floats


def make_pencil(
    z: Operator,
    geometry: Geometry,
    moment: SecondMoment,
    rng: np.random.Generator,
    rank: int = 1,
    on_step: Callable[[int], None] = lambda step: None,
) -> Pencil:
    """LAMP's solver from a random start. `z` is the matrix over its noise level, Y/√(pΔ)."""
    start = rng.standard_normal((rank, moment.factor.shape[1]))
    return Pencil(
        z, geometry, moment, start / np.sqrt(1 + moment.norms / moment.law.rho), rank, on_step
    )


def self_tuned(
    pencil: Pencil,
    index: int,
    tolerance: float,
    most_steps: int,
    first: float | None = None,
    tune: bool = True,
) -> Eigenpair:
    """LAMP at the strength that the matrix itself shows, or at the threshold if it shows none.

    The published fixed shift needs ‖v‖² to within Δ, and at small Δ fails on half of all draws.
    `first` replaces the threshold of white noise.
    """
    pair = pencil.solve(index, first or pencil.threshold, tolerance, most_steps, tune)
    pair = _with_skew(pencil, pair, index, tolerance)
    mean = pencil.moment.mean
    lead = pair.x[np.argmax(np.abs(pair.x))] if mean is None else mean @ pair.x
    return pair._replace(x=np.copysign(1, lead) * pair.x)


def fixed_shift(pencil: Pencil, theta: float, tolerance: float, most_steps: int) -> Eigenpair:
    """The top of Γ at a given θ. An eigenvalue converges twice as fast as its vector."""
    tolerance, moment = tolerance**0.5 / 10, pencil.moment
    pair = pencil.solve(0, theta, tolerance, most_steps)
    if pair.eigenvalue < 0.1 and moment.law.rank < 1:
        return pair._replace(eigenvalue=max(pair.eigenvalue, 0.0))
    if pair.eigenvalue < 0.1 and moment.factor.shape[1] > moment.factor.shape[0]:
        # F's null space adds an eigenvalue 0 that Γ lacks. Plain steps from F's range avoid it.
        plain = Pencil(pencil.z, pencil.geometry, moment, (moment.factor.T @ pair.x)[None])
        pair = plain.solve(0, theta, tolerance, most_steps, precondition=False)
    return _with_skew(pencil, pair, 0, tolerance)


def _with_skew(pencil: Pencil, pair: Eigenpair, index: int, tolerance: float) -> Eigenpair:
    """Arnoldi's method on Γ with Σ's skew term, from the answer without it."""
    if pencil.moment.skew is None:
        return pair
    from scipy.sparse.linalg import LinearOperator, eigs

    (c1, c2), moment, p = pencil.coefficients(pair.theta), pencil.moment, len(pair.x)

    def gamma(x: Floats) -> Floats:
        return moment @ (c1 * pencil.data_times(x) - c2 * x) / moment.law.rho

    operator = LinearOperator((p, p), gamma, dtype=float)
    values, vectors = eigs(operator, index + 1, which="LR", v0=pair.x, tol=tolerance)
    chosen = np.argmin(values.real)
    x = vectors[:, chosen].real
    return pair._replace(eigenvalue=float(values[chosen].real), x=x / np.linalg.norm(x))


def spectrum(pencil: Pencil, theta: float) -> Floats:
    """Every eigenvalue of Γ(θ), the largest first. This alone forms p × p matrices."""
    c1, c2 = pencil.coefficients(theta)
    z, sigma = pencil.z.to_array(), pencil.moment.to_array() / pencil.moment.law.rho
    shifted = c1 * (z if pencil.geometry.symmetric else z.T @ z) - c2 * np.eye(len(sigma))
    if pencil.moment.skew is not None:
        return np.sort(np.linalg.eigvals(sigma @ shifted).real)[::-1]
    axes, variances = positive_part(*np.linalg.eigh(sigma))
    # Single-precision products leave a null space at 1e-7, not at zero.
    root = (axes * np.sqrt(variances)[:, None])[: round(len(sigma) * pencil.moment.law.rank)]
    values = np.linalg.eigvalsh(root @ shifted @ root.T)
    return np.sort(np.pad(values, (0, len(sigma) - len(values))))[::-1]


def predicted_overlap(moment: SecondMoment, theta: float, geometry: Geometry) -> float:
    """The squared cosine that theory gives a spike of strength θ."""
    delta = geometry.noise_at(theta / moment.law.rho)
    return float(limits.lamp_overlap(moment.law, np.array([delta]), geometry)[0])
