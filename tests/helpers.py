"""What several test modules need."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

from spikecli.core.linalg.procrustes import aligned

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("spikecli"))


def reference(name):
    """The rows of a table of values from an independent implementation."""
    with (ROOT / "tests" / "reference" / f"{name}.csv").open() as stream:
        return [
            pytest.param(row, id=" ".join(filter(None, list(row.values())[:8])))
            for row in csv.DictReader(stream)
        ]


def one_quick_in(step, cases):
    """The cases of a parametrised test, of which all but every `step`th are marked slow."""
    marked = []
    for index, case in enumerate(cases):
        if not hasattr(case, "marks"):
            case = pytest.param(*case) if isinstance(case, tuple) else pytest.param(case)
        marks = [*case.marks, pytest.mark.slow] if index % step else case.marks
        marked.append(pytest.param(*case.values, id=case.id, marks=marks))
    return marked


def model_settings(row):
    """The settings that a row of a rank-one reference table stands for."""
    settings = {"model": row["model"]}
    if row["activations"]:
        *hidden, alpha = row["widths"].split("/")
        settings |= {"prior": row["activations"], "alpha": alpha}
        settings |= {"hidden": "/".join(hidden), "latent": row.get("latent")}
    elif row["prior"] == "covariance":
        settings |= {"prior": "covariance", "eigenvalues": row["latent"]}
    else:
        settings["prior"] = row["prior"]
    settings |= {key: row.get(key) for key in ("sparsity", "beta", "delta")}
    return {key: value for key, value in settings.items() if value}


def matches(value, expected, **tolerance):
    """An empty cell of a reference table stands for an undefined value."""
    return value is None if expected == "" else value == pytest.approx(float(expected), **tolerance)


def powers(low, high):
    return st.floats(low, high).map(lambda exponent: 10**exponent)


def overlap2(x, y):
    return (x @ y) ** 2 / ((x @ x) * (y @ y))


def aligned_mse(estimate, truth):
    return np.mean((aligned(estimate, truth) - truth) ** 2)


def symmetric_noise(size, rng):
    noise = rng.standard_normal((size, size))
    return (noise + noise.T) / np.sqrt(2)


def cli(*arguments, cwd=None, **options):
    """Run the installed command."""
    words = [COMMAND, *map(str, arguments)]
    return subprocess.run(words, cwd=cwd, capture_output=True, text=True, timeout=300, **options)
