"""Measure the priors that are learned from examples and generators, and print Markdown tables.

    python benchmarks/trained.py [WORD ...]    only the parts whose names hold one of the words

It needs Fashion-MNIST. The VAE is fashion-vae.onnx in $SPIKECLI_DATA, or else the one that
scripts/train_vae.py wrote to results/. The spectra are those that `make data` gets.
"""

import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matrices import real_matrices
from report import header, mean, row, run
from threadpoolctl import threadpool_limits

import spikecli
from spikecli.core.amp import scalar, slack
from spikecli.core.ensembles.model import Model
from spikecli.core.ensembles.network import Network, without_layers
from spikecli.core.ensembles.sampler import symmetric_gaussian
from spikecli.core.linalg.operator import dense
from spikecli.core.linalg.procrustes import overlap2
from spikecli.core.linalg.symmetric import principal_axes
from spikecli.core.priors.from_examples.mixture_fit import standardized
from spikecli.core.priors.named.separable import Separable
from spikecli.core.rmt.geometry import Wigner
from spikecli.core.types import Schedule
from spikecli.files.generators import read_generator
from spikecli.files.read import read_matrix
from spikecli.files.saved_priors import read_prior

TRAIN, TEST = (read_matrix(f"fashion-mnist:{part}").values for part in ("train", "test"))
P = TRAIN.shape[1]


@contextmanager
def learned(**source):
    """The file of the prior that `amp` learns, and the CPU seconds of that on one thread."""
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder) / "prior.npz", time.process_time()
        with threadpool_limits(1):
            spikecli.run("amp", delta=1, trials=0, save_prior=path, **source)
        yield path, f"{time.process_time() - start:.0f} s"


def simulated(method, spikes, deltas, **settings):
    settings |= {"spikes": spikes, "trials": len(spikes), "workers": 1}
    return spikecli.run(method, delta=deltas, **settings)


def with_forecast(result, index=...):
    return f"{mean(result['overlap2'][index])} ({result['theory_overlap2'][index].mean():.3f})"


def mixture_of(path):
    """A saved prior without its network."""
    return {name: array for name, array in np.load(path).items() if "network" not in name}


def on_data(path, spikes, delta):
    """`amp --data` beside AMP that is told the noise and the units, on the same matrices."""
    rng, network = np.random.default_rng(1), Network(read_prior(str(path)).prior, P)
    schedule, overlaps = Schedule(500, 1e-4, slack.DAMPING), []
    for v in spikes:
        y = np.outer(v, v) / P**0.5 + delta**0.5 * symmetric_gaussian(P, rng)
        told = slack.run(dense(y / P**0.5), Model(Wigner(), network, delta), schedule, rng)
        result = spikecli.run("amp", data=y, load_prior=path)
        estimates = told.estimate, result["estimate"]
        overlaps.append([*(overlap2(one, v) for one in estimates), result["detected"]])
    told, found, detected = np.transpose(overlaps)
    gaps = found - told
    return (
        f"{found.mean():.3f}, {mean(gaps)} from simulation; "
        f"{mean(gaps[detected > 0])} on the {detected.mean():.0%} that are detected"
    )


def images():
    """The first 200 test images, standardized, and priors from the 60,000 training images."""
    header("Squared overlap (forecast)", "Δ = 1", "Δ = 10")
    spikes, deltas, source = TEST[:200], [1, 10], {"examples": TRAIN, "standardize": True}
    result = simulated(["pca", "lamp"], spikes, deltas, **source)
    row("The prior mean", *map(mean, result["prior_mean_overlap2"][1]))
    for method, name in enumerate(("PCA", "LAMP")):
        row(name, *(with_forecast(result, (method, level)) for level in (0, 1)))
    with learned(**source) as (path, seconds):
        for name, prior in ("the mixture alone", mixture_of(path)), (f"learned in {seconds}", path):
            result = simulated("amp", spikes, deltas, load_prior=prior, standardize=True)
            row(f"AMP, {name}", *(with_forecast(result, level) for level in (0, 1)))
        cells = (on_data(path, standardized(spikes), delta) for delta in deltas)
        row("AMP on `--data`", *cells)


def compare(name, path, seconds, spikes, deltas, unit=1.0):
    """Rows of the table of generators. Δ is in units of `unit`."""
    for delta in deltas:
        result = simulated(["lamp", "amp"], spikes, delta * unit, load_prior=path)
        lamp, learned_amp = result["overlap2"]
        unsettled = np.sum(result["status"][1] != "converged")
        cells = with_forecast(result, 0), with_forecast(result, 1), mean(learned_amp - lamp)
        row(name, delta, *cells, f"{unsettled} of {len(spikes)}", seconds)


def generator_header():
    header("Generator, spikes", "Δ", "LAMP", "AMP", "AMP − LAMP", "Unsettled", "Learning")


def vae():
    """A VAE of raw images, whose norms differ. Δ is in units of ρ²."""
    generator_header()
    shared = Path(os.environ.get("SPIKECLI_DATA", "")) / "fashion-vae.onnx"
    file = shared if shared.exists() else Path(__file__).parent.parent / "results/vae.onnx"
    decoder = read_generator(str(file), None)
    latents = np.random.default_rng(1).standard_normal((800, decoder.latent_size))
    spikes = decoder.decode(latents).reshape(-1, P).astype(float)
    with learned(generator=file) as (path, seconds):
        unit = read_prior(str(path)).prior.rho ** 2
        compare("VAE, its own", path, seconds, spikes, [1], unit)
        compare("VAE, its own", path, "", spikes[:60], [10], unit)
        compare("VAE, test images", path, "", TEST[:60] / 255, [1, 10], unit)
        print(f"\nOn `--data`, 40 of its own at Δ = 1: {on_data(path, spikes[:40], unit)}")


