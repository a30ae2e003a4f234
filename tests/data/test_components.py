"""What pca returns, and what it prints and exports."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import datasets

import spikecli
from spikecli import InputError
from tests.data.matrices import noisy, note, pca, planted, product, rie, uneven, with_gaps
from tests.helpers import cli, overlap2


@pytest.mark.parametrize(
    ("name", "least"),
    [("iris", 2), ("wine", 3), ("breast_cancer", 7), ("diabetes", 3), ("digits", 10)],
)
def test_a_real_table_gets_the_axes_of_its_standardised_columns(name, least):
    y = getattr(datasets, f"load_{name}")().data
    result, varies = pca(y), y.std(axis=0) > 0
    assert result["spikes_found"] >= least and result["delta_from"] == "ceiling"
    axes = np.linalg.eigh(np.corrcoef(y[:, varies].T))[1][:, -3:]
    assert np.sum((result["loadings"][0, varies] @ axes) ** 2) > 0.93
    assert np.mean((product(result) - y)[:, varies] ** 2 / y.var(axis=0)[varies]) < 0.45


@pytest.mark.parametrize("gaps", [0, 0.01, 0.2])
def test_results_do_not_depend_on_a_columns_unit_or_origin(gaps, rng):
    y = with_gaps(noisy(80, 30, [5, 3], rng), gaps, rng)
    unit, origin = 10 ** rng.uniform(-6, 6, 30), rng.normal(0, 100, 30)
    plain, other = pca(y), pca((y + origin) * unit)
    for name in ("scores", "loadings", "p_values", "strengths", "reliability", "row_noise"):
        assert other[name] == pytest.approx(plain[name], rel=1e-4, abs=1e-6)
    assert other["column_noise"] / unit == pytest.approx(plain["column_noise"], rel=1e-6)
    assert product(other) / unit - origin == pytest.approx(product(plain), abs=1e-6)
    cleaned = rie((y + origin) * unit, target="shared")["estimate"] / unit - origin
    assert cleaned == pytest.approx(rie(y, target="shared")["estimate"], abs=1e-3)


def test_axes_are_those_of_the_signal_and_not_of_the_quietest_rows(rng):
    """The stronger component lies on the noisier half of the rows."""
    axes, loud = np.linalg.qr(rng.choice([-1.0, 1.0], (60, 2))).Q.T, np.arange(400) % 2
    scores = rng.standard_normal((400, 2)) * np.column_stack([15 * loud, 10 * (1 - loud)])
    y = scores @ axes + (0.5 + loud[:, None]) * rng.standard_normal((400, 60))
    y[7] += 100 * rng.standard_normal(60)
    for method in ("pca", "amp"):
        result = spikecli.run(method, data=y, rank=1)
        assert (result["loadings"][0] @ axes[0]) ** 2 > 0.95


def test_axes_are_ordered_by_variance_about_the_mean_of_all_rows(rng):
    """Quiet rows set the fitted mean. About it, the second axis has the larger mean square."""
    axes, loud = np.linalg.qr(rng.choice([-1.0, 1.0], (60, 2))).Q.T, np.arange(400) % 5 > 0
    scores = np.column_stack([10 * rng.standard_normal(400), 18 * loud])
    y = scores @ axes + (0.2 + loud[:, None]) * rng.standard_normal((400, 60))
    for method in ("pca", "amp"):
        result = spikecli.run(method, data=y, rank=1)
        assert (result["loadings"][0] @ axes[0]) ** 2 > 0.9


def test_white_noise_gives_classical_pca(rng):
    y = datasets.load_iris().data
    result = pca(y, noise="white", rank=4)
    left, values, axes = np.linalg.svd(y - y.mean(axis=0), full_matrices=False)
    signs = np.sign(axes[range(4), np.abs(axes).argmax(axis=1)])
    assert result["loadings"] == pytest.approx(axes * signs[:, None])
    assert result["scores"] == pytest.approx(left * values * signs)
    assert result["variance_explained"] == pytest.approx(values**2 / np.sum(values**2))


def test_uneven_noise_is_measured_and_costs_little(rng):
    sd, signal = uneven((200, 120), rng), planted(200, 120, [5, 3], rng)
    y = signal + sd * rng.standard_normal(sd.shape)
    result = pca(y)
    found = np.outer(result["row_noise"], result["column_noise"])
    assert np.mean(np.log(found / sd) ** 2) ** 0.5 < 0.12
    assert result["delta"] == pytest.approx(np.mean(found**2))
    errors = [np.mean((product(one) - signal) ** 2) for one in (result, pca(y, noise="white"))]
    assert errors[0] < 0.06 and errors[0] < errors[1] / 3


def test_heavy_tails_are_softened(rng):
    signal = planted(200, 120, [6, 4], rng)
    result = pca(signal + rng.standard_t(2, signal.shape))
    assert "heavy tails" in note(result) and "heavy" not in note(pca(noisy(200, 120, [4], rng)))
    assert np.mean((product(result) - signal) ** 2) < 0.09  # the Cramér–Rao bound is 0.058


def test_the_shares_of_variance_count_every_observed_entry_in_full(rng):
    y = with_gaps(planted(200, 30, [8, 5], rng) + rng.standard_t(2.5, (200, 30)), 0.1, rng)
    result = pca(y)
    centred = y - result["mean"]
    left = centred - result["scores"] @ result["loadings"] * result["column_scale"]
    unexplained = np.nansum(left**2 / np.nanmean(centred**2, axis=0)) / np.sum(~np.isnan(y))
    assert result["variance_explained"].sum() == pytest.approx(1 - unexplained)


def test_a_given_level_is_that_of_heavy_tails_before_they_are_softened(rng):
    signal = planted(200, 80, [6, 5], rng)
    result = rie(signal + rng.standard_t(3, signal.shape), delta=3, noise="auto")
    assert result["delta"] == pytest.approx(3) and "rules out" not in note(result)
    error = np.mean((result["estimate"] - signal) ** 2)
    assert result["estimated_mse"] == pytest.approx(error, rel=0.2)


@pytest.mark.slow
def test_strength_and_reliability_are_those_of_the_planted_spikes(rng):
    axes = np.linalg.qr(rng.standard_normal((150, 2)))[0].T
    found = []
    for _ in range(12):
        y = rng.standard_normal((300, 2)) * np.sqrt([5, 1.8]) @ axes
        result = pca(y + rng.standard_normal(y.shape))
        seen = list(map(overlap2, result["loadings"], axes))
        found.append([result["strengths"][:2], result["reliability"][:2], seen])
    strengths, predicted, seen = np.mean(found, axis=0)
    assert strengths == pytest.approx([5, 1.8], rel=0.1)
    assert predicted == pytest.approx(seen, abs=0.05)


@pytest.mark.parametrize(
    ("amplitudes", "rank", "components", "estimate"),
    [
        ([], None, 2, ()),
        ([5], None, 2, ()),
        ([6, 5, 4], None, 3, (3,)),
        ([6, 5], 1, 1, ()),
        ([5], 4, 4, (4,)),
    ],
)
def test_components_are_always_returned(amplitudes, rank, components, estimate, rng):
    y = noisy(90, 40, amplitudes, rng)
    result, found = pca(y, rank=rank), len(amplitudes)
    assert (result["spikes_found"], result["estimate"].shape) == (found, (*estimate, 40))
    assert (result["scores"].shape, result["loadings"].shape) == (
        (90, components),
        (components, 40),
    )
    loadings = result["loadings"]
    assert loadings @ loadings.T == pytest.approx(np.eye(components), abs=1e-9)
    assert (loadings.max(axis=1) > -loadings.min(axis=1)).all()
    assert result["scores"].std(axis=0).min() > 1
    assert not np.atleast_2d(result["estimate"])[found:].any()
    assert (result["reliability"] > 0).tolist() == [index < found for index in range(components)]
    projected = result["scores"] @ loadings * result["column_scale"] + result["mean"]
    share = 1 - np.mean((y - projected) ** 2 / y.var(axis=0))
    assert share == pytest.approx(result["variance_explained"].sum(), abs=0.01)


def test_every_command_has_the_same_noise(rng):
    y = noisy(300, 100, [4], rng) * uneven((300, 100), rng)
    results = [pca(y), rie(y), spikecli.run("lamp", data=y, prior="gaussian")]
    assert len({result["delta"].item() for result in results}) == 1
    assert {result["delta_from"].item() for result in results} == {"bulk"}


def test_a_signal_shared_by_all_samples_is_reported_in_the_mean(rng):
    pattern = np.sin(np.arange(120) / 6)
    y = 0.4 * pattern + rng.standard_normal((200, 120))
    centred, kept = pca(y), pca(y, center=False)
    assert centred["mean"] == pytest.approx(y.mean(axis=0))
    assert "mean stands out" in note(centred) and "mean" not in kept
    assert overlap2(kept["estimate"], pattern) > 0.9
    assert "mean stands out" not in note(pca(rng.standard_normal((200, 120))))


def test_a_given_noise_level_is_used_and_one_that_cannot_be_is_named(rng):
    right, wrong = pca(1e-8 * noisy(100, 60, [4], rng), delta=[1e-16, 4e-16], plot=True).rows()
    assert (right["delta"], right["delta_from"], right["noise"]) == (1e-16, "given", "white")
    assert ["rules out" in row["note"] for row in (right, wrong)] == [False, True]


@pytest.mark.slow
@settings(max_examples=60)
@given(
    arrays(
        float,
        st.tuples(st.integers(3, 9), st.integers(2, 9)),
        elements=st.sampled_from([0, 0, 1, 2, -1.5, 1e6, np.nan]) | st.floats(1, 9),
        fill=st.nothing(),
    ),
    st.booleans(),
)
def test_any_small_table_gets_finite_results_or_a_reason(y, symmetric):
    if symmetric:
        y = np.triu(y[: min(y.shape), : min(y.shape)])
        y = y + np.triu(y, 1).T
    try:
        components, cleaned = pca(y), rie(y)
    except InputError as error:
        assert any(word in str(error) for word in ("at least", "constant", "missing", "looks like"))
        return
    assert "reason" not in components and "reason" not in cleaned
    assert components["scores"].shape[0] == len(y) and cleaned["estimate"].shape == y.shape
    for name in ("scores", "loadings", "p_values", "reliability", "estimate", "column_noise"):
        assert np.isfinite(components[name]).all()
    assert np.isfinite(cleaned["estimate"][~np.isnan(y)]).all()


@pytest.fixture
def iris():
    data = datasets.load_iris()
    with open("iris.csv", "w", newline="") as stream:
        lines = (
            [*row, data.target_names[kind]]
            for row, kind in zip(data.data, data.target, strict=True)
        )
        csv.writer(stream).writerows([[*data.feature_names, "species"], *lines])
    return data


@pytest.mark.slow
def test_the_command_prints_a_verdict_and_exports_with_labels(iris):
    exports = [
        word for name in ("scores", "loadings", "denoised") for word in (f"--{name}", f"{name}.csv")
    ]
    done = cli("pca", "--data", "iris.csv", "--out", "r.h5", *exports)
    lines = done.stdout.splitlines()
    assert lines[0] == "Keep 1 component, by parallel analysis."
    assert lines[1].startswith("2 components stand above independent noise")
    assert [line.split()[0] for line in lines[-2:]] == ["PC1", "PC2"]
    assert done.stdout in cli("show", "r.h5").stdout
    result = spikecli.load("r.h5")
    scores, loadings, denoised = (spikecli.read(name) for name in exports[1::2])
    assert scores.column_labels == loadings.row_labels == ("PC1", "PC2")
    assert scores.text_columns["species"][::50] == tuple(iris.target_names)
    assert loadings.column_labels == denoised.column_labels == tuple(iris.feature_names)
    for table, expected in ((scores, result["scores"]), (denoised, product(result))):
        assert table.values == pytest.approx(expected)
    assert denoised.text_columns == scores.text_columns
    assert result["colored_by"] == "species"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--color specie", "did you mean 'species'"),
        ("--drop petal", "petal"),
        ("--drop 1,2,3", "2 columns"),
        ("--rank 5", "at most 4"),
        ("--samples 50", "not a complete covariance"),
    ],
)
def test_bad_input_gets_one_message(words, message, iris):
    done = cli("pca", "--data", "iris.csv", *words.split())
    assert (done.returncode, done.stdout, Path("results").exists()) == (2, "", False)
    assert message in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (np.ones((5, 5)), {}, "constant"),
        (np.tile(np.arange(5.0), (6, 1)), {}, "2 columns that vary"),
        (np.c_[np.arange(9.0), np.ones(9)], {}, "it has 9 and 1"),
        (np.arange(9.0), {}, "1 x 9"),
        (np.eye(4, 5), {"model": "wigner"}, "not symmetric"),
        (np.eye(6, 7), {"shape": "2x2"}, "4 pixels"),
        (np.eye(6, 7), {"color": "kind"}, "no named columns"),
    ],
)
def test_what_cannot_be_analysed_is_refused(values, settings, message):
    with pytest.raises(InputError, match=message):
        pca(values, **settings)
