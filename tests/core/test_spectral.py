import numpy as np
import pytest

from spikecli.core.ensembles.network import with_weights
from spikecli.core.linalg.operator import dense
from spikecli.core.priors.named.activations import ACTIVATIONS
from spikecli.core.priors.named.generative import Layer, LayeredPrior
from spikecli.core.priors.named.piecewise import Piecewise
from spikecli.core.priors.named.separable import GAUSSIAN, Separable
from spikecli.core.rmt.bulk import BulkLaw
from spikecli.core.rmt.geometry import Geometry
from spikecli.core.spectral import lamp
from spikecli.core.spectral.detection import tracy_widom_tail
from tests.helpers import overlap2, symmetric_noise

P = 160


def instance(prior, delta, beta, rng, scale=1.0):
    """W, and a pencil on a planted matrix whose spike is `scale` times a draw."""
    weights = rng.standard_normal((P, round(P / prior.widths[0])))
    network = with_weights(prior, [dense(weights)])
    v = scale * network.sample(rng)[-1]
    if beta is None:
        m = np.outer(v, v) / P + (delta / P) ** 0.5 * symmetric_noise(P, rng)
    else:
        m = np.outer(rng.standard_normal(round(beta * P)), v) / P
        m += (delta / P) ** 0.5 * rng.standard_normal(m.shape)
    geometry = Geometry.of(m.shape, symmetric=beta is None)
    return (
        weights,
        m,
        lamp.make_pencil(dense(m / delta**0.5), geometry, network.second_moment(), rng),
    )


@pytest.mark.parametrize("beta", [None, 0.5])
@pytest.mark.parametrize(
    ("name", "alpha"), [("linear", 2), ("linear", 0.5), ("sign", 2), ("relu", 2)]
)
@pytest.mark.parametrize(("delta", "scale"), [(0.01, 0.8), (0.4, 1.0), (6.0, 1.0)])
def test_the_eigenvalue_is_that_of_the_published_operator(name, alpha, delta, scale, beta, rng):
    prior = LayeredPrior(GAUSSIAN, (Layer(ACTIVATIONS[name]()),), (alpha,))
    _, m, pencil = instance(prior, delta, beta, rng, scale)
    rho, identity = prior.rho, np.eye(P)
    shifted = m - rho * identity if beta is None else m.T @ m / (delta + rho) - beta * identity
    expected = np.linalg.eigvals(pencil.moment.to_array() @ shifted / delta).real.max()
    theta = rho / delta**0.5 if beta is None else rho / delta
    lamp.self_tuned(pencil, 0, 1e-6, 2000)
    assert lamp.fixed_shift(pencil, theta, 1e-10, 2000).eigenvalue == pytest.approx(
        expected, abs=1e-4
    )
    assert lamp.spectrum(pencil, theta)[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("beta", [None, 2.0])
def test_self_tuning_ends_where_the_top_eigenvalue_is_one(beta, rng):
    prior = LayeredPrior(GAUSSIAN, (Layer(ACTIVATIONS["sign"]()),), (2,))
    pencil = instance(prior, 0.2, beta, rng)[2]
    pair = lamp.self_tuned(pencil, 0, 1e-8, 500)
    assert pair.converged
    assert lamp.spectrum(pencil, pair.theta)[0] == pytest.approx(1, abs=1e-8)
    assert lamp.spectrum(pencil, 1.01 * pair.theta)[0] < 1


def test_a_skewed_latent_gets_equation_16_in_full(rng):
    mean = (2 * np.pi) ** -0.5
    skewed = Separable.of((0.2, 2, 0), (0.8, -0.5, 0))
    prior = LayeredPrior(skewed, (Layer(Piecewise([0], [0, 1], [-mean, -mean])),), (4,))
    w, m, pencil = instance(prior, 0.05, None, rng)
    k = w.shape[1]
    a, b, c = 0.5 - mean**2, 0.25, 0.5 * skewed.third_moment * mean * 0.5
    left = (a - b) * np.eye(P) + b * w @ w.T / k + c * np.ones((P, k)) @ w.T / k**1.5
    values, vectors = np.linalg.eig(left @ (m - a * np.eye(P)) / 0.05)
    assert pencil.moment.to_array() == pytest.approx(left, abs=1e-7)
    pair = lamp.fixed_shift(pencil, a / 0.05**0.5, 1e-14, 500)
    assert pair.eigenvalue == pytest.approx(values.real.max(), abs=1e-6)
    assert overlap2(pair.x, vectors[:, values.real.argmax()].real) == pytest.approx(1, abs=1e-8)


def test_tracy_widom_has_its_published_quantiles():
    assert [tracy_widom_tail(s) for s in (0.9793, 2.0234)] == pytest.approx([0.05, 0.01], abs=2e-6)


def test_the_noise_laws_have_their_published_medians():
    assert BulkLaw().quantile(0.75) == pytest.approx(0.8079455, abs=1e-6)
    assert [BulkLaw(a).quantile(0.5) ** 2 for a in (1, 0.5)] == pytest.approx(
        [0.6527759, 0.8304659], abs=1e-6
    )
