"""Identities that every separable prior and every activation inherits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logsumexp
from scipy.stats import truncnorm

from spikecli.core.priors.gaussian import LowRankGaussian, Mixture
from spikecli.core.priors.named.activations import ACTIVATIONS, Function
from spikecli.core.priors.named.generative import Layer, LayeredPrior
from spikecli.core.priors.named.piecewise import Piecewise
from spikecli.core.priors.named.separable import GAUSSIAN, SEPARABLE, Separable
from spikecli.core.priors.named.truncated import interval, upper_tail
from tests.helpers import powers

PRIORS = {name: make(0.3) for name, make in SEPARABLE.items()}
PRIORS["mixture"] = Separable.of((0.2, 2, 0.3), (0.8, -0.5, 0))
UNITS = {name: make() for name, make in ACTIVATIONS.items()}
UNITS["steps"] = Piecewise([-0.5, 1], [0, 0.5, 0], [-1, 0, 2])
UNITS["elu"] = Function(lambda x: np.where(x > 0, x, 0.5 * np.expm1(np.minimum(x, 0))))
priors = pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
activations = pytest.mark.parametrize("unit", UNITS.values(), ids=UNITS)
B, OMEGA = np.linspace(-3, 4, 9), np.linspace(1.5, -2, 9)


def slope(function, step=1e-4):
    return (function(step) - function(-step)) / (2 * step)


@priors
def test_a_priors_moments_are_derivatives_of_log_z(prior):
    _, mean, variance = prior.posterior(B, 1.7)
    assert mean == pytest.approx(slope(lambda h: prior.posterior(B + h, 1.7)[0]), abs=1e-6)
    assert variance == pytest.approx(slope(lambda h: prior.posterior(B + h, 1.7)[1]), abs=1e-6)


@activations
def test_an_activations_moments_are_derivatives_of_log_z(unit):
    x = np.arange(-12, 12, 2e-4)[:, None] + 1e-4  # midpoints of cells that end at the kinks

    def log_z(b, omega):
        return logsumexp((b - 1.7 * unit(x) / 2) * unit(x) - (x - omega) ** 2 / 1.2, axis=0)

    found = unit.denoise(B, 1.7, OMEGA, 0.6)
    expected = (
        slope(lambda h: log_z(B + h, OMEGA)),
        slope(lambda h: unit.denoise(B + h, 1.7, OMEGA, 0.6).mean),
        slope(lambda h: log_z(B, OMEGA + h)),
        slope(lambda h: unit.denoise(B, 1.7, OMEGA + h, 0.6).g),
    )
    assert np.array(found) == pytest.approx(np.array(expected), abs=1e-6)


@priors
@pytest.mark.parametrize("a", [0.01, 2.0, 30.0])
def test_a_priors_information_grows_by_half_its_mmse(prior, a):
    mmse = prior.rho * expit(-prior.average(np.array([a])).logit)
    assert slope(lambda h: prior.average(np.array([a + h])).information) == pytest.approx(
        mmse / 2, abs=1e-6
    )


@activations
@pytest.mark.parametrize(("a", "q"), [(0.05, 0.1), (3.0, 0.5), (40.0, 0.95)])
def test_a_layers_information_has_the_mmse_and_the_gain_as_slopes(unit, a, q):
    def average(da, dq):
        return unit.average(*np.array([[a + da], [q + dq], [1 - q - dq]]))

    rho, here = LayeredPrior(GAUSSIAN, (Layer(unit),), (1,)).rho, average(0, 0)
    assert slope(lambda h: average(h, 0).information, 1e-3 * a) == pytest.approx(
        rho * expit(-here.logit) / 2, rel=1e-4, abs=1e-9
    )
    assert slope(lambda h: average(0, h).information) == pytest.approx(
        -np.exp(here.log_gain) / 2, rel=1e-4
    )


@pytest.mark.parametrize("name", ["sign", "relu", "abs", "hard-tanh", "steps"])
def test_quadrature_over_a_plain_function_agrees_with_its_pieces(name):
    pieces = UNITS[name]
    function = Function(lambda x: pieces(x))
    assert function.kinks == pytest.approx(pieces.kinks, abs=1e-8)
    at = np.array([[0.3, 6.0], [0.2, 0.9], [0.8, 0.1]])
    assert np.array(function.average(*at)) == pytest.approx(np.array(pieces.average(*at)), abs=1e-6)


@priors
@given(a=powers(-12, 10), y=st.floats(-50, 50))
def test_a_prior_survives_extreme_messages(prior, a, y):
    b = np.array([y * a**0.5, y * a, y])
    log_z, mean, variance = prior.posterior(b, a)
    assert np.isfinite([log_z, mean, variance]).all()
    assert (variance >= 0).all()


@activations
@given(a=powers(-12, 7), v=powers(-10, 0.5), y=st.floats(-30, 30), omega=st.floats(-8, 8))
def test_an_activation_survives_extreme_messages(unit, a, v, y, omega):
    found = unit.denoise(np.array([y * a**0.5, y * a / 6, y]), a, np.full(3, omega), v)
    assert np.isfinite(found).all()
    assert (found.variance >= 0).all()


def test_truncated_moments_agree_with_scipy():
    x = np.array([-9.0, -1, 0, 0.5, 4, 12])
    for found, upper in ((upper_tail(x), np.inf), (interval(x, x + 0.7), x + 0.7)):
        assert np.array(found[1:]) == pytest.approx(np.array(truncnorm.stats(x, upper)), abs=1e-9)
    assert upper_tail(np.array([1e6]))[2] == pytest.approx(1e-12, rel=1e-9)


def test_a_mixtures_variance_is_the_divergence_of_its_mean(rng):
    def component():
        axes = np.linalg.qr(rng.standard_normal((6, 2)))[0].T
        return LowRankGaussian(0.5 * rng.standard_normal(6), axes, np.array([2.0, 1.0]), 0.3)

    prior, b = Mixture(np.array([0.3, 0.7]), (component(), component())), rng.standard_normal(6)
    jacobian = slope(lambda h: prior.posterior(b + h * np.eye(6), 0.8).mean)
    assert prior.denoise(b, 0.8)[1] == pytest.approx(np.trace(jacobian) / 6, abs=1e-7)
