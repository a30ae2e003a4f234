import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikecli.core.ensembles.lazy import lazy_gaussian
from spikecli.core.linalg.operator import dense, diagonal
from spikecli.core.rmt.geometry import Wigner, Wishart
from tests.helpers import overlap2, powers, symmetric_noise

GEOMETRIES = [Wigner(), Wishart(0.5), Wishart(2.0)]


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=repr)
def test_the_outlier_and_its_overlap_are_those_of_a_drawn_matrix(geometry, rng):
    p, theta = 500, 3.0
    n, delta = geometry.rows(p), geometry.noise_at(theta)
    v = rng.choice([-1.0, 1.0], p)
    u = v if geometry.symmetric else rng.choice([-1.0, 1.0], n)
    noise = symmetric_noise(p, rng) if geometry.symmetric else rng.standard_normal((n, p))
    z = dense(np.outer(u, v) / (p * delta**0.5) + noise / p**0.5)
    values, vectors = np.linalg.eigh(geometry.data_times(z, np.eye(p)))
    assert values[-1] == pytest.approx(geometry.outlier(theta), rel=0.08)
    assert values[-2] == pytest.approx(geometry.outlier(0), rel=0.04)
    assert overlap2(vectors[:, -1], v) == pytest.approx(geometry.overlap(theta), abs=0.08)


@given(st.one_of(st.just(Wigner()), st.builds(Wishart, powers(-3, 3))), powers(0.01, 3))
def test_the_formulas_of_a_geometry_agree(geometry, factor):
    critical = geometry.critical_strength()
    theta = factor * critical
    assert geometry.strength_of_outlier(geometry.outlier(theta)) == pytest.approx(theta)
    assert geometry.strength_of_outlier(0.0) == pytest.approx(critical)
    assert geometry.strength(1, geometry.noise_at(theta)) == pytest.approx(theta)
    assert geometry.overlap(critical / factor) == 0 < geometry.overlap(theta) < 1
    # With a flat prior LAMP is PCA, and its eigenvalue at the true strength is one.
    c1, c2 = geometry.lamp_coefficients(theta)
    assert c1 * geometry.outlier(theta) - c2 == pytest.approx(1)
    edge = geometry.bulk_law.support[1] * max(getattr(geometry, "beta", 1), 1) ** 0.5
    assert geometry.data_eigenvalue(edge) == pytest.approx(geometry.outlier(critical))


@given(rows=st.integers(1, 4), columns=st.integers(1, 4), count=st.integers(0, 4))
def test_an_operator_multiplies_as_its_array_does(rows, columns, count):
    rng = np.random.default_rng(0)
    a, left, right = (rng.standard_normal(shape) for shape in ((rows, columns), rows, columns))
    whole, lazy = rng.integers(-5, 5, (rows, columns)), lazy_gaussian(rows, columns, rng, float)
    for operator, array in (
        (dense(a).scaled(2).plus_outer(left, right), 2 * a + np.outer(left, right)),
        (diagonal(left).times(dense(a)), left[:, None] * a),
        (dense(a).beside(diagonal(left)), np.hstack([a, np.diag(left)])),
        (dense(whole), whole),
        (lazy, lazy.to_array()),
    ):
        for ours, numpys in ((operator, array), (operator.T, array.T)):
            x = rng.standard_normal((numpys.shape[1], count) if count else numpys.shape[1])
            assert ours.shape == numpys.shape
            assert ours @ x == pytest.approx(numpys @ x)