def generators():
    """Decoders of 784 entries, as Python functions, each scaled to ρ = 1."""
    generator_header()
    rng, images = np.random.default_rng(1), standardized(TRAIN[:10_000])
    axes, squares = principal_axes(images - (centre := images.mean(axis=0)))
    ppca = np.sqrt(squares[:50, None] / len(images)) * axes[:50]
    wide, first, second = (
        rng.standard_normal(shape) / shape[0] ** 0.5 for shape in ((P // 2, P), (50, 200), (200, P))
    )
    biases = 0.3 * rng.standard_normal(200), 0.3 * rng.standard_normal(P)

    def deep(z):
        return np.tanh(np.maximum(z @ first + biases[0], 0) @ second + biases[1])

    for name, size, decode, deltas in (
        ("PPCA", 50, lambda z: z @ ppca + centre, [1, 10]),
        ("Sign of centred PPCA", 50, lambda z: np.sign(z @ ppca), [1, 10]),
        ("Random sign, α = 2", P // 2, lambda z: np.sign(z @ wide), [0.3, 1]),
        ("Random relu, α = 2", P // 2, lambda z: np.maximum(z @ wide, 0), [0.3]),
        ("Random relu and tanh, with biases", 50, deep, [1]),
    ):
        draws = decode(rng.standard_normal((2000, size)))
        scale = np.mean(draws**2) ** -0.5
        source = {"generator": lambda z, f=decode, s=scale: s * f(z), "latent_size": size}
        with learned(**source) as (path, seconds):
            compare(f"{name}, its own", path, seconds, scale * draws[:30], deltas)
            if name == "PPCA":
                compare("PPCA, test images", path, "", standardized(TEST[:30]), [0.01, 1])


def few_examples():
    """Standardized images; and spectra less the examples' mean, split at random, with ρ = 1."""
    header("Examples", "Δ", "LAMP", "The mixture alone", "AMP", "Gain", "Learning")
    sets = {f"{n} images": (standardized(TRAIN[:n]), standardized(TEST[:200])) for n in (100, 1000)}
    for name, matrix in real_matrices().items():
        if name.endswith("ftir"):
            spectra = np.random.default_rng(1).permutation(matrix)
            spikes, examples = np.split(spectra, [min(len(spectra) // 3, 40)])
            parts = [one - examples.mean(axis=0) for one in (examples, spikes)]
            sets[f"{len(examples)} of {name}"] = [one / parts[0].std() for one in parts]
    for name, (examples, spikes) in sets.items():
        deltas = [0.1, 1, 10]
        lamp = simulated("lamp", spikes, deltas, examples=examples)["overlap2"]
        with learned(examples=examples) as (path, seconds):
            plain, full = (
                simulated("amp", spikes, deltas, load_prior=prior)["overlap2"]
                for prior in (mixture_of(path), path)
            )
        for delta, *overlaps in zip(deltas, lamp, plain, full, strict=True):
            gain = mean(overlaps[2] - overlaps[1])
            row(name, delta, *map(mean, overlaps), gain, seconds * (delta == 0.1))


def sign_rules():
    """Separable priors with a skew and no mean. AMP runs, and again from the mirror of its end.

    One rule keeps the run that fits the matrix better. The other, that of learned priors, leaves
    the first run if the prior finds the mirror of its message likelier.
    """
    header("Prior", "Δ", "By the fit", "By evidence", "Difference", "The better run")
    rng, p, schedule = np.random.default_rng(1), 500, Schedule(200, 1e-4, 0.3)
    for name, prior in (
        ("2 or −0.5", Separable.of((0.2, 2, 0), (0.8, -0.5, 0))),
        ("1.22 or −0.82", Separable.of((0.4, 1.5**0.5, 0), (0.6, -(1.5**-0.5), 0))),
        ("Two Gaussians", Separable.of((0.2, 1.6, 1), (0.8, -0.4, 0.2))),
    ):
        for delta in (0.1, 0.5, 0.8):
            model, rows = Model(Wigner(), without_layers(prior, p), delta), []
            for v in prior.sample(60 * p, rng).reshape(-1, p):
                matrix = dense(np.outer(v, v) / p + (delta / p) ** 0.5 * symmetric_gaussian(p, rng))
                first = scalar.run(matrix, model, scalar.uninformed_start(model, rng), schedule)
                runs = first, scalar.run(matrix, model, scalar.mirrored(first.state), schedule)
                x, onsager = first.state.estimates[-1], first.state.onsager[-1]
                b, a = (matrix @ x - onsager) / delta, np.mean(x**2) / delta
                evidence = [prior.posterior(sign * b, a)[0].sum() for sign in (1, -1)]
                fits = [scalar.explained(matrix, model, one) for one in runs]
                found = [overlap2(one.estimate, v) for one in runs]
                rows.append([found[np.argmax(fits)], found[np.argmax(evidence)], max(found)])
            fit, evidence, best = np.transpose(rows)
            cells = f"{fit.mean():.3f}", f"{evidence.mean():.3f}", mean(evidence - fit)
            row(name, delta, *cells, f"{best.mean():.3f}")


if __name__ == "__main__":
    run(images, vae, generators, few_examples, sign_rules)
