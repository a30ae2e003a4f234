"""Gaps in thin columns, which have too few entries to show their own mean and loadings.

Where the columns share a scale, as ratings do, the others say what to expect of such a column. Its
gaps are drawn towards a model of a row effect plus a column effect, as far as hidden entries
favour that.
"""

import numpy as np

from spikecli.core.data.estimate.fill import Filled
from spikecli.core.data.screen.prepared import Prepared
from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.types import Floats

_THIN = 0.25
"""A column is thin if less than this share of it is observed."""
_WORTHS = 2.0 ** np.arange(8)
"""The numbers of entries that the effects may be worth, beside a column's own."""
_SIGNIFICANCE = 3
"""Standard errors by which they must help. In columns of different units they never do."""
_EM_STEPS = 30
_TINY = 1e-300


def pool_thin_columns(matrix: Floats, prepared: Prepared, filled: Filled) -> bool:
    """Change the denoised `matrix` in place, and say whether that was done."""
    given = prepared.given
    if given is None or prepared.symmetric:
        return False
    counts = np.sum(~np.isnan(given), axis=0)
    is_thin = (counts > 0) & (counts < _THIN * len(given))
    if not (worth := _worth(given, is_thin, prepared, filled)):
        return False
    thin, share = matrix[:, is_thin], worth / (worth + counts[is_thin])
    blend = thin + share * (_effects(given).to_array()[:, is_thin] - thin)
    blend = blend.clip(np.nanmin(given), np.nanmax(given))
    matrix[:, is_thin] = np.where(np.isnan(given[:, is_thin]), blend, thin)
    return True


def _worth(given: Floats, is_thin: Floats, prepared: Prepared, filled: Filled) -> float:
    """The worth that predicts the hidden entries of thin columns best, and 0 if none helps."""
    rows, columns = np.nonzero(prepared.seen & ~filled.kept & is_thin[prepared.columns.kept])
    if len(rows) <= _SIGNIFICANCE**2:
        return 0
    own = filled.trial[rows, columns] * prepared.unit[columns] + prepared.origin[columns]
    counts = filled.kept.sum(axis=0)[columns]
    places, rest = (prepared.rows.kept[rows], prepared.columns.kept[columns]), given.copy()
    rest[places] = np.nan
    shares = _WORTHS[:, None] / (_WORTHS[:, None] + counts)
    errors = own - given[places]
    gains = errors**2 - (errors + shares * (_effects(rest).at(*places) - own)) ** 2
    best = gains[index := np.argmax(gains.sum(axis=1))]
    return float(_WORTHS[index]) * bool(best.sum() > _SIGNIFICANCE * np.linalg.norm(best))


def _effects(values: Floats) -> LowRank:
    """A mean plus Gaussian random effects of rows and of columns, whose variances are fitted."""
    places = np.nonzero(~np.isnan(values))
    residual = values[places] - (mean := values[places].mean())
    counts = [np.sum(~np.isnan(values), axis=axis) for axis in (1, 0)]
    effects, ridges = [np.zeros(size) for size in values.shape], [1.0, 1.0]
    for side in (1, 0) * _EM_STEPS:
        residual += effects[side][places[side]]
        precision = counts[side] + ridges[side]
        effects[side] = np.bincount(places[side], residual, len(precision)) / precision
        residual -= effects[side][places[side]]
        used = sum(
            np.sum(count / (count + ridge)) for count, ridge in zip(counts, ridges, strict=True)
        )
        noise = residual @ residual / max(len(residual) - used, 1) + _TINY
        ridges[side] = noise / np.mean(effects[side] ** 2 + noise / precision)
    rows, columns = (np.column_stack([each, np.ones(len(each))]) for each in effects)
    return LowRank(rows, columns[:, ::-1] + [0, mean])
