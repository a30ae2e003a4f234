import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from spikecli.core.channels.gaussian import GaussianChannel, MissingChannel
from spikecli.core.channels.laplace import LaplaceChannel
from spikecli.core.channels.sign import SignChannel
from spikecli.core.extensive import pgy
from spikecli.core.extensive.limit import spherical_integral, wigner_limit
from spikecli.core.extensive.signals import Atoms, ProductSignal, WignerSignal, WishartSignal
from spikecli.core.rmt import shrinkage
from spikecli.core.rmt.bulk import BulkLaw
from spikecli.core.rmt.decomposition import Decomposition
from tests.helpers import powers, symmetric_noise

CHANNELS = [
    GaussianChannel(0.5),
    MissingChannel(0.1, 0.4),
    SignChannel(0),
    SignChannel(0.3),
    LaplaceChannel(0.5),
]


SIGNALS = st.one_of(
    st.just(WignerSignal()),
    st.builds(WishartSignal, powers(-2, 3)),
    st.builds(ProductSignal, powers(-2, 2), st.sampled_from([1.0, 0.9, 0.3, 0.02, 4.0])),
    st.lists(st.integers(-9, 9), min_size=2, max_size=8)
    .filter(np.ptp)
    .map(lambda values: Atoms(np.array(values) / 4)),
)


@given(SIGNALS, powers(-3, 3))
def test_both_forms_of_the_mmse_agree_and_give_the_slope_of_the_information(signal, delta):
    limit = signal.limit(delta)
    assert limit.mmse == pytest.approx(signal.variance - limit.mass @ limit.xi**2, abs=1e-8)
    assert 0 < limit.mmse <= delta * signal.variance / (delta + signal.variance) + 1e-10
    low, high = (signal.limit(delta / (1 + step)).information for step in (-1e-3, 1e-3))
    slope = (high - low) / 2e-3
    assert slope == pytest.approx(
        limit.mmse / delta / (4 if signal.symmetric else 2), rel=1e-4, abs=1e-6
    )


def test_large_noise_on_a_nearly_square_product():
    assert ProductSignal(0.29, 0.9928).limit(2.3e4).mmse == pytest.approx(
        2.3e4 / (1 + 2.3e4), abs=1e-9
    )


@pytest.mark.slow
@pytest.mark.parametrize("theta", [0.4, 2.0])
def test_the_spherical_integral_agrees_with_an_exact_one_dimensional_form(theta):
    """It is an inverse Laplace transform of det(z − Y)^(−1/2), taken through the saddle."""
    m = 1500
    y = BulkLaw().quantile((np.arange(m) + 0.5) / m)

    def log_integral(values):
        grid = values.max() + np.geomspace(1e-6, 10, 2000)
        saddle = grid[np.argmin(np.abs(np.mean(1 / (grid[:, None] - values), axis=1) - theta))]
        z = saddle + 1j * np.linspace(-0.5, 0.5, 4001) * min(1, 200 * (saddle - values.max()))
        terms = m * theta * z / 2 - np.log(z[:, None] - values).sum(axis=1) / 2
        return (logsumexp(terms) + np.log(abs(z[1] - z[0]))).real

    exact = (log_integral(y) - log_integral(0 * y)) / m
    assert spherical_integral(theta, wigner_limit(1e-300), 1, 2.0) == pytest.approx(exact, abs=0.01)


def test_the_series_gives_the_known_orders_and_then_the_exact_shrinker():
    alpha, delta, v = 0.2, 0.5, 1.5
    limit = WishartSignal(alpha).limit(delta)
    y, orders = limit.y, pgy.shrinkers(WishartSignal(alpha), limit.y, delta, 24)
    third = y / v + alpha**0.5 * delta * (y * y - v) / v**3
    fourth = third + alpha * delta * y * ((delta - 1) * y * y - (2 * delta - 1) * v) / v**5
    assert orders[:3] == pytest.approx(np.array([y / v, third, fourth]))
    assert orders[-1] == pytest.approx(limit.xi, abs=1e-4)


def test_the_series_converges_for_any_spectrum_under_enough_noise():
    signal = Atoms(np.array([0.0, 0, 1, 3]))
    limit = signal.limit(30)
    assert pgy.shrinkers(signal, limit.y, 30, 14)[-1] == pytest.approx(limit.xi, abs=1e-5)


@pytest.mark.parametrize("channel", CHANNELS, ids=repr)
def test_a_channels_posterior_and_averages_agree_with_sampling(channel, rng):
    omega = 0.7**0.5 * rng.standard_normal(200_000)
    s = omega + 0.3**0.5 * rng.standard_normal(len(omega))
    y = channel.sample(s, rng)
    log_z, mean, variance = channel.posterior(y, omega, 0.3)
    assert channel.averages(0.3, 0.7) == pytest.approx((log_z.mean(), variance.mean()), rel=0.015)
    assert np.mean((mean - s) ** 2) == pytest.approx(variance.mean(), rel=0.015)
    up, down = (channel.posterior(y[:20], omega[:20] + h, 0.3)[0] for h in (1e-5, -1e-5))
    assert mean[:20] == pytest.approx(omega[:20] + 0.3 * (up - down) / 2e-5, abs=1e-7)


@given(
    rows=st.integers(2, 9),
    columns=st.integers(2, 9),
    symmetric=st.booleans(),
    offset=st.sampled_from([0, 1e7]),
)
def test_a_decomposition_rebuilds_its_matrix(rows, columns, symmetric, offset):
    rng = np.random.default_rng(rows)
    y = offset + (symmetric_noise(rows, rng) if symmetric else rng.standard_normal((rows, columns)))
    parts = Decomposition.of(y, symmetric)
    assert parts.rebuild(parts.values) - offset == pytest.approx(y - offset, abs=1e-6)
    assert parts.project(y) == pytest.approx(parts.values, rel=1e-9, abs=1e-2 if offset else 1e-9)


@given(
    st.lists(st.floats(0, 1e3), min_size=2, max_size=30),
    powers(-4, 4),
    st.sampled_from([None, 1.0, 0.3]),
)
def test_the_empirical_shrinker_is_finite_ordered_and_free_of_units(values, delta, aspect):
    y = np.sort(values) + 1e-3
    xi = shrinkage.shrink(y, delta, aspect)
    assert np.isfinite(xi).all()
    assert (np.diff(xi) >= 0).all()
    assert shrinkage.shrink(8 * y, 64 * delta, aspect) == pytest.approx(8 * xi)
