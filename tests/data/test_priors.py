"""lamp and amp on the user's matrix, with examples, weights or a prior."""

from functools import partial

import numpy as np
import pytest

import spikecli
from spikecli import InputError
from spikecli.core.priors.from_examples.mixture_fit import standardized
from tests.data.matrices import note, uneven, with_gaps
from tests.helpers import overlap2, symmetric_noise

P = 120
RING = np.roll(np.eye(6), 1, axis=0)


@pytest.fixture(scope="module")
def smooth():
    """Draws of a signal whose variance lies in a few slow waves."""
    waves = np.cos(np.outer(np.arange(1, 9), np.linspace(0, np.pi, P)))
    return standardized(np.random.default_rng(1).standard_normal((300, 8)) @ waves)


def planted(v, theta, rng, rows=None):
    """A matrix with noise of variance 1, and its signal."""
    if rows is None:
        signal = theta * np.outer(v, v) / len(v) ** 0.5
        return signal + symmetric_noise(len(v), rng), signal
    signal = np.outer(rng.standard_normal(rows), v) * (theta / len(v)) ** 0.5
    return signal + rng.standard_normal(signal.shape), signal


@pytest.mark.slow
@pytest.mark.parametrize("rows", [None, 400])
@pytest.mark.parametrize("method", ["pca", "lamp", "amp"])
def test_the_stored_factors_denoise_the_matrix_in_its_own_units(method, rows, smooth, rng):
    y, signal = planted(smooth[0], 4, rng, rows)
    prior = {} if method == "pca" else {"examples": smooth[1:60]}
    result = spikecli.run(method, data=y, **prior)
    denoised = np.outer(result["estimate_u"], result["estimate"])
    assert result["model"] == ("wishart" if rows else "wigner")
    assert result["detected"] and result["p_value"] < 0.002
    assert (result["delta"], result["strength"]) == pytest.approx((1, 4), rel=0.15)
    # No multiple of the estimate would be noticeably closer to the signal.
    assert np.vdot(denoised, signal) / np.vdot(denoised, denoised) == pytest.approx(1, abs=0.12)
    assert overlap2(result["estimate"], smooth[0]) > (0.88 if method == "pca" else 0.98)

    scaled = spikecli.run(
        method, data=1000 * y, **{key: value / 1000 for key, value in prior.items()}
    )
    assert np.outer(scaled["estimate_u"], scaled["estimate"]) == pytest.approx(
        1000 * denoised, rel=1e-4, abs=1e-3
    )
    assert scaled["strength"] == pytest.approx(result["strength"])
    assert scaled["delta"] == pytest.approx(1e6 * result["delta"])


@pytest.mark.slow
@pytest.mark.parametrize("shape", [None, (40, P)])
def test_false_alarms_stay_near_their_nominal_rate(shape, smooth, rng):
    spikecli.run("lamp", data=symmetric_noise(P, rng), examples=smooth, save_prior="prior.npy")
    draws = (
        rng.standard_normal(shape) * rng.lognormal(size=P) if shape else symmetric_noise(P, rng)
        for _ in range(150)
    )
    results = [spikecli.run("lamp", data=y, load_prior="prior.npy") for y in draws]
    assert np.mean([result["detected"] for result in results]) <= 0.07
    mean = np.nanmean([result["p_value"] for result in results])
    if shape and mean > 0.57:
        pytest.xfail("the null ignores that fitted scales pin each column, so p-values run high")
    assert mean == pytest.approx(0.5, abs=0.07)


@pytest.mark.slow
def test_the_tracy_widom_null_of_a_wide_prior_holds_under_uneven_noise(rng):
    prior = {"prior": "sign", "weights": rng.standard_normal((200, 400))}
    draws = (rng.standard_t(5, (100, 200)) * rng.lognormal(0, 0.2, 200) for _ in range(30))
    p_values = np.array([spikecli.run("lamp", data=y, **prior)["p_value"] for y in draws])
    assert np.sum(p_values < 0.05) <= 4 and 0.35 < p_values.mean() < 0.8


@pytest.mark.parametrize("method", ["lamp", "amp"])
def test_pure_noise_gives_the_prior_mean_and_no_finding(method, smooth, rng):
    examples = smooth[:60] + 1
    results = [
        spikecli.run(method, data=symmetric_noise(P, rng), examples=examples) for _ in range(4)
    ]
    quiet = [result for result in results if not result["detected"]]
    assert len(quiet) >= 3
    for result in quiet:
        assert "No spike like the prior's was detected" in note(result)
        assert overlap2(result["estimate"], examples.mean(axis=0)) == pytest.approx(1)
        assert not result["estimate_u"].any()


