"""The theory against tables from an independent implementation."""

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


@pytest.mark.parametrize("row", reference("extensive-rank"))
def test_extensive_rank(row):
    rectangular = row["prior"] == "product"
    settings = {"signal": row["prior"], "alpha": row["alpha"] or None, "delta": row["delta"]}
    names = ["rie", "pgy2"] + ["pgy3"] * (not rectangular)
    aspect = row["aspect"] if rectangular else None
    best, *series = spikecli.run("rie", trials=0, estimator=names, aspect=aspect, **settings).rows()
    for name in ("mmse", "mutual_information"):
        assert matches(best[name], row[name], abs=1e-8, rel=1e-8), name
    for found in series:
        assert matches(found["theory_mse"], row[f"{found['estimator']}_mse"], abs=1e-8, rel=1e-8)
