"""The factors of a denoised signal. X and XO give the same matrix, so errors allow a rotation."""

from collections.abc import Sequence

import numpy as np

from spikecli.core.types import Floats


def factorize(estimate: Floats, n: int, symmetric: bool) -> tuple[Floats, ...]:
    """X of XXᵀ/√n − √n·I, or F and Xᵀ of FX/√n, each with n columns."""
    if symmetric:
        values, vectors = np.linalg.eigh(estimate)
        factors = [(vectors * np.sqrt(np.maximum(n**0.5 * values + n, 0)))[:, ::-1]]
    else:
        left, values, right = np.linalg.svd(estimate, full_matrices=False)
        # Entries of unit variance give each factor a norm that grows with its own length.
        root, balance = np.sqrt(n**0.5 * values), (len(left) / right.shape[1]) ** 0.25
        factors = [left * root * balance, right.T * root / balance]
    return tuple(np.pad(one[:, :n], ((0, 0), (0, max(n - one.shape[1], 0)))) for one in factors)


def procrustes_error(found: Sequence[Floats], truth: Sequence[Floats]) -> float:
    """The least mean square error over one rotation shared by the factors."""
    x, y = np.concatenate(found), np.concatenate(truth)
    return float(np.sum(x * x) + np.sum(y * y) - 2 * np.linalg.norm(x.T @ y, "nuc")) / y.size


def random_frame_error(truth: Sequence[Floats], rng: np.random.Generator) -> float:
    """The same for a random frame at its best scale: what the rotation alone achieves."""
    y = np.concatenate(truth)
    frame = np.linalg.qr(rng.standard_normal((len(y), min(y.shape))))[0]
    return float(np.sum(y * y) - np.linalg.norm(frame.T @ y, "nuc") ** 2 / frame.shape[1]) / y.size
