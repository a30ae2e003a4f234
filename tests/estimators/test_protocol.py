"""The estimators keep scikit-learn's conventions, and scikit-learn stays optional."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from spikecli import AmpPCA, CleanCovariance, Denoiser, SpikedPCA
from tests.data.matrices import noisy, uneven, with_gaps

TRANSFORMERS = [SpikedPCA, AmpPCA, Denoiser]
ALL = [*TRANSFORMERS, CleanCovariance]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ALL)
def test_every_check_of_scikit_learn_passes(kind):
    results = check_estimator(kind(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.slow
@pytest.mark.parametrize("kind", TRANSFORMERS)
def test_a_pipeline_classifies_wines_with_gaps(kind, rng):
    X, y = load_wine(return_X_y=True)
    X, usual = with_gaps(X, 0.1, rng), make_pipeline(SimpleImputer(), StandardScaler(), PCA(4))
    ours, theirs = (
        cross_val_score(make_pipeline(first, StandardScaler(), LogisticRegression()), X, y, cv=3)
        for first in (kind(), usual)
    )
    assert ours.mean() > theirs.mean() - 2 * np.sqrt(theirs.mean() * (1 - theirs.mean()) / len(y))


def test_cross_validation_chooses_the_planted_rank(rng):
    search = GridSearchCV(SpikedPCA(), {"n_components": [1, 3, 8]}, cv=3)
    assert search.fit(noisy(240, 30, [5, 4, 3], rng)).best_params_ == {"n_components": 3}


def test_feature_names_are_kept_and_checked():
    X = load_wine(as_frame=True).data.set_axis([f"wine {i}" for i in range(178)])
    for estimator, names in (
        (SpikedPCA(2), ["spikedpca0", "spikedpca1"]),
        (AmpPCA(1), ["amppca0"]),
        (Denoiser(), list(X.columns)),
    ):
        estimator.set_output(transform="pandas")
        for output in estimator.fit_transform(X), estimator.transform(X):
            assert list(output.columns) == names and output.index.equals(X.index)
        with pytest.raises(ValueError, match="same order"):
            estimator.transform(X[X.columns[::-1]])


def test_the_missing_value_of_pandas_is_a_gap(rng):
    X = with_gaps(noisy(60, 8, [4], rng), 0.1, rng)
    frame = pd.DataFrame(X).astype("Float64")
    assert np.array_equal(SpikedPCA().fit_transform(frame), SpikedPCA().fit_transform(X))


@pytest.mark.parametrize("kind", TRANSFORMERS)
def test_sparse_input_gives_the_dense_result(kind, rng):
    X = np.maximum(noisy(80, 12, [5], rng), 0)
    estimator = kind()
    assert np.array_equal(estimator.fit_transform(sparse.csc_matrix(X)), kind().fit_transform(X))
    assert np.array_equal(estimator.transform(sparse.coo_array(X)), estimator.transform(X))


@pytest.mark.parametrize("kind", TRANSFORMERS)
@pytest.mark.parametrize("shape", [(600, 60), (100, 400)])
def test_a_pickle_works_and_holds_nothing_of_the_tables_size(kind, shape, rng):
    X = with_gaps(noisy(*shape, [5], rng) * uneven(shape, rng), 0.01, rng)
    estimator, sizes = kind().fit(X), []
    stored = pickle.dumps(estimator)
    pickle.dumps(estimator, 5, buffer_callback=lambda one: sizes.append(one.raw().nbytes))
    assert max(sizes) <= X.nbytes / 2
    assert len(stored) < X.nbytes
    assert np.array_equal(pickle.loads(stored).transform(X), estimator.transform(X))


@pytest.mark.parametrize("kind", ALL)
def test_every_parameter_and_attribute_is_documented(kind, rng):
    estimator = kind().fit(noisy(30, 6, [4], rng))
    documented = set(", ".join(re.findall(r"^\s*([\w, ]+) : ", kind.__doc__, re.M)).split(", "))
    assert {name for name in vars(estimator) if name[0] != "_"} <= documented


EXAMPLES = np.arange(24.0).reshape(4, 6) ** 2


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SpikedPCA(7), "at most 6"),
        (SpikedPCA("all"), "n_components"),
        (Denoiser(delta=0), "delta"),
        (CleanCovariance(noise="pink"), "noise"),
        (SpikedPCA(examples=EXAMPLES[:, :5]), "the 6 columns"),
        (SpikedPCA(examples=EXAMPLES[:2]), "at least 3 rows"),
        (SpikedPCA(examples=EXAMPLES * np.nan), "examples contains NaN"),
        (SpikedPCA(examples=np.ones((5, 6))), "all the same"),
        (SpikedPCA(examples=pd.DataFrame(EXAMPLES, columns=list("bacdeg"))), "lacks 'f'"),
        (AmpPCA(2, examples=EXAMPLES), "must be 1"),
        (AmpPCA(prior="rademacher", examples=EXAMPLES), "not both"),
        (AmpPCA(prior="clusters"), "'prior' parameter"),
        (AmpPCA(cluster_count=2), "no effect"),
        (AmpPCA(prior_u="clusters", cluster_count=20), "20 rows"),
    ],
)
def test_bad_settings_name_their_cause(estimator, message, rng):
    with pytest.raises(ValueError, match=message) as caught:
        estimator.fit(pd.DataFrame(rng.standard_normal((20, 6)), columns=list("abcdef")))
    assert "--" not in str(caught.value)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("value", ["nonsense", -1, np.nan])
def test_every_parameter_is_checked(kind, value, rng):
    for name in kind().get_params():
        with pytest.raises(ValueError, match=f"'{name}' parameter of {kind.__name__} must be"):
            kind(**{name: value}).fit(rng.standard_normal((20, 6)))


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize(
    ("entry", "message"), [(1, "that vary"), (np.nan, "that vary"), (np.inf, "infinity")]
)
def test_a_table_without_measurements_is_refused(kind, entry, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(np.full((9, 4), entry))


def test_scores_of_the_wrong_width_are_refused(rng):
    with pytest.raises(ValueError, match="2 components"):
        SpikedPCA(2).fit(noisy(30, 6, [4], rng)).inverse_transform(np.ones((4, 3)))


def test_a_step_limit_that_is_reached_warns(rng):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        AmpPCA(max_iter=1).fit(noisy(100, 60, [2], rng))


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_a_command_does_not_import_scikit_learn(rng):
    np.save("Y.npy", noisy(40, 10, [4], rng))
    result = python(
        "import atexit, sys, spikecli\n"
        "from spikecli import *\n"
        "from spikecli.cli.app import main\n"
        "atexit.register(lambda: print('loaded:', 'sklearn' in sys.modules))\n"
        "sys.argv = ['spikecli', 'pca', '--data', 'Y.npy', '--no-plot']\n"
        "main()"
    )
    assert result.returncode == 0, result.stderr
    assert "above independent noise" in result.stdout and "loaded: False" in result.stdout


def test_without_scikit_learn_the_message_names_the_extra():
    result = python(
        "import sys, spikecli\n"
        "sys.modules['sklearn'] = None\n"
        "assert 'SpikedPCA' not in dir(spikecli)\n"
        "from spikecli import SpikedPCA"
    )
    assert "pip install 'spikecli[sklearn]'" in result.stderr.splitlines()[-1]