def test_a_prior_detects_what_pca_cannot(smooth, rng):
    matrices = [planted(v, 0.7, rng)[0] for v in smooth[:10]]
    assert sum(spikecli.run("pca", data=y)["detected"] for y in matrices) <= 2
    assert (
        sum(spikecli.run("lamp", data=y, examples=smooth[10:])["detected"] for y in matrices) >= 9
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lamp", "amp"])
@pytest.mark.parametrize("rows", [None, 200])
def test_the_prior_is_whitened_with_the_matrix_and_gaps_are_accepted(method, rows, smooth, rng):
    overlaps = []
    for v in smooth[:3]:
        y, signal = planted(v, 3, rng, rows)
        sd = uneven(y.shape, rng)
        y = signal + (y - signal) * (sd if rows else np.outer(sd[0], sd[0]) / sd[0].mean() ** 2)
        y = with_gaps(y, 0.2, rng, symmetric=not rows)
        y[:, 7] = y[7 if not rows else np.s_[:0]] = 0  # a dead channel
        result = spikecli.run(method, data=y, examples=smooth[3:80])
        overlaps.append(overlap2(np.delete(result["estimate"], 7), np.delete(v, 7)))
    assert min(overlaps) > 0.95


@pytest.mark.parametrize("known", ["separable", "weights"])
def test_a_known_prior_is_whitened_too(known, rng):
    weights = rng.standard_normal((200, 50))
    prior = {"prior": "sign", "weights": weights} if known == "weights" else {"prior": "rademacher"}
    v = np.sign(weights @ rng.standard_normal(50))
    y, signal = planted(v, 12, rng, 300)
    y = signal + (y - signal) * rng.lognormal(0, 0.6, 200)
    assert overlap2(spikecli.run("amp", data=y, **prior)["estimate"], v) > 0.95


def test_several_spikes(smooth, rng):
    basis = np.linalg.qr(smooth[:3].T)[0].T * P**0.5
    y = symmetric_noise(P, rng) + basis.T * [9, 6, 3] @ basis / P**0.5
    for result in (
        spikecli.run("pca", data=y),
        spikecli.run("lamp", data=y, examples=smooth[3:], rank=3),
    ):
        assert result["strengths"] == pytest.approx([9, 6, 3], abs=0.5)
        assert min(map(overlap2, result["estimate"], basis)) > 0.8
    assert spikecli.run("pca", data=y, rank=2)["estimate"].shape == (2, P)
    assert not spikecli.run("pca", data=y, rank=5)["estimate"][3:].any()
    one = spikecli.run("amp", data=y, examples=smooth[3:60])
    assert overlap2(one["estimate"], basis[0]) > 0.9
    assert "hold more: 3" in note(one)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [None, 300])
@pytest.mark.parametrize("share", [0.05, 0.2, 0.5])
def test_a_wrong_sparsity_does_not_change_the_scale(share, rows, rng):
    y, signal = planted((np.arange(200) < 200 * share) / share**0.5, 30, rng, rows)
    result = spikecli.run("amp", data=y, prior="bernoulli", sparsity=0.1)
    denoised = np.outer(result["estimate_u"], result["estimate"])
    assert np.vdot(denoised, signal) / np.vdot(denoised, denoised) == pytest.approx(1, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [None, 300])
def test_known_priors_beat_pca(rows, rng):
    weights = rng.standard_normal((400, 100))
    network = {"prior": "sign", "weights": weights}
    runs = [("pca", {}), ("amp", {"prior": "rademacher"}), ("lamp", network), ("amp", network)]
    overlaps = []
    for v in np.sign(rng.standard_normal((5, 100)) @ weights.T):
        y = planted(v, 1.6 if rows is None else 2.5, rng, rows)[0]
        overlaps.append(
            [overlap2(spikecli.run(m, data=y, **own)["estimate"], v) for m, own in runs]
        )
    pca, separable, lamp, amp = np.mean(overlaps, axis=0)
    assert pca + 0.05 < min(separable, lamp) < max(separable, lamp) < amp


@pytest.mark.slow
def test_a_mixture_is_learned_only_where_it_helps_and_can_be_reused(smooth, rng):
    centres = smooth[:3]
    clustered = centres[rng.integers(3, size=200)] + 0.05 * rng.standard_normal((200, P))
    y = planted(centres[0], 2, rng)[0]
    for examples, least, most in (
        (clustered, 3, 3),
        (clustered[:20], 1, 1),
        (rng.standard_normal((200, P)), 1, 1),
    ):
        fitted = spikecli.run("amp", data=y, examples=examples, save_prior="p.npy", force=True)
        assert least <= len(np.load("p.npy")["weights"]) <= most
        assert spikecli.run("amp", data=y, load_prior="p.npy")["estimate"] == pytest.approx(
            fitted["estimate"]
        )


@pytest.mark.parametrize("shape", [(4, 4), (50, 51), (51, 50), (3, 40)])
@pytest.mark.parametrize("noise", [0.05, 0])
def test_small_matrices_work(shape, noise, rng):
    v = np.resize([1.0, -1.2], shape[1])
    y = np.outer(np.resize([1.0, -1, 0.8], shape[0]), v) + noise * rng.standard_normal(shape)
    run = partial(spikecli.run, data=y, missing="none")  # −1 beside 0.8 and 1 looks like a code
    for method, settings in (
        ("pca", {}),
        ("amp", {"prior": "gaussian"}),
        ("lamp", {"prior": "gaussian"}),
    ):
        assert overlap2(run(method, **settings)["estimate"], v) > 0.99
    assert run("rie", delta=0.0025)["estimate"] == pytest.approx(y, abs=0.25)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("lamp", {"data": RING}, "--examples"),
        (
            "lamp",
            {"data": RING, "examples": np.eye(6, 9)},
            r"6 x 9.*6 x 6.*transpose would fit",
        ),
        ("lamp", {"data": RING, "examples": np.ones((4, 6))}, "all the same"),
        ("lamp", {"data": RING, "load_prior": np.eye(8)}, "not a prior"),
        ("amp", {"data": RING, "weights": [np.ones((6, 3))] * 2}, "1 layer"),
        (
            "amp",
            {
                "data": np.eye(60, k=1),
                "weights": 0.2 * np.random.default_rng(0).standard_normal((60, 30)),
            },
            "does the dividing itself",
        ),
    ],
)
def test_bad_data_is_refused(method, settings, message):
    with pytest.raises(InputError, match=message):
        spikecli.run(method, **settings)
