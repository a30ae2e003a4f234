"""What holds for every combination of model, prior, latent prior and prior of u."""

import itertools

import numpy as np
import pytest

import spikecli
from spikecli.core.priors.named.activations import ACTIVATIONS
from spikecli.spec.model import SEPARABLE
from tests.helpers import one_quick_in

pytestmark = pytest.mark.filterwarnings("error")

SPARSE = {"sparsity": 0.3}
SPIKES = [
    *({"prior": name} for name in SEPARABLE),
    {"prior": "covariance", "eigenvalues": "0/1/2"},
    *({"prior": name, "latent": z} for name in ("linear", "sign") for z in SEPARABLE),
]
MODELS = [{}, *({"model": "wishart", "beta": 2, "prior_u": name} for name in SEPARABLE)]
# These activations need slow quadrature, so each meets one latent prior and one model, in turn.
SLOW = [
    {"prior": name, "latent": z} | model
    for name, z, model in zip(
        sorted(set(ACTIVATIONS) - {"linear", "sign"}), SEPARABLE[::-1], MODELS[1:], strict=True
    )
]


def run(method, settings, **more):
    sparse = any(name in SEPARABLE[2:] for name in settings.values())
    return spikecli.run(method, workers=1, **settings, **more, **(SPARSE if sparse else {}))


@pytest.mark.parametrize(
    "settings",
    one_quick_in(7, [spike | model for spike, model in itertools.product(SPIKES, MODELS)] + SLOW),
    ids=str,
)
def test_the_theory_is_finite_and_ordered(settings):
    result = run("se", settings, delta=[0.5] if settings in SLOW else [0.02, 0.5, 100])
    errors = [row["mmse_v"] for row in result.rows()]
    assert errors == sorted(errors)
    for row in result.rows():
        assert row["status"] == "converged"
        assert 0 <= row["mmse_v"] <= row["mse_amp"] + 1e-9 <= row["rho_v"] + 2e-9
        assert 0 <= row["mutual_information"] < np.inf
        assert row["delta_c"] is None or 0 < row["delta_c"] < np.inf
        if row["delta_c"] is None or row["delta"] < row["delta_c"]:
            assert row["mse_amp"] < row["rho_v"]
        # AMP is at least as good as either spectral method.
        spectral = max(row["pca_overlap2"], row["lamp_overlap2"] or 0)
        assert row["mse_amp"] <= row["rho_v"] * (1 - spectral) + 1e-6


def test_a_prior_of_u_with_a_mean_leaves_no_threshold():
    model = {"model": "wishart", "prior": "gaussian", "prior_u": "bernoulli"}
    (row,) = spikecli.run("se", delta=0.01, **model).rows()
    assert row["mse_amp"] == pytest.approx(0.0909, abs=1e-4)
    assert row["delta_c"] is None
    diagram = spikecli.run("phase-diagram", sparsity=0.1, delta=[0.01, 0.1, 1], **model)
    assert set(diagram["phase"]) == {"easy"}


@pytest.mark.parametrize(
    "settings", [spike | MODELS[index % 6] for index, spike in enumerate(SPIKES, 5)][::2], ids=str
)
def test_amp_reaches_the_theory(settings):
    result = run("amp", settings, delta=0.03, p=3000, trials=2)
    assert result["overlap2"].mean() == pytest.approx(result["theory_overlap2"][0], abs=0.03)


@pytest.mark.slow
def test_a_function_whose_closure_changed_is_a_new_prior():
    def activation(x):
        return slope * x

    for slope in (1.0, 1.2):
        found = spikecli.run("se", prior=activation, delta=2, workers=1)
        linear = spikecli.run("se", prior="linear", delta=2 / slope**4)
        assert found["mmse_v"] == pytest.approx(slope**2 * linear["mmse_v"], abs=1e-6)
