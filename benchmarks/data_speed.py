"""Measure the commands on data beside their peers, and print a Markdown table.

    python benchmarks/data_speed.py [WORD ...]    only the parts whose names hold one of the words

A time is the best of a few fresh processes, and leaves out starting Python and reading the file.
Memory is the peak of the whole process. hapmap3 is measured if $SPIKECLI_DATA holds it.
"""

import json
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import peers
from matrices import real_matrices
from report import header, row, run
from scipy import sparse
from timing import best, command, fastest

RNG = np.random.default_rng(0)
SCIKIT_LEARN = """
import sys, time, numpy, scipy.sparse, sklearn.decomposition
path, solver = sys.argv[1:]
y = numpy.load(path) if path.endswith("npy") else scipy.sparse.load_npz(path)
start = time.perf_counter()
sklearn.decomposition.PCA(30, svd_solver=solver, random_state=0).fit_transform(y)
print(time.perf_counter() - start)
"""


@contextmanager
def saved(matrix):
    with tempfile.TemporaryDirectory() as folder:
        if sparse.issparse(matrix):
            sparse.save_npz(path := Path(folder) / "y.npz", matrix, compressed=False)
        else:
            np.save(path := Path(folder) / "y.npy", matrix)
        del matrix
        yield path


def ours(method, path, runs):
    """The seconds of computing, and a cell of the table."""
    done = [command(f"{method} --data {path} --no-plot --json") for _ in range(runs)]
    rows = [json.loads(text)[0] for *_, text in done]
    seconds, size = min(each["seconds"] for each in rows), done[0][1]
    return seconds, f"{seconds:.1f} s, {size:.2f} GB, {rows[0]['spikes_found']} found"


def scikit_learn(path, solver, runs):
    done = [command(f"{path} {solver}", (sys.executable, "-c", SCIKIT_LEARN)) for _ in range(runs)]
    seconds = min(float(text) for *_, text in done)
    return seconds, f"{solver} PCA of 30 components: {seconds:.1f} s, {done[0][1]:.2f} GB"


def compare(work, own, peer):
    row(work, own[1], peer[1], f"{own[0] / peer[0]:.1f}")


def cell_counts(rows, columns=10_000, types=15):
    """Poisson counts of cells that differ in type and depth, with about 500 non-zeros each."""
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(0, 1, columns) * rng.lognormal(0, 0.6, (types, columns))
    profiles *= 0.052 / profiles.mean()
    blocks = []
    for _ in range(rows // 2000):
        rates = profiles[rng.integers(types, size=2000)] * rng.lognormal(0, 0.3, (2000, 1))
        blocks.append(sparse.csr_array(rng.poisson(rates), dtype=float))
    return sparse.vstack(blocks, "csr")


def sparse_counts(rows=50_000, methods=("pca", "amp", "rie"), runs=2):
    with saved(cell_counts(rows)) as path:
        name = f"sparse counts, {rows:,} x 10,000, {path.stat().st_size / 1e9:.2f} GB"
        peer = scikit_learn(path, "arpack", runs)
        for method in methods:
            compare(f"`{method}`, {name}", ours(method, path, runs), peer)


def many_rows():
    sparse_counts(500_000, ("pca",), 1)


def dense():
    side = 3000
    signal = RNG.standard_normal((side, 3)) * [5, 3, 2] @ RNG.standard_normal((3, side)) / side**0.5
    for name, noise in (
        ("Gaussian", RNG.normal(size=signal.shape)),
        ("t₃", RNG.standard_t(3, signal.shape)),
    ):
        with saved(signal + noise) as path:
            work = f"`pca`, dense 3000 x 3000, rank 3, {name} noise"
            compare(work, ours("pca", path, 3), scikit_learn(path, "randomized", 3))


def genotypes():
    if (y := real_matrices().get("hapmap3")) is None:
        return
    filled = np.where(np.isnan(y), np.nanmean(y, axis=0), y)
    seconds = best(lambda: np.linalg.svd(filled, full_matrices=False))
    with saved(y) as path:
        peer = seconds, f"an SVD, with means in the gaps: {seconds:.1f} s"
        compare("`pca`, hapmap3, 957 x 2878 with its gaps", ours("pca", path, 3), peer)


def ratings():
    """The shape of MovieLens 100K, with rows and columns that are seen unequally often."""
    rows, columns = 943, 1682
    y = RNG.standard_normal((rows, 5)) @ RNG.standard_normal((5, columns)) / 3
    y = np.clip(np.round(3.5 + y + 0.8 * RNG.standard_normal(y.shape)), 1, 5)
    chances = np.outer(RNG.lognormal(0, 0.7, rows), RNG.lognormal(0, 0.9, columns))
    y[RNG.random(y.shape) > 0.062 * chances / chances.mean()] = np.nan
    centred = y - np.nanmean(y)
    seconds = best(lambda: peers.soft_impute(centred, lambda fit: 0.0), 1)
    with saved(y) as path:
        work = f"`rie`, 943 x 1682 with {np.isnan(y).mean():.0%} gaps"
        compare(work, ours("rie", path, 2), (seconds, f"softImpute: {seconds:.1f} s"))


def tables():
    for gaps in 0, 0.1:
        y = RNG.normal(size=(1000, 10)) @ RNG.normal(size=(10, 100)) + RNG.normal(size=(1000, 100))
        seconds = best(partial(np.linalg.svd, y, full_matrices=False))
        with saved(np.where(RNG.random(y.shape) < gaps, np.nan, y)) as path:
            work = f"`pca`, 1000 x 100, rank 10, {gaps:.0%} gaps"
            compare(work, ours("pca", path, 3), (seconds, f"an SVD: {seconds:.3f} s"))
    y = RNG.normal(size=(1_000_000, 2)) @ RNG.normal(size=(2, 5)) + RNG.normal(size=(1_000_000, 5))
    with saved(y) as path, saved(y[:100_000]) as tenth:
        seconds, text = ours("pca", tenth, 3)
        work = "`pca`, 1,000,000 x 5, rank 2"
        compare(work, ours("pca", path, 2), (seconds, f"a tenth of the rows: {text}"))


def small_table():
    y = RNG.standard_normal((300, 2)) @ RNG.standard_normal((2, 25)) + RNG.normal(size=(300, 25))
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder) / "y.csv", y, delimiter=",")
        own, peer = (
            fastest(f"{words} --no-plot", 7)[0] for words in (f"pca --data {path}", "se --delta 1")
        )
    work = "`pca` on a 300 x 25 table, whole command"
    compare(work, (own, f"{own:.2f} s"), (peer, f"`se --delta 1`: {peer:.2f} s"))


if __name__ == "__main__":
    header("Work", "spikecli", "Peer", "Ratio")
    run(sparse_counts, many_rows, dense, genotypes, ratings, tables, small_table)
