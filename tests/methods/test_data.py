"""pca, lamp and amp on the user's own matrix."""

import numpy as np
import pytest

import spikecli
from spikecli import InputError
from spikecli.core.priors.learned import standardized
from tests.helpers import overlap2, symmetric_noise

P = 120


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


def note(result):
    return result["note"].item()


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


@pytest.mark.parametrize(
    ("method", "shape"),
    [("pca", None), ("pca", (50, 51)), ("pca", (150, 60)), ("lamp", None), ("lamp", (40, P))],
)
def test_false_alarms_stay_near_their_nominal_rate(method, shape, smooth, rng):
    if method == "lamp":
        spikecli.run("lamp", data=symmetric_noise(P, rng), examples=smooth, save_prior="prior.npy")
    prior = {"load_prior": "prior.npy"} if method == "lamp" else {}
    draws = (rng.standard_normal(shape) if shape else symmetric_noise(P, rng) for _ in range(300))
    results = [spikecli.run(method, data=y, **prior) for y in draws]
    assert np.mean([result["detected"] for result in results]) <= 0.07
    assert np.nanmean([result["p_value"] for result in results]) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("method", ["lamp", "amp"])
def test_pure_noise_gives_the_prior_mean_and_no_finding(method, smooth, rng):
    examples = smooth[:60] + 1
    results = [
        spikecli.run(method, data=symmetric_noise(P, rng), examples=examples) for _ in range(4)
    ]
    quiet = [result for result in results if not result["detected"]]
    assert len(quiet) >= 3
    for result in quiet:
        assert "No spike was detected" in note(result)
        assert overlap2(result["estimate"], examples.mean(axis=0)) == pytest.approx(1)
        assert not result["estimate_u"].any()


def test_a_prior_detects_what_pca_cannot(smooth, rng):
    matrices = [planted(v, 0.7, rng)[0] for v in smooth[:10]]
    assert sum(spikecli.run("pca", data=y)["detected"] for y in matrices) <= 2
    assert (
        sum(spikecli.run("lamp", data=y, examples=smooth[10:])["detected"] for y in matrices) >= 9
    )


@pytest.mark.parametrize(
    "scales",
    [np.geomspace(0.1, 10, 100), np.r_[[10.0] * 5, [1.0] * 95], np.r_[[10.0] * 50, [1.0] * 50]],
    ids=["graded", "few", "half"],
)
def test_unequal_noise_is_no_detection(scales, rng):
    results = [spikecli.run("pca", data=scales * rng.standard_normal((200, 100))) for _ in range(3)]
    misfits = [result for result in results if "does not fit the noise law" in note(result)]
    assert len(misfits) >= 2
    assert not any(result["detected"] or result["estimate"].any() for result in misfits)


@pytest.mark.parametrize("rows", [None, 300])
def test_a_spike_on_a_few_entries_is_not_taken_for_noisy_ones(rows, rng):
    v = np.r_[np.full(5, 40**0.5), np.zeros(195)]
    assert overlap2(spikecli.run("pca", data=planted(v, 4, rng, rows)[0])["estimate"], v) > 0.8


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


def test_a_signal_shared_by_all_samples_is_reported_in_the_mean(smooth, rng):
    y = 0.3 * smooth[0] + rng.standard_normal((200, P))
    centred, kept = (spikecli.run("pca", data=y, center=center) for center in (True, False))
    assert centred["mean"] == pytest.approx(y.mean(axis=0))
    assert "mean stands out" in note(centred)
    assert (
        overlap2(kept["estimate"], smooth[0]) > 0.9 > 0.1 > abs(centred["estimate"] @ smooth[0]) / P
    )
    assert "mean stands out" not in note(spikecli.run("pca", data=rng.standard_normal((200, P))))


def test_points_may_find_different_numbers_of_spikes(rng):
    y = rng.standard_normal((80, 40)) + rng.standard_normal((80, 2)) @ rng.standard_normal((2, 40))
    result = spikecli.run("pca", data=y, delta=[1, 9], plot=True)
    assert (result["spikes_found"].tolist(), result["estimate"].shape) == ([2, 0], (2, 2, 40))


