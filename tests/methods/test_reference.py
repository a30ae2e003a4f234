"""The rank-one theory against tables from an independent implementation."""

import pytest

import spikecli
from tests.helpers import matches, model_settings, reference


@pytest.mark.parametrize("row", reference("state-evolution"))
def test_state_evolution(row):
    (found,) = spikecli.run("se", **model_settings(row)).rows()
    assert found["status"] == "converged"
    for name in ("rho_v", "q_v", "q_u", "mmse_v", "mutual_information", "delta_c"):
        assert matches(found[name], row[name], abs=1e-7), name
    assert matches(found["mse_amp"], row["mmse_v_amp"], abs=1e-7)


@pytest.mark.parametrize("row", reference("spectral"))
def test_spectral_limits(row):
    (found,) = spikecli.run("se", **model_settings(row)).rows()
    for name in ("delta_c", "pca_overlap2", "lamp_overlap2", "lambda_max"):
        assert matches(found[name], row[name], abs=1e-7), name


@pytest.mark.parametrize("row", reference("thresholds"))
def test_thresholds(row):
    (found,) = spikecli.run("phase-diagram", delta=1, **model_settings(row)).rows()
    for name in ("delta_c", "delta_alg", "delta_it", "delta_spinodal"):
        assert matches(found[name], row[name], rel=1e-5), name
