"""A spike that is seen through known gains, and the test for it."""

import tracemalloc

import numpy as np
import pytest

from spikecli.core.amp import scalar
from spikecli.core.ensembles.gains import with_gains
from spikecli.core.ensembles.model import Model
from spikecli.core.ensembles.network import Network, random_network, without_layers
from spikecli.core.ensembles.noise import Signal
from spikecli.core.ensembles.sampler import Sampler
from spikecli.core.priors.gaussian import DiagonalGaussian, LowRankGaussian, Mixture
from spikecli.core.priors.named.activations import ACTIVATIONS
from spikecli.core.priors.named.generative import Layer, LayeredPrior
from spikecli.core.priors.named.separable import GAUSSIAN, SEPARABLE
from spikecli.core.rmt.geometry import Wigner, Wishart
from spikecli.core.spectral import lamp
from spikecli.core.spectral.detection import Detector
from spikecli.core.types import Schedule
from tests.helpers import overlap2

DENSE = Sampler(lazy=False, dtype=float)
geometries = pytest.mark.parametrize("geometry", [Wigner(), Wishart(1.5)], ids=repr)


def plant(model, v, rng):
    symmetric = model.geometry.symmetric
    u = v if symmetric else model.prior_u.sample(model.geometry.rows(len(v)), rng)
    return model.noise.observe(Signal(u, v, symmetric), model.delta, DENSE, rng).matrix


