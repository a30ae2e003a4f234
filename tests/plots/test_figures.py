"""What each kind of result draws."""

import numpy as np
import pandas
import pytest

import spikecli
from spikecli.plots.style import LOOKS
from tests.helpers import ROOT, cli
from tests.plots.helpers import drawn, legend


@pytest.mark.slow
def test_simulations_are_points_with_error_bars_on_a_smooth_theory():
    result = spikecli.run(["pca", "amp"], delta=[0.5, 2, 4], p=60, trials=3, plot=True)
    (axes,) = drawn(spikecli.load(result.path)).axes
    names = {name for name in legend(axes) if not name.startswith("step limit")}
    assert names == {"PCA", "AMP", "theory", r"$\Delta_c$", r"$\Delta_\mathrm{PCA}$"}
    for bars, name, errors in zip(axes.containers, ("pca", "amp"), result["mse"], strict=True):
        assert bars.has_yerr and bars[0].get_color() == LOOKS[name].color
        assert np.asarray(bars[0].get_ydata(), float) == pytest.approx(errors.mean(axis=1))
    x, y = axes.lines[0].get_data()
    assert len(x) > 40 and y == pytest.approx(np.minimum(x, 1))


def test_a_diverged_series_is_counted_and_not_drawn():
    (axes,) = drawn(
        spikecli.run("rie", alpha=[0.2, 0.3, 5, 8], delta=0.5, estimator="pgy3", m=40)
    ).axes
    assert list(axes.containers[0][0].get_xdata()) == [0.2, 0.3]
    assert "2 of 4 diverged" in " ".join(legend(axes))


def test_the_phase_diagram_marks_its_phases_and_lines():
    figure = drawn(
        spikecli.run(
            "phase-diagram", prior="gauss-bernoulli", sparsity=[0.05, 0.1], delta="1e-3:0.1:30:log"
        )
    )
    names = [text.get_text() for text in figure.subfigs[0].subfigs[0].legends[0].get_texts()]
    assert [name.strip("$}").split("{")[-1] for name in names[1:]] == [
        "PCA",
        "alg",
        "IT",
        "spinodal",
        "hard",
    ]
    assert {text.get_text() for text in figure.axes[0].texts} == {"easy", "impossible"}


def test_overlaid_results_are_told_apart():
    results = [spikecli.run("se", alpha=alpha, delta=[1, 2]) for alpha in (1, 2)]
    assert legend(drawn(*results).axes[0]) == [r"$\alpha$ = 1", r"$\alpha$ = 2"]


RNG = np.random.default_rng(0)
IMAGES = RNG.standard_normal((9, 16))
NOISY = RNG.standard_normal((40, 16)) + 3 * RNG.standard_normal((40, 2)) @ IMAGES[:2]


@pytest.mark.parametrize(
    ("method", "settings", "labels"),
    [
        ("se", {"delta": 1, "path": True, "potential": True}, ["step", "overlap $q_v$"]),
        ("amp", {"delta": 1, "p": 40, "path": True, "damping": 0}, ["step"]),
        ("lamp", {"delta": [1, 2], "p": 40, "spectrum": True}, [r"eigenvalue of $\Gamma$"]),
        (
            "rie",
            {"delta": 1, "m": 30, "estimator": "rie,empirical"},
            ["eigenvalue", "observed value $y$"],
        ),
        (
            "rie",
            {"signal": "product", "delta": 1, "trials": 0, "spectrum": True},
            ["singular value"],
        ),
        ("rie", {"data": NOISY, "delta": 1}, ["component", "observed value $y$", "column"]),
    ],
)
def test_stored_arrays_get_their_panels(method, settings, labels):
    assert set(labels) <= {
        axes.get_xlabel() for axes in drawn(spikecli.run(method, **settings)).axes
    }


def test_components_are_drawn_as_a_scree_scores_by_label_and_named_bars():
    frame = pandas.DataFrame(NOISY, columns=[f"${n}" for n in range(16)])
    result = spikecli.run("pca", data=frame.assign(kind=["a", "_b"] * 20))
    scree, scores, *bars = drawn(result).axes
    assert scree.lines[-1].get_ydata()[0] == result["noise_edge"] < result["spectrum"][1]
    assert legend(scores) == ["_b", "a"]
    assert np.array_equal(scores.collections[1].get_offsets(), result["scores"][::2])
    assert [bar.get_width() for bar in bars[1].patches] == result["loadings"][1].tolist()
    assert bars[0].get_yticklabels()[0].get_text() == r"\$0"


def test_smooth_loadings_are_drawn_as_curves():
    y = RNG.standard_normal((50, 1)) * np.sin(np.arange(90) / 9) + RNG.normal(0, 0.2, (50, 90))
    result = spikecli.run("pca", data=y)
    assert np.array_equal(drawn(result).axes[2].lines[1].get_ydata(), result["loadings"][0])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "shape"), [("pca", (2, 12)), ("rie", (30, 12))])
def test_the_first_releases_results_on_data_are_shown_and_drawn(name, shape):
    result = spikecli.load(path := ROOT / "tests" / "stored" / f"format-1-{name}.h5")
    assert result["estimate"].shape == shape and len(drawn(result).axes) >= 3
    assert "Read a 30 x 12 matrix" in cli("show", path).stderr


def test_signals_of_known_shape_are_drawn_as_images():
    on_data = drawn(spikecli.run("pca", data=NOISY, shape="2x8"))
    assert [axes.images[0].get_array().shape for axes in on_data.axes if axes.images] == [
        (2, 8)
    ] * 2
    stack = IMAGES.reshape(9, 4, 4)
    gallery = drawn(spikecli.run(["pca", "lamp"], spikes=stack, examples=stack, delta=[0.1, 1]))
    assert {"true image", "prior mean", "PCA", "LAMP"} <= {
        axes.get_ylabel() for axes in gallery.axes
    }


def test_a_users_title_is_not_read_as_mathematics():
    figure = drawn(spikecli.run("se", delta=[1, 2], figure={"title": r"$5 and \bad{$"}))
    assert figure.get_suptitle() == r"\$5 and \bad{\$"
