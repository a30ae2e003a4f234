"""What a matrix's own spectrum says: its noise level, its outliers, and whether it fits the law.

The Tracy–Widom test assumes independent noise of one variance, and mistakes any departure for a
spike. So three guards stand around it: the edge moves out when the bulk is wider than the law, a
bulk far from the law voids the test, and so do outliers that a few noisy rows or columns explain.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spikecli.core.noise import NoiseLaw
from spikecli.core.spectral.null import SimulatedNull, tracy_widom_tail
from spikecli.core.spectral.sample import Sample
from spikecli.core.types import Floats

LEVEL = 0.05
_SIMULATED_SIDE = 50
_ROUNDING = 1e-12
"""A share of ‖Y‖² below which there is no noise but that of the arithmetic."""


class Survey(NamedTuple):
    """`p_values` belong to the leading values: those of the `count` spikes, and the next one.

    `widening` is the factor by which the bulk's edge lies beyond the law's. `negative` counts the
    outliers below the bulk of a symmetric matrix. `misfit` says why the test does not apply.
    """

    variance: float
    count: int
    p_values: list[float]
    widening: float = 1.0
    negative: int = 0
    misfit: str | None = None


def survey(sample: Sample) -> Survey:
    bulk = _fit(sample.corner) if sample.is_large else None
    found = (
        _fit(sample) if bulk is None else _count(sample, bulk.widening)._replace(misfit=bulk.misfit)
    )
    if found.misfit or not _is_localised(sample, found.count):
        return found
    # A real spike correlates the columns, and survives their being brought to one variance.
    even = _count(_equalised(sample), 1.0)
    if even.count < found.count and (even.count == 0 or found.p_values[even.count] < 1e-3):
        return found._replace(misfit="a few rows or columns are much noisier than the rest")
    count = min(found.count, even.count)
    return found._replace(count=count, p_values=list(map(max, found.p_values, even.p_values)))


def noise_law(sample: Sample, removed: int = 0) -> tuple[NoiseLaw, float]:
    """The law of the bulk, and the √size by which unit noise scales it."""
    longer = max(sample.rows, sample.columns) - removed
    return NoiseLaw(None if sample.symmetric else (sample.side - removed) / longer), longer**0.5


def residual_variance(sample: Sample, removed: Floats) -> float:
    """The noise variance, if all but the components with the values `removed` is noise."""
    total = sample.energies[1].sum()
    return float(max(total - removed @ removed, _ROUNDING * total) / sample.freedom(len(removed)))


def _fit(sample: Sample) -> Survey:
    found = _count(sample, 1.0)
    if (
        found.variance * sample.freedom(found.count + found.negative)
        < 2 * _ROUNDING * sample.energies[1].sum()
    ):
        return found
    while (widening := _widening(sample, found)) > found.widening:
        found = _count(sample, widening)
    law, bulk = _bulk(sample, found)
    shares = (np.arange(len(bulk))[::-1] + 0.5) / len(bulk)
    distance = np.abs(law.cdf(bulk) - shares).max()
    if distance > max(0.03, 2.5 / len(bulk)) or found.count + found.negative > max(
        sample.side / 3, 1
    ):
        reason = "the rows or columns may differ in variance or be correlated, or the signal may have a large rank"
        return found._replace(misfit=reason)
    return found


def _bulk(sample: Sample, found: Survey) -> tuple[NoiseLaw, Floats]:
    law, root = noise_law(sample, found.count + found.negative)
    values = sample.decomposition.values
    return law, values[found.count : len(values) - found.negative] / (root * found.variance**0.5)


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
    count, negative, p_values = 0, 0, []
    while True:
        removed = np.append(values[:count], values[len(values) - negative :])
        variance = residual_variance(sample, removed)
        scale = widening * variance**0.5
        p_top = _p_value(sample, values[count] / scale, len(removed))
        p_bottom = _p_value(sample, -values[-1 - negative] / scale, len(removed)) if low else 1
        if len(removed) >= limit or (p_top > LEVEL and p_bottom > LEVEL / 25):
            return Survey(variance, count, [*p_values, p_top], widening, negative)
        if p_bottom <= LEVEL / 25 and -values[-1 - negative] > values[count]:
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


def _is_localised(sample: Sample, count: int) -> bool:
    """Whether a component has an entry far beyond any of a random vector's."""
    for x in map(sample.component, range(count)):
        for vector in (x, sample.operator @ x):
            if np.max(vector**2) > min(22 / len(vector), 0.5) * (vector @ vector):
                return True
    return False


def _equalised(sample: Sample) -> Sample:
    rows, columns = (np.where(e > 0, e / e.mean(), 1) ** -0.5 for e in sample.energies)
    return replace(sample, scales=(rows, columns))