def network_of(name, p, rng):
    def gaussian(mean, floor):
        axes = np.linalg.qr(rng.standard_normal((p, p // 2)))[0].T
        variances = floor + np.linspace(2, 0.5, p // 2)
        return LowRankGaussian(mean * rng.standard_normal(p), axes, variances, floor)

    if name in SEPARABLE:
        return without_layers(SEPARABLE[name](0.5), p)
    if name == "diagonal":
        return without_layers(DiagonalGaussian(np.array([0.5, 1.5])), p)
    if name == "one gaussian":
        return Network(Mixture.of(gaussian(0, 0.3)), p)
    if name in ("mixture", "mixture with floor"):
        parts = tuple(gaussian(0.3, 0.1 * ("floor" in name)) for _ in range(2))
        return Network(Mixture(np.array([0.4, 0.6]), parts), p)
    layers = tuple(Layer(ACTIVATIONS[one]()) for one in name.removesuffix(" at 0").split("/"))
    widths = (1,) * (len(layers) - 1) + (0 if name.endswith(" at 0") else 2,)
    return random_network(LayeredPrior(GAUSSIAN, layers, widths), p, DENSE, rng)


def uneven(p, rng):
    gains = rng.choice([0, 0.4, 1, 2.5], p, p=[0.2, 0.4, 0.25, 0.15])
    return gains / np.mean(gains**2) ** 0.5


def pencil_of(matrix, model, moment, rng):
    return lamp.make_pencil(model.over_noise(matrix), model.geometry, moment, rng)


EXACT = ["rademacher", "bernoulli", "diagonal", "one gaussian", "mixture", "sign", "relu"]


@pytest.mark.parametrize("name", [*EXACT, "linear/sign", "relu at 0"])
@pytest.mark.parametrize("equal", [False, True])
def test_the_second_moment_is_scaled_on_both_sides(name, equal, rng):
    network, gains = network_of(name, 60, rng), np.full(60, 3.0) if equal else uneven(60, rng)
    plain, scaled = network.second_moment(), with_gains(network, gains).second_moment()
    expected = plain.to_array() * np.outer(gains, gains)
    assert scaled.to_array() == pytest.approx(expected, abs=1e-9)
    eigenvalues, axes = scaled.eigensystem(60)
    assert eigenvalues == pytest.approx(np.linalg.eigvalsh(expected)[::-1], abs=1e-9)
    assert axes @ expected == pytest.approx(eigenvalues[: len(axes), None] * axes, abs=1e-9)
    if equal:
        assert (scaled.chi, scaled.law.is_flat) == (
            pytest.approx(81 * plain.chi),
            plain.law.is_flat,
        )
    else:
        assert scaled.chi == pytest.approx(np.sum(expected**2) / 60, rel=0.2)


@pytest.mark.parametrize("name", [*ACTIVATIONS])
def test_an_activation_takes_a_precision_for_each_entry(name):
    unit, (b, a, omega) = ACTIVATIONS[name](), np.array([[0, 1, -2], [0, 0.5, 9], [1, -1, 0.3]])
    apart = [unit.denoise(b[[i]], a[i], omega[[i]], 0.6) for i in range(3)]
    assert np.array(unit.denoise(b, a, omega, 0.6)) == pytest.approx(np.hstack(apart), abs=1e-8)


@pytest.mark.slow
@geometries
@pytest.mark.parametrize(
    "name", ["rademacher", "one gaussian", "mixture with floor", "sign", "relu"]
)
def test_knowing_the_gains_beats_ignoring_them(name, geometry, rng):
    p, schedule, found = 400, Schedule(60, 1e-3, 0.4), []
    plain = network_of(name, p, rng)
    scaled = with_gains(plain, uneven(p, rng))
    moments = [network.second_moment() for network in (scaled, plain)]
    delta = geometry.noise_at(1.8 / scaled.rhos[-1])
    models = [Model(geometry, network, delta) for network in (scaled, plain)]
    for _ in range(6):
        v = scaled.sample(rng)[-1]
        matrix = plant(models[0], v, rng)
        runs = [scalar.run_uninformed(matrix, model, schedule, rng) for model in models]
        pairs = [
            lamp.self_tuned(pencil_of(matrix, models[0], moment, rng), 0, 1e-4, 200)
            for moment in moments
        ]
        found.append(
            [overlap2(x, v) for x in (*(one.estimate for one in runs), *(one.x for one in pairs))]
            + [lamp.predicted_overlap(moments[0], pairs[0].theta, geometry)]
            + [runs[0].variance / scaled.rhos[-1]]
        )
    amp_with, amp_without, lamp_with, lamp_without, predicted, variance = np.mean(found, axis=0)
    assert amp_with > amp_without + 0.05
    assert lamp_with > lamp_without + 0.05
    assert lamp_with == pytest.approx(predicted, abs=0.04)
    assert 1 - amp_with == pytest.approx(variance, abs=0.04)


@pytest.mark.parametrize("name", ["rademacher", "bernoulli", "mixture with floor", "relu"])
def test_equal_gains_only_change_the_units(name, rng):
    network, schedule = network_of(name, 100, rng), Schedule(30, 1e-6, 0.3)
    for one in (1.0, np.nextafter(1, 0), np.nextafter(1, 2)):
        assert with_gains(network, np.full(100, one)) is network
    model = Model(Wigner(), network, 0.1)
    matrix = plant(model, network.sample(rng)[-1], rng)
    doubled = Model(Wigner(), with_gains(network, np.full(100, 2.0)), 16 * 0.1)
    plain, scaled = (
        scalar.run_uninformed(*problem, schedule, np.random.default_rng(1)).estimate
        for problem in ((matrix, model), (matrix.scaled(4), doubled))
    )
    assert scaled == pytest.approx(2 * plain, abs=1e-8)


@pytest.mark.slow
@geometries
@pytest.mark.parametrize("name", ["bernoulli", "mixture with floor", "relu"])
def test_the_detector_keeps_its_level_and_finds_more_with_the_gains(name, geometry, rng):
    p = 80
    plain = network_of(name, p, rng)
    network = with_gains(plain, uneven(p, rng))
    moments = [one.second_moment() for one in (network, plain)]
    delta = geometry.noise_at(0.9 * geometry.critical_strength() / network.rhos[-1])
    detectors, model = [Detector.of(moment) for moment in moments], Model(geometry, network, delta)

    def p_values(v):
        """With the gains and without, at the noise level that the whole matrix shows."""
        matrix = plant(model, v, rng)
        variance = np.sum(matrix.to_array() ** 2) / (geometry.rows(p) + geometry.symmetric)
        rescale = (delta / variance) ** 0.5
        return [
            detector.p_value(pencil_of(matrix, model, moment, rng), 0, rescale, 1e-4, 200)
            for detector, moment in zip(detectors, moments, strict=True)
        ]

    # Three standard errors, of these draws and of the null's own.
    null = np.array([p_values(np.zeros(p))[0] for _ in range(400)])
    assert np.mean(null <= 0.05) == pytest.approx(0.05, abs=0.039)
    assert np.mean(null) == pytest.approx(0.5, abs=0.052)
    found = np.array([p_values(network.sample(rng)[-1]) for _ in range(100)])
    power, without_gains = np.mean(found <= 0.05, axis=0)
    assert power > without_gains + 0.1


@pytest.mark.parametrize("name", ["rademacher", "bernoulli"])
def test_a_separable_prior_forms_no_square_matrix(name, rng):
    p = 5000
    tracemalloc.start()
    moment = with_gains(network_of(name, p, rng), rng.random(p)).second_moment()
    Detector.of(moment)
    lamp.predicted_overlap(moment, 2.0, Wigner())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < p * p


@pytest.mark.parametrize("gains", [[1, 1], [1, -1, 1], [0, 0, 0], [1, np.nan, 1]])
def test_impossible_gains_are_refused(gains):
    with pytest.raises(ValueError, match="gains"):
        with_gains(without_layers(GAUSSIAN, 3), gains)
