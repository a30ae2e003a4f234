"""Filling gaps: the factor fit, blended with a ridge regression of each row on the others.

The factor fit is the better at low rank, and the regression where the spectrum has no end. Some
observed entries are hidden to choose the penalty and the blend.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spikecli.core.data.noise.fit import NoiseFit, fit_noise
from spikecli.core.data.rank.spectrum import WholeSpectrum
from spikecli.core.data.screen.prepared import Prepared
from spikecli.core.data.whitened import Whitened
from spikecli.core.linalg.conjugate import improve
from spikecli.core.matrix.scaled import Scaled
from spikecli.core.types import Floats

_PARTS, _MOST_FOLDS, _ENOUGH_HIDDEN = 10, 5, 5000
_PENALTY_RATIO, _MOST_PENALTIES = 2.5, 35
"""The penalties, from the top eigenvalue down, span double precision."""
_LEAST_GAIN = 1e-3
_SINGLE_PRECISION = 1e-4
"""It serves while the penalty is above this share of the sum of squares."""


class Filled(NamedTuple):
    """The values for the gaps, in the units of x, and the factor fit behind them.

    `trial` is the same method's estimate from the entries `kept` alone, for comparing others.
    """

    at_gaps: Floats
    noise: NoiseFit
    kept: Floats
    trial: Floats


def fill(whitened: Whitened) -> Filled:
    prepared, noise = whitened.prepared, whitened.noise
    x, seen = prepared.array, prepared.seen
    if prepared.symmetric:
        seen = seen & ~np.eye(len(x), dtype=bool)
    folds = _folds(seen, prepared.symmetric)
    if not whitened.count.found:
        means = np.broadcast_to(_means(x, folds[0]), x.shape)
        return Filled(noise.fitted.at(*prepared.gaps), noise, folds[0], means)
    sd, scale = _column_units(x, seen, prepared.symmetric)

    def errors(fits: list[Floats]) -> Floats:
        pairs = zip(fits, folds, strict=True)
        return np.concatenate([((fit - x) / sd)[seen & ~kept] for fit, kept in pairs])

    centre = not prepared.symmetric
    trials = [np.where(kept, x, _means(x, kept)) / scale for kept in folds]
    penalty = best = _top_eigenvalue(trials[0], centre)
    ridge_errors = None
    for _ in range(_MOST_PENALTIES):
        new = [_regress(z, kept, penalty, centre) for z, kept in zip(trials, folds, strict=True)]
        error = errors([z * scale for z in new])
        if (
            ridge_errors is not None
            and error @ error >= (1 - _LEAST_GAIN) * ridge_errors @ ridge_errors
        ):
            break
        trials, ridge_errors, best, penalty = new, error, penalty, penalty / _PENALTY_RATIO
    assert ridge_errors is not None

    pairs = zip(trials, folds, strict=True)
    fits = [
        _refit(whitened, z * scale, _hiding(prepared, kept)).fitted.to_array() for z, kept in pairs
    ]
    gain = ridge_errors - errors(fits)
    share = np.clip((ridge_errors @ gain + 1e-300) / (gain @ gain + 1e-300), 0, 1)
    regressed = np.where(seen, x / scale, np.mean(trials, axis=0))
    for _ in range(2):
        regressed = _regress(regressed, seen, best, centre)
    regressed *= scale
    noise = _refit(whitened, regressed, prepared) if prepared.has_many_gaps else noise
    blend = share * noise.fitted.at(*prepared.gaps) + (1 - share) * regressed[prepared.gaps]
    return Filled(blend, noise, folds[0], share * fits[0] + (1 - share) * trials[0] * scale)


def _means(x: Floats, seen: Floats) -> Floats:
    return np.sum(x * seen, axis=0) / np.maximum(seen.sum(axis=0), 1)


def _column_units(x: Floats, seen: Floats, symmetric: bool) -> tuple[Floats, Floats]:
    """Each column's sd, for errors, and a unit in which a rare binary column does not look loud."""
    if symmetric:
        return np.ones(len(x)), np.ones(len(x))
    sd = np.sqrt(_means((x - _means(x, seen)) ** 2, seen))
    return sd, np.sqrt(sd * np.ptp(np.where(seen, x, _means(x, seen)), axis=0))


def _folds(seen: Floats, symmetric: bool) -> list[Floats]:
    """What each fold keeps. A line that would be left nearly empty keeps all of its entries."""
    parts = np.random.default_rng(0).integers(_PARTS, size=seen.shape, dtype=np.int8)
    parts = np.triu(parts) + np.triu(parts, 1).T if symmetric else parts
    folds = []
    for part in range(int(np.clip(_PARTS * _ENOUGH_HIDDEN / seen.sum(), 1, _MOST_FOLDS))):
        kept = seen & (parts != part)
        spared = (kept.sum(axis=0) < 2) | (kept.sum(axis=1) < 1 + symmetric)[:, None]
        folds.append(kept | (seen & spared))
    return folds


def _hiding(prepared: Prepared, kept: Floats) -> Prepared:
    rows, columns = np.nonzero(~kept)
    return replace(prepared, x=prepared.array * kept, gaps=(rows, columns))


def _refit(whitened: Whitened, filled: Floats, prepared: Prepared) -> NoiseFit:
    """The factor fit of `prepared`, from the leading components of a `filled` matrix."""
    matrix = Scaled(filled, *whitened.noise.scales, prepared.centring)
    start = WholeSpectrum(matrix, prepared.symmetric).leading(whitened.count.found)
    return fit_noise(prepared, whitened.noise, matrix.unscaled(start.times()))


def _centred(z: Floats, centre: bool) -> Floats:
    return z - z.mean(axis=0) if centre else z


def _gram(z: Floats) -> Floats:
    return z.T @ z if len(z) >= z.shape[1] else z @ z.T


def _top_eigenvalue(z: Floats, centre: bool) -> float:
    return float(np.linalg.eigvalsh(_gram(_centred(z, centre)))[-1])


def _regress(given: Floats, seen: Floats, penalty: float, centre: bool) -> Floats:
    """Move the gaps so as to lower log det(ZᵀZ + penalty).

    Where that is least, each row's gaps are its ridge regression on the other rows.
    """
    single = penalty > _SINGLE_PRECISION * np.vdot(given, given)
    z, tall = given.astype(np.float32 if single else float), len(given) >= given.shape[1]
    gaps = (~seen).astype(z.dtype)
    for _ in range(2):
        eigenvalues, vectors = np.linalg.eigh(_gram(_centred(z, centre)))
        inverse = vectors / (np.maximum(eigenvalues, 0) + penalty) @ vectors.T

        def gradient(change: Floats, inverse: Floats = inverse) -> Floats:
            change = _centred(change, centre)
            return gaps * _centred(change @ inverse if tall else inverse @ change, centre)

        diagonal = np.diag(inverse) if tall else np.diag(inverse)[:, None]
        z = improve(gradient, z, -gradient(z), diagonal, by_rows=False)
    return np.where(seen, given, z)
