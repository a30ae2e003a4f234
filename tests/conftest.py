import os

# Tests run in several processes, and each would otherwise start a BLAS thread per core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import settings

from spikecli.files import datasets
from spikecli.files.read import read_matrix

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Every test works in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def fashion():
    """Training and test images, one per row."""
    if not datasets.INSTALLED.is_dir():
        pytest.skip("needs Debian's package dataset-fashion-mnist")
    return tuple(read_matrix(f"fashion-mnist:{part}").values for part in ("train", "test"))
