"""Measure how well the estimators do on data, and print Markdown tables.

    python benchmarks/accuracy.py [WORD ...]    only the parts whose names hold one of the words

It needs Fashion-MNIST.
"""

import tempfile
from pathlib import Path

import numpy as np
from report import header, mean, row, run

import spikecli
from spikecli.core.ensembles.sampler import symmetric_gaussian
from spikecli.core.extensive.signals import Atoms, ProductSignal, WignerSignal, WishartSignal
from spikecli.core.priors.from_examples.mixture_fit import standardized
from spikecli.core.rmt.decomposition import Decomposition
from spikecli.files.read import read_matrix

RNG = np.random.default_rng(0)
TEST = read_matrix("fashion-mnist:test").values


def false_alarms():
    """The share of 400 matrices of pure noise in which a spike is detected."""
    header("Noise", "Method", "False alarms")
    normal, weights = (
        RNG.standard_normal,
        {"prior": "sign", "weights": RNG.standard_normal((400, 200))},
    )
    small = standardized(TEST[:1000].reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)).reshape(-1, 196))
    with tempfile.TemporaryDirectory() as folder:
        prior = Path(folder) / "prior.npy"
        spikecli.run("amp", data=normal((50, 196)), examples=small, save_prior=prior)
        for name, method, draw, settings in (
            ("Symmetric, 200 x 200", "pca", lambda: symmetric_gaussian(200, RNG), {}),
            (
                "200 x 400, uneven t3 noise, sign weights",
                "lamp",
                lambda: RNG.standard_t(3, (200, 400)) * RNG.lognormal(0, 0.7, 400),
                weights,
            ),
            ("200 x 400, sign weights", "lamp", lambda: normal((200, 400)), weights),
            (
                "Symmetric, 14 x 14 images",
                "amp",
                lambda: symmetric_gaussian(196, RNG),
                {"load_prior": prior},
            ),
        ):
            alarms = [spikecli.run(method, data=draw(), **settings)["detected"] for _ in range(400)]
            row(name, f"`{method}`", f"{np.mean(alarms):.1%}")


def shrinker():
    """`rie --data --delta` at m = 1000, pooled over 10 draws."""

    def drawn(signal):
        return lambda: signal.draw(1000, RNG).matrix

    def spikes(columns=None):
        left, right = (
            np.linalg.qr(RNG.standard_normal((n, 3)))[0] for n in (1000, columns or 1000)
        )
        return left * [5, 3, 1.5] @ (right if columns else left).T * (columns or 1000) ** 0.5

    def block():
        return TEST[RNG.choice(len(TEST), 1000, replace=False)] / 255

    def gram():
        products = (x := block()) @ x.T
        return products / np.mean(products**2) ** 0.5

    header("Signal", "Δ", "Oracle's MSE", "Excess over it")
    for name, draw, delta in (
        ("Three spikes", spikes, 1),
        ("Wishart, α = 20", drawn(WishartSignal(20)), 1),
        ("Wishart, α = 5", drawn(WishartSignal(5)), 2),
        ("Wishart, α = 0.5", drawn(WishartSignal(0.5)), 0.5),
        ("Wishart, α = 1", drawn(WishartSignal(1)), 0.01),
        ("The same with three spikes", lambda: drawn(WishartSignal(1))() + spikes(), 1),
        ("Orthogonal", drawn(Atoms(np.array([-1.0, 1.0]))), 0.2),
        ("Wigner", drawn(WignerSignal()), 4),
        ("Gram matrix of images", gram, 0.25),
        ("Three spikes, 1000 x 2000", lambda: spikes(2000), 1),
        ("Product, α = 1, 1000 x 2000", drawn(ProductSignal(1, 0.5)), 1),
        ("Product, α = 5", drawn(ProductSignal(5, 1)), 1),
        *(("Images, 1000 x 784", block, delta) for delta in (0.01, 0.09, 1)),
    ):
        errors = []
        for _ in range(10):
            clean = draw()
            symmetric = clean.shape == (1000, 1000) and np.allclose(clean, clean.T)
            noise = symmetric_gaussian(1000, RNG) if symmetric else RNG.standard_normal(clean.shape)
            parts = Decomposition.of(y := clean + delta**0.5 * noise, symmetric)
            found = (
                parts.rebuild(parts.project(clean)),
                spikecli.run("rie", data=y, delta=delta)["estimate"],
            )
            errors.append([np.mean((one - clean) ** 2) for one in found])
        oracle, own = np.mean(errors, axis=0)
        row(name, delta, f"{oracle:.3g}", f"{own / oracle - 1:.1%}")


def channels():
    """Wishart signal, alpha = 5, m = 600, 4 draws."""
    header("Channel", "Δ", "PGY order 2", "EP", "EP's prediction")
    for channel, delta in (("missing", 0.1), ("sign", 0), ("laplace", 0.5)):
        settings = {"alpha": 5, "m": 600, "trials": 4, "estimator": ["pgy2", "ep"]}
        result = spikecli.run("rie", channel=channel, delta=delta, **settings)
        row(channel, delta, *map(mean, result["mse"]), f"{result['theory_mse'][1, 0]:.3f}")


if __name__ == "__main__":
    run(false_alarms, shrinker, channels)
