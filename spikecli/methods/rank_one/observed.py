"""A user's matrix under the rank-one methods: how it is taken, and how findings are reported."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from spikecli.core.linalg.operator import Operator
from spikecli.core.spectral.sample import WHOLE_SPECTRUM, Sample
from spikecli.core.spectral.survey import Survey, noise_law, survey
from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.result import Array, Values
from spikecli.files.table import Table
from spikecli.methods.base import Cost
from spikecli.spec.rank_one import EstimatorOptions

_LEAST_SIDE = 3
_DELTA_SLACK = 0.1


class Spike(NamedTuple):
    """Factors u and v of a component of the signal, in the data's units, and its strength θ."""

    u: Floats
    v: Floats
    theta: float


def is_wigner(options: EstimatorOptions, matrix: Table) -> bool:
    return options.model == "wigner" if "model" in options.model_fields_set else matrix.is_symmetric


def check_data(options: EstimatorOptions, matrix: Table) -> None:
    if min(matrix.shape) < _LEAST_SIDE:
        raise InputError(
            f"{matrix.name} is {matrix.size_text}; telling signal from noise needs at least "
            f"{_LEAST_SIDE} rows and columns"
        )
    matrix.require_complete("; only rie, with --delta, fills in missing entries")
    matrix.require_varied()
    if is_wigner(options, matrix) and not matrix.is_symmetric:
        raise InputError(f"{matrix.name} is not symmetric, as the wigner model needs", "model")
    if not is_wigner(options, matrix) and options.center and not np.ptp(matrix.dense, axis=0).any():
        raise InputError(f"{matrix.name}: every row is the same, so centring leaves nothing")
    most = min(matrix.shape) - 1
    if (rank := getattr(options, "rank", None)) and rank > most:
        raise InputError(f"rank may be at most {most} for a {matrix.size_text} matrix", "rank")


def data_cost(matrix: Table) -> Cost:
    side = min(*matrix.shape, WHOLE_SPECTRUM)
    return Cost(0.05 + 2e-10 * side * matrix.dense.size, matrix.dense.nbytes + 40 * side**2)


@dataclass(frozen=True)
class Observed:
    """`delta` is the noise variance in use: the user's, or else the survey's."""

    sample: Sample
    survey: Survey
    delta: float
    misfit: str | None

    @property
    def z(self) -> Operator:
        """The matrix over its noise level, so that its bulk ends near 2 or 1 + √β."""
        return self.sample.operator.scaled((self.delta * self.sample.columns) ** -0.5)

    def square_norm(self, theta: float) -> float:
        """‖v‖² in the data's units, where the signal is vvᵀ, or uvᵀ with u of unit variance."""
        return theta * (
            (self.delta * self.sample.columns) ** 0.5 if self.sample.symmetric else self.delta
        )

    def spike(self, x: Floats, theta: float, overlap: float) -> Spike:
        """The best factors along the unit vector x, whose squared cosine with v is `overlap`."""
        v = (self.square_norm(theta) * overlap) ** 0.5 * x
        if self.sample.symmetric:
            return Spike(v, v, theta)
        u, known = self.sample.operator @ x, theta * overlap / (1 + theta * overlap)
        return Spike(u * (known * self.sample.rows) ** 0.5 / np.linalg.norm(u), v, theta)


def observe(options: EstimatorOptions, matrix: Table) -> Observed:
    sample, found = _surveyed(matrix, is_wigner(options, matrix), options.center)
    misfit = found.misfit
    if not sample.symmetric and sample.values.shape[0] == sample.columns > 20:
        corner = sample.values[:300, :300]
        if np.var(corner - corner.T) < found.variance / 2:
            misfit = "the noise is nearly symmetric; if the matrix should be, use (Y + Yᵀ)/2"
    slack = _DELTA_SLACK + 8 / sample.freedom(found.spikes) ** 0.5
    if options.delta and not misfit and abs(np.log(options.delta / found.variance)) > slack:
        misfit = (
            f"it shows a noise variance of {found.variance:.4g}, not the given {options.delta:g}"
        )
    return Observed(sample, found, options.delta or found.variance, misfit)


