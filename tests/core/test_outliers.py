"""What is read from an outlier, on matrices so oblong that their two sides cannot be confused."""

import numpy as np
import pytest

from spikecli.core.data.estimate.amp.start import Start
from spikecli.core.rmt.geometry import Wishart
from spikecli.core.rmt.outliers import bulk_edge, edge_scatter, spikes_behind
from tests.helpers import as_whitened, overlap2

SHAPES = [(4000, 40), (40, 4000)]
TRACY_WIDOM_SD = 1.268


def planted(shape, squares, rng):
    """A signal with these squared singular values, and its left and right vectors."""
    left, right = (np.linalg.qr(rng.standard_normal((side, len(squares)))).Q for side in shape)
    return left * np.sqrt(squares) @ right.T, left, right


@pytest.mark.parametrize("shape", SHAPES)
def test_each_side_has_the_loss_of_a_drawn_matrix(shape, rng):
    square, found, losses = 5 * np.prod(shape) ** 0.5, [], []
    for _ in range(30):
        signal, left, right = planted(shape, [square], rng)
        top = as_whitened(signal + rng.standard_normal(shape), 1).leading
        found.append(np.ravel(spikes_behind(top.values, *shape)))
        pairs = (top.left, left), (top.right, right)
        losses.append([1 - overlap2(seen[:, 0], true[:, 0]) for seen, true in pairs])
    # The long side loses about 0.7, and the short one 0.06.
    assert np.mean(found, axis=0) == pytest.approx([square, *np.mean(losses, axis=0)], rel=0.15)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_spike_behind_a_value_is_that_of_the_wishart_geometry(shape):
    rows, columns = shape
    values = bulk_edge(*shape) * np.array([1.001, 1.1, 3])
    squares, left_loss, right_loss = spikes_behind(values, *shape)
    for loss, (n, p) in ((right_loss, (rows, columns)), (left_loss, (columns, rows))):
        geometry, theta = Wishart(n / p), squares / n
        assert geometry.outlier(theta) == pytest.approx(values**2 / p)
        assert 1 - geometry.overlap(theta) == pytest.approx(loss)


@pytest.mark.parametrize("shape", SHAPES)
def test_weak_spikes_do_not_lower_the_noise_that_amp_starts_from(shape, rng):
    squares, ratios = np.full(4, 3 * np.prod(shape) ** 0.5), []
    for _ in range(40):
        noise = rng.standard_normal(shape)
        matrix = planted(shape, squares, rng)[0] + noise
        start = Start.of(matrix, as_whitened(matrix, len(squares)))
        ratios.append(start.noise**2 / np.mean(noise**2))
    # The residual alone falls short by Σ 1/squares.
    assert np.mean(ratios) == pytest.approx(1, abs=np.sum(1 / squares) / 3)


@pytest.mark.parametrize("shape", [(1000, 40), (40, 1000)])
def test_the_top_of_pure_noise_scatters_by_its_tracy_widom_unit(shape, rng):
    tops = [np.linalg.norm(rng.standard_normal(shape), 2) ** 2 for _ in range(200)]
    unit = bulk_edge(*shape) * edge_scatter(*shape)
    assert np.std(tops) == pytest.approx(TRACY_WIDOM_SD * unit, rel=0.2)
