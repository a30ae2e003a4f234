"""Real matrices: five from scikit-learn, and the array X of each .npz in $SPIKECLI_DATA."""

import os
from pathlib import Path

import numpy as np
from sklearn import datasets


def real_matrices():
    names = ("iris", "wine", "breast_cancer", "diabetes", "digits")
    matrices = {name: getattr(datasets, f"load_{name}")().data for name in names}
    if folder := os.environ.get("SPIKECLI_DATA"):
        for path in sorted(Path(folder).glob("*.npz")):
            matrices[path.stem] = np.load(path)["X"].astype(float)
    return matrices
