"""Choosing what a figure shows, and hearing what it leaves out."""

import numpy as np
import pytest

import spikecli
from tests.helpers import cli
from tests.plots.helpers import drawn, legend


@pytest.fixture(scope="module")
def sweep():
    return spikecli.run("se", prior=["linear", "sign"], alpha=[1 / 3, 2, 5], delta="0.5:4:8")


@pytest.mark.parametrize(
    "where",
    [
        "prior=Sign,alpha=0.3333,5",
        "alpha = 0.333333, 5, prior = sign",
        {"prior": "sign", "alpha": [1 / 3, 5]},
    ],
)
def test_where_selects_the_values_as_they_are_shown(sweep, where):
    (axes,) = sweep.plot(where=where).axes
    assert "sign" in axes.get_title()
    curves = [line.get_ydata() for line in axes.lines if "alpha" in line.get_label()]
    assert np.array_equal(curves, sweep["mmse_v"][1, [0, 2]])


def test_where_takes_a_range_and_can_turn_a_sweep_around(sweep):
    (axes,) = sweep.plot(where="prior=linear,alpha=2,delta=1:3.5").axes
    assert list(axes.lines[0].get_xdata()) == [1, 1.5, 2, 2.5, 3, 3.5]
    (axes,) = sweep.plot(where="delta=1").axes
    assert axes.get_xlabel() == r"$\alpha$" and legend(axes) == ["linear", "sign"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("alpha=3", "no point has alpha = 3; choose from 0.333333, 2, 5"),
        ("alpah=2", "did you mean 'alpha'"),
        ("model=wishart", "choose from wigner"),
        ("sign", "not setting=value"),
    ],
)
def test_where_refuses_what_the_result_lacks(sweep, where, message):
    with pytest.raises(spikecli.InputError, match=message):
        sweep.plot(where=where)


@pytest.mark.slow
def test_where_cuts_the_theory_with_the_points_and_leaves_the_file_whole():
    settings = {"delta": [0.5, 2, 4], "p": 40, "figure": {"where": "method=amp,delta=0.5,2"}}
    result = spikecli.run(["pca", "amp"], plot=True, **settings)
    (axes,) = drawn(stored := spikecli.load(result.path)).axes
    x, y = axes.lines[0].get_data()
    assert len(x) > 20 and 1.9 < max(x) <= 2 and y[-1] < 0.8  # PCA's would be 1
    assert len(axes.containers) == 1 and stored.shape == (2, 3)
    assert cli("plot", result.path, "--where", "delta=4", "--where", "method=pca").stderr


@pytest.mark.slow
def test_a_figure_names_the_curves_that_it_leaves_out_and_keeps_the_critical_one():
    result = spikecli.run("pca", prior="gaussian", delta="0.2:4:20", p=[20, 30], out="sizes.h5")
    with pytest.warns(UserWarning, match="12 of 20 curves, and leaves out delta=0.4; "):
        (axes,) = result.plot(x="p").axes
    assert r"$\Delta$ = 1" in legend(axes)
    assert "12 of 20 curves" in cli("plot", "sizes.h5", "--x", "p").stderr


@pytest.mark.slow
def test_a_figure_of_data_names_the_points_that_it_leaves_out(rng):
    result = spikecli.run("pca", data=rng.standard_normal((30, 8)), rank=[1, 2, 3, 4])
    with pytest.warns(UserWarning, match="3 of 4 sets of components, and leaves out rank=2"):
        result.plot()


def test_a_method_without_the_value_is_named_and_not_listed():
    result = spikecli.run(["pca", "amp"], delta=[0.5, 2], p=40)
    with pytest.warns(UserWarning, match="leaves out method=amp, with no mse_unit"):
        (axes,) = result.plot(y="mse_unit").axes
    assert "PCA" in legend(axes) and "AMP" not in legend(axes)
    with pytest.warns(UserWarning, match="method=amp"):
        assert len(result.plot(y="mse_unit", panels="method").axes) == 1


@pytest.mark.slow
def test_the_figure_from_python_shows_in_a_notebook_and_writes_nothing(sweep, scratch):
    assert sweep.plot(title="Mine")._repr_png_().startswith(b"\x89PNG")
    assert not list(scratch.iterdir())
    with pytest.raises(spikecli.InputError, match="did you mean 'title'"):
        sweep.plot(titel="Mine")