@pytest.mark.parametrize("rows", [None, 300])
@pytest.mark.parametrize("share", [0.05, 0.2, 0.5])
def test_a_wrong_sparsity_does_not_change_the_scale(share, rows, rng):
    y, signal = planted((np.arange(200) < 200 * share) / share**0.5, 30, rng, rows)
    result = spikecli.run("amp", data=y, prior="bernoulli", sparsity=0.1)
    denoised = np.outer(result["estimate_u"], result["estimate"])
    assert np.vdot(denoised, signal) / np.vdot(denoised, denoised) == pytest.approx(1, abs=0.05)


def test_a_nearly_symmetric_matrix_is_pointed_out(smooth, rng):
    result = spikecli.run("pca", data=planted(smooth[0], 4, rng)[0] + 1e-3 * rng.random((P, P)))
    assert "nearly symmetric" in note(result) and not result["detected"]


def test_a_negative_spike_is_pointed_out(smooth, rng):
    assert "1 negative eigenvalue" in note(spikecli.run("pca", data=-planted(smooth[0], 5, rng)[0]))


def test_a_given_noise_level_is_used_unless_the_bulk_contradicts_it(smooth, rng):
    y = 1e-8 * planted(smooth[0], 4, rng)[0]
    right, wrong = spikecli.run("pca", data=y, delta=[1e-16, 4e-16]).rows()
    assert (right["delta"], right["detected"], wrong["detected"]) == (1e-16, True, False)
    assert "not the given" in wrong["note"]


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
        assert least <= np.count_nonzero(np.load("p.npy")[:, 0]) <= most
        assert spikecli.run("amp", data=y, load_prior="p.npy")["estimate"] == pytest.approx(
            fitted["estimate"]
        )


@pytest.mark.parametrize("shape", [(4, 4), (50, 51), (51, 50), (3, 40)])
@pytest.mark.parametrize("noise", [0.05, 0])
def test_small_matrices_work(shape, noise, rng):
    v = np.resize([1.0, -1.2], shape[1])
    y = np.outer(np.resize([1.0, -1, 0.8], shape[0]), v) + noise * rng.standard_normal(shape)
    for method, settings in (
        ("pca", {}),
        ("amp", {"prior": "gaussian"}),
        ("lamp", {"prior": "gaussian"}),
    ):
        assert overlap2(spikecli.run(method, data=y, **settings)["estimate"], v) > 0.99
    assert spikecli.run("rie", data=y, delta=0.0025)["estimate"] == pytest.approx(y, abs=0.25)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("pca", {"data": np.ones((5, 5))}, "constant"),
        ("rie", {"data": np.ones((5, 5)), "delta": 1}, "constant"),
        ("pca", {"data": np.tile(np.arange(5.0), (6, 1))}, "every row is the same"),
        ("pca", {"data": np.where(np.eye(4, 5, 2), np.nan, 1.0)}, "row 1, column 3 is missing"),
        ("pca", {"data": np.arange(9.0)}, "1 x 9"),
        ("pca", {"data": np.eye(4, 5), "model": "wigner"}, "not symmetric"),
        ("pca", {"data": np.eye(6), "shape": "2x2"}, "4 pixels"),
        ("lamp", {"data": np.eye(6)}, "--examples"),
        (
            "lamp",
            {"data": np.eye(6), "examples": np.eye(6, 9)},
            r"6 x 9.*6 x 6.*transpose would fit",
        ),
        ("lamp", {"data": np.eye(6), "examples": np.ones((4, 6))}, "all the same"),
        ("lamp", {"data": np.eye(6), "load_prior": np.eye(8)}, "not a prior"),
        ("amp", {"data": np.eye(6), "weights": [np.ones((6, 3))] * 2}, "1 layer"),
        (
            "amp",
            {"data": np.eye(60), "weights": np.full((60, 30), 0.2)},
            "does the dividing itself",
        ),
    ],
)
def test_bad_data_is_refused(method, settings, message):
    with pytest.raises(InputError, match=message):
        spikecli.run(method, **settings)
