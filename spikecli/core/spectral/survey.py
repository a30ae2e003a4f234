"""What a matrix's own spectrum says: its noise level, its outliers, and whether it fits the law.

The Tracy–Widom test assumes independent noise of one variance, and mistakes any departure for a
spike. So three guards stand around it: the edge moves out when the bulk is wider than the law, a
bulk far from the law voids the test, and a doubtful outlier must also beat random signs.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spikecli.core.rmt.bulk import BulkLaw
from spikecli.core.rmt.tracy_widom import tracy_widom_tail
from spikecli.core.spectral.flips import flip_p_value
from spikecli.core.spectral.null import SimulatedNull
from spikecli.core.spectral.sample import Sample
from spikecli.core.types import Floats

LEVEL, FURTHER_LEVEL = 0.05, 0.002
"""Of the test for a first spike, and for each further one: a real one should bring no false one."""
_SIMULATED_SIDE = 50
_MOST_LEADING = 100
_CLEAR = 1e-5
_ROUNDING = 1e-12
"""A share of ‖Y‖² below which there is no noise but that of the arithmetic."""


class Survey(NamedTuple):
    """`p_values` belong to the leading values: those of the `spikes`, and the next one.

    `widening` is the factor by which the bulk's edge lies beyond the law's. `negative` counts the
    outliers below the bulk of a symmetric matrix. `misfit` says why the test does not apply.
    """

    variance: float
    spikes: int
    p_values: list[float]
    widening: float = 1.0
    negative: int = 0
    misfit: str | None = None

    @property
    def outliers(self) -> int:
        return self.spikes + self.negative


def level(index: int) -> float:
    return FURTHER_LEVEL if index else LEVEL


def survey(sample: Sample) -> tuple[Sample, Survey]:
    """The findings, and the sample with as many leading values as they needed."""
    if not sample.is_large:
        found = _fit(sample)
    else:
        bulk = _fit(sample.corner)
        while (found := _count(sample, bulk.widening)).spikes == sample.wanted - 1:
            if bulk.misfit or sample.wanted > _MOST_LEADING:
                break
            sample = replace(sample, wanted=4 * sample.wanted)
        found = found._replace(misfit=bulk.misfit)
    return sample, found if found.misfit else _confirm(sample, found)


def _confirm(sample: Sample, found: Survey) -> Survey:
    """Put each spike that is marginal, or rests on a few entries, to the test of random signs."""
    p_values = list(found.p_values)
    for index, own in enumerate(found.p_values[: found.spikes]):
        localised = _is_localised(sample, index)
        if localised or (own > _CLEAR and not sample.is_large):
            p_values[index] = max(own, flip_p_value(sample, index))
        if p_values[index] > level(index):
            if localised and own < _CLEAR:
                return found._replace(
                    misfit="a few rows, columns or entries are much noisier than the rest"
                )
            variance = residual_variance(sample, index, found.negative)
            return found._replace(variance=variance, spikes=index, p_values=p_values[: index + 1])
    return found._replace(p_values=p_values)


def noise_law(sample: Sample, removed: int = 0) -> tuple[BulkLaw, float]:
    """The law of the bulk, and the √size by which unit noise scales it."""
    longer = max(sample.rows, sample.columns) - removed
    return BulkLaw(None if sample.symmetric else (sample.side - removed) / longer), longer**0.5


def residual_variance(sample: Sample, top: int, bottom: int) -> float:
    """The noise variance, if all is noise but so many components at each end of the spectrum."""
    values, total = sample.decomposition.values, sample.energies[1].sum()
    removed = np.append(values[:top], values[len(values) - bottom :])
    return float(max(total - removed @ removed, _ROUNDING * total) / sample.freedom(len(removed)))


def _fit(sample: Sample) -> Survey:
    found = _count(sample, 1.0)
    residual = found.variance * sample.freedom(found.outliers)
    if residual < 2 * _ROUNDING * sample.energies[1].sum():  # there is no bulk to fit
        return found
    while (widening := _widening(sample, found)) > found.widening:
        found = _count(sample, widening)
    law, bulk = _bulk(sample, found)
    distance = law.distance(bulk)
    if distance > max(0.03, 3.2 / len(bulk)) or found.outliers > max(sample.side / 3, 1):
        reason = "the noise may be uneven or correlated, or the signal of large rank"
        return found._replace(misfit=reason)
    return found


def _bulk(sample: Sample, found: Survey) -> tuple[BulkLaw, Floats]:
    law, root = noise_law(sample, found.outliers)
    values = sample.decomposition.values
    return law, values[found.spikes : len(values) - found.negative] / (root * found.variance**0.5)


def _widening(sample: Sample, found: Survey) -> float:
    """To first order, an excess e of the fourth moment moves the edge by e/(2√aspect)."""
    law, bulk = _bulk(sample, found)
    size, aspect = len(bulk), law.aspect or 1.0
    excess = np.mean(bulk**4) / np.mean(bulk**2) ** 2 - (1 + aspect + aspect / size)
    # Its standard deviation under the law is 2·aspect/size or so; the safety factor is 1.5.
    return float(1 + 1.5 * max(excess - 5 * aspect / size, 0) / (2 * aspect**0.5))


def _count(sample: Sample, widening: float) -> Survey:
    """Test the extreme values in turn, each against the noise of what is left."""
    values = sample.decomposition.values
    limit = len(values) - 1 if sample.is_large else max(sample.side // 2, 1)
    low = sample.symmetric and not sample.is_large
    count = negative = 0
    p_values: list[float] = []
    while True:
        removed, variance = count + negative, residual_variance(sample, count, negative)
        scale = widening * variance**0.5
        p_top = _p_value(sample, values[count] / scale, removed)
        p_bottom = _p_value(sample, -values[-1 - negative] / scale, removed) if low else 1
        if removed >= limit or (p_top > level(count) and p_bottom > FURTHER_LEVEL):
            return Survey(variance, count, [*p_values, p_top], widening, negative)
        if p_bottom <= FURTHER_LEVEL and -values[-1 - negative] > values[count]:
            negative += 1
        else:
            count, p_values = count + 1, [*p_values, p_top]


def _p_value(sample: Sample, value: float, removed: int) -> float:
    """Of the top value of unit noise in a matrix that has lost `removed` rows and columns."""
    side, longer = sample.side - removed, max(sample.rows, sample.columns) - removed
    if side <= _SIMULATED_SIDE:
        null = SimulatedNull((1.0,) * side, 1.0, None if sample.symmetric else longer, side)
        return null.p_value(np.eye(side) * (value / side**0.5) ** (1 if sample.symmetric else 2))
    if sample.symmetric:
        return tracy_widom_tail((value - (4 * side - 2) ** 0.5) * side ** (1 / 6))
    a, b = (side - 0.5) ** 0.5, (longer - 0.5) ** 0.5
    return tracy_widom_tail((value**2 - (a + b) ** 2) / ((a + b) * (1 / a + 1 / b) ** (1 / 3)))


def _is_localised(sample: Sample, index: int) -> bool:
    """Whether a component has an entry far beyond any of a random vector's."""
    x = sample.component(index)
    return any(np.max(v**2) > min(22 / len(v), 0.5) * (v @ v) for v in (x, sample.operator @ x))