@lru_cache(maxsize=1)
def _surveyed(matrix: Table, symmetric: bool, center: bool) -> tuple[Sample, Survey]:
    mean = matrix.dense.mean(axis=0) if center and not symmetric else None
    return survey(Sample(matrix.dense, symmetric, mean))


def report(
    seen: Observed,
    spikes: Sequence[Spike],
    p_value: float,
    rank: int = 1,
    prior_mean: Floats | None = None,
) -> Values:
    """The values of a run that found `spikes`, and returns `rank` of them."""
    sample = seen.sample
    us, vs = np.zeros((rank, len(sample.values))), np.zeros((rank, sample.columns))
    thetas = np.full(rank, np.nan)
    for index, spike in enumerate(spikes[:rank]):
        us[index], vs[index], thetas[index] = spike
    if not spikes and prior_mean is not None:
        vs[0] = prior_mean
    several = ("component",) if rank > 1 else ()
    values: Values = {
        "model": "wigner" if sample.symmetric else "wishart",
        "detected": bool(spikes),
        "p_value": None if seen.misfit else p_value,
        "spikes_found": len(spikes),
        "strength": spikes[0].theta if spikes else None,
        "delta": seen.delta,
        "estimate": Array((*several, "column"), vs if several else vs[0]),
        "estimate_u": Array((*several, "row"), us if several else us[0]),
        "note": "\n".join(_notes(seen, len(spikes), p_value, rank, prior_mean is not None)),
    }
    if several and spikes:
        values["strengths"] = Array(several, thetas)
    if sample.mean is not None:
        values["mean"] = Array(("column",), sample.mean)
    return values | _spectrum(seen)


def _spectrum(seen: Observed) -> Values:
    """The spectrum in the units of its noise law; for a large matrix, the bulk of a corner."""
    sample = seen.sample

    def scaled(own: Sample) -> Floats:
        return own.decomposition.values / (noise_law(own)[1] * seen.delta**0.5)

    values = scaled(sample)
    if sample.is_large:
        bulk = scaled(sample.corner)
        values = np.append(values[: seen.survey.spikes], bulk[bulk <= values[seen.survey.spikes]])
    grid, density = noise_law(sample)[0].curve()
    return {
        "spectrum": Array(("mode",), values),
        "density_grid": Array(("node",), grid),
        "noise_density": Array(("node",), density),
    }


def _notes(seen: Observed, found: int, p_value: float, rank: int, has_mean: bool) -> list[str]:
    sample = seen.sample
    notes = [f"Read a {len(sample.values)} x {sample.columns} matrix, "]
    if sample.symmetric:
        notes[0] += "symmetric: taken as a Wigner model."
    else:
        centred = "not centred" if sample.mean is None else "centred"
        notes[0] += f"taken as a Wishart model: samples in rows, columns {centred}."
    if sample.mean is not None:
        square = len(sample.values) * sample.mean @ sample.mean / seen.survey.variance
        if chdtrc(sample.columns, square) < 1e-3:
            notes.append(
                "The removed column mean stands out from the noise. A signal shared by all samples "
                "lives there: it is stored as 'mean', and --no-center keeps it in the matrix."
            )
    fallback = f"The estimate is {'the prior mean' if has_mean else 'zero'}."
    if seen.misfit:
        notes.append(f"The bulk of the spectrum does not fit the noise law: {seen.misfit}.")
        notes.append(
            f"No detection is claimed. {fallback} It may help to divide each column by its noise "
            "level, or to use rie."
        )
    elif not found:
        notes.append(f"No spike was detected (p = {p_value:.2g}). {fallback}")
    else:
        size = "< 1e-16" if p_value < 1e-16 else f"= {p_value:.2g}"
        notes.append(f"Detected {found} spike{'s' * (found > 1)} (p {size} for the first).")
        if found < rank:
            notes.append(f"The other {rank - found} of the {rank} asked for are returned as zero.")
    if not seen.misfit and seen.survey.spikes > found:
        notes.append(
            f"The data hold more: {seen.survey.spikes} spike(s) stand out from the noise when no "
            "prior is assumed. pca returns them all."
        )
    if not seen.misfit and seen.survey.negative:
        notes.append(
            f"{seen.survey.negative} negative eigenvalue(s) stand out from the noise. The model "
            "has no such spikes: negate the matrix, or use rie."
        )
    return notes
