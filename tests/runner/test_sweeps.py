"""Seeds, reuse, and the guards around files."""

import errno
import os
from pathlib import Path

import h5py
import numpy as np
import pytest

import spikecli
from spikecli import InputError
from spikecli.methods import method
from spikecli.runner import batches, executors, sweep

SMALL = {"prior": "sign", "p": 1200, "max_iter": 15}


@pytest.fixture
def computed(monkeypatch):
    """The delta and trial of every point that amp computes in this process."""
    log, original = [], method("amp").run

    def run(points, context):
        log.extend((point.options.delta, point.trial) for point in points)
        return original(points, context)

    monkeypatch.setattr(method("amp"), "run", run)
    return log


def test_a_point_depends_on_neither_its_neighbours_nor_the_workers():
    alone = spikecli.run("amp", delta=0.3, alpha=2.0, **SMALL)["mse"]
    settings = {"delta": np.linspace(0.1, 0.5, 5), "alpha": [1, 2], "trials": 2} | SMALL
    serial, parallel = (spikecli.run("amp", workers=n, **settings)["mse"] for n in (1, 2))
    assert np.array_equal(serial, parallel)
    assert serial[1, 2, 0] == alone
    assert len(np.unique(serial)) == serial.size
    assert spikecli.run("amp", delta=0.3, seed=1, **SMALL)["mse"] != alone


def test_a_function_reaches_the_workers():
    settings = {"prior": lambda x: 2 * x, "delta": [1, 2], "p": 50, "max_iter": 3}
    serial, parallel = (spikecli.run("amp", workers=n, **settings)["mse"] for n in (1, 2))
    assert np.array_equal(serial, parallel)


@pytest.mark.parametrize("out", ["r.h5", "."])
def test_a_growing_sweep_computes_only_what_is_new(out, computed):
    spikecli.run("amp", delta=[1, 2], out=out, **SMALL)
    grown = spikecli.run("amp", delta=[0.5, 1, 2], trials=2, out=out, **SMALL)
    assert sorted(computed) == [(delta, trial) for delta in (0.5, 1, 2) for trial in (0, 1)]
    assert np.array_equal(
        grown["mse"], spikecli.run("amp", delta=[0.5, 1, 2], trials=2, **SMALL)["mse"]
    )


def test_changed_settings_files_or_code_are_computed_afresh(computed, monkeypatch, rng):
    def run(**settings):
        return spikecli.run("amp", prior="gaussian", spikes="v.npy", delta=1, out=".", **settings)

    np.save("v.npy", rng.standard_normal((1, 30)))
    run(), run()
    assert len(computed) == 1
    run(tol=0.01)
    np.save("v.npy", rng.standard_normal((1, 30)))
    run()
    assert len(computed) == 3
    for module in (sweep, batches):
        monkeypatch.setattr(module, "fingerprint", lambda: "another version")
    run()
    assert len(computed) == 4


def test_a_value_named_like_an_earlier_axis_is_not_lost(rng):
    y = rng.standard_normal((5, 6))
    spikecli.run("rie", data=y, delta=[1, 2], out=".")
    assert spikecli.run("rie", data=y, delta=2, out=".")["delta"] == 2


def test_a_result_is_not_replaced_by_one_that_lacks_its_points():
    spikecli.run("se", delta=[1, 2], out="r.h5")
    before = Path("r.h5").read_bytes()
    for settings in ({"delta": 1}, {"delta": [1, 2], "alpha": 3}):
        with pytest.raises(InputError, match="that this run lacks"):
            spikecli.run("se", out="r.h5", **settings)
    assert Path("r.h5").read_bytes() == before
    spikecli.run("se", delta=1, out="r.h5", force=True)
    assert spikecli.load("r.h5").shape == ()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["r.h5", "r.png", "e.npy"])
def test_a_strangers_file_is_not_replaced(name, rng):
    Path(name).write_text("mine")
    settings = {
        "data": rng.standard_normal((5, 6)),
        "out": "r.h5",
        "estimate": "e.npy",
        "plot": True,
    }
    with pytest.raises(InputError, match="--force"):
        spikecli.run("pca", **settings)
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]
    spikecli.run("pca", force=True, **settings)
    assert spikecli.run("pca", **settings).path == Path("r.h5")  # now they are its own


def test_an_output_may_be_a_new_folder_or_have_a_dot_in_its_name():
    assert spikecli.run("se", delta=1, out="new/").path.parent == Path("new")
    spikecli.run("se", delta=1, out="run.v1", plot=True)
    assert Path("run.v1.png").exists()


def test_an_input_is_never_overwritten(rng):
    np.save("y.npy", rng.standard_normal((5, 6)))
    os.link("y.npy", "same.npy")
    for target in ({"estimate": "y.npy"}, {"out": "same.npy"}):
        with pytest.raises(InputError, match="never overwritten"):
            spikecli.run("pca", data="y.npy", force=True, **target)


def test_an_unwritable_output_fails_before_computing(computed):
    Path("file").touch()
    with pytest.raises(InputError, match="cannot write"):
        spikecli.run("amp", delta=1, out="file/r.h5", **SMALL)
    assert not computed


def test_a_result_that_is_open_elsewhere_can_be_extended():
    spikecli.run("se", delta=[1, 2], out="r.h5")
    with h5py.File("r.h5") as reader:
        spikecli.run("se", delta=[1, 2, 3], out="r.h5")
        assert reader["mmse_v"][()].tolist() == spikecli.load("r.h5")["mmse_v"][:2].tolist()


def test_a_full_disk_harms_nothing_and_the_run_resumes(computed, monkeypatch):
    settings = {"out": "r.h5", "prior": "sign", "p": 200, "max_iter": 40}
    spikecli.run("amp", delta=1, **settings)

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("spikecli.files.hdf5._write_group", full)
        spikecli.run("amp", delta=[1, 2], **settings)
    assert spikecli.load("r.h5").shape == ()
    assert spikecli.run("amp", delta=[1, 2], **settings).shape == (2,)
    assert computed == [(1, 0), (2, 0)]
    assert os.listdir() == ["r.h5"]


def test_an_estimate_does_not_outlive_a_result_that_could_not_be_written(monkeypatch, rng):
    settings = {"data": rng.standard_normal((5, 6)), "out": "r.h5", "estimate": "e.csv"}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(sweep, "write_result", lambda *arguments: 1 / 0)
        spikecli.run("pca", **settings)
    assert spikecli.run("pca", **settings)["estimate"].tolist() == np.loadtxt("e.csv").tolist()


def test_a_failed_point_keeps_its_reason_and_is_tried_again(monkeypatch):
    original = method("se").run

    def run(points, context):
        if any(point.options.delta == 2 for point in points):
            raise ZeroDivisionError("at two")
        return original(points, context)

    with monkeypatch.context() as patch:
        patch.setattr(method("se"), "run", run)
        result = spikecli.run("se", delta=[1, 2, 3], out="r.h5", plot=True)
    assert [(row["status"], row["reason"]) for row in result.rows()] == [
        ("converged", None),
        ("failed", "ZeroDivisionError: at two"),
        ("converged", None),
    ]
    assert set(spikecli.run("se", delta=[1, 2, 3], out="r.h5")["status"]) == {"converged"}


def test_a_job_past_the_limits_says_what_would_fit():
    with pytest.raises(InputError, match=r"1,000,000 points.*at most 250,000"):
        spikecli.run("se", alpha="1:2:1000", delta="1:2:1000")
    with pytest.raises(InputError, match=r"p up to 12,000 would fit"):
        spikecli.run("amp", p=1e5, sampler="dense", memory=1)


@pytest.mark.slow
def test_a_large_grid_of_cheap_points():
    result = spikecli.run("se", prior="gaussian", delta="0.01:2:20000", workers=1)
    assert result["mmse_v"] == pytest.approx(np.minimum(result["delta"], 1), abs=1e-8)


def test_workers_are_used_only_where_they_pay_and_fit(monkeypatch):
    monkeypatch.setattr(executors, "cores", lambda: 8)
    quick, slow = ([batches.Batch([], seconds, False)] * 10 for seconds in (0.1, 60))
    assert executors.count_workers(quick, 0, 1e10, None) == 1
    assert executors.count_workers(slow, 0, 1e10, None) == 8
    assert executors.count_workers(slow, 3e9, 1e10, 8) == 3


def test_a_failed_points_values_raise_its_reason(monkeypatch):
    monkeypatch.setattr(method("se"), "run", lambda points, context: 1 / 0)
    result = spikecli.run("se", delta=1)
    for values in (result, result.rows()[0]):
        with pytest.raises(KeyError, match=r"mmse_v.*ZeroDivisionError: division by zero"):
            values["mmse_v"]
        assert "mmse_v" not in values and values.get("mmse_v") is None


def test_a_misspelt_value_names_the_nearest():
    with pytest.raises(KeyError, match="did you mean 'mmse_v'"):
        spikecli.run("se", delta=1)["mmse"]


def test_earlier_exports_of_a_result_stay_its_own(rng):
    settings = {"data": rng.standard_normal((5, 6)), "delta": 1, "out": "r.h5"}
    for name in ("e.csv", None, "e.csv", "e.xlsx", "e.npy", "e.xlsx", None, "e.csv", "e.npy"):
        result = spikecli.run("rie", estimate=name, force=name is None, **settings)
    assert len(result.provenance["exports"]) == 3
    Path("e.csv").write_text("edited")
    with pytest.raises(InputError, match="not from this result"):
        spikecli.run("rie", estimate="e.csv", **settings)


@pytest.mark.parametrize(("limit", "workers", "threads"), [("", 2, 4), ("3", 1, 3), ("3", 4, 2)])
def test_threads_stay_within_the_environments_limit(limit, workers, threads, monkeypatch):
    monkeypatch.setattr(executors, "cores", lambda: 8)
    for name in ("OMP", "OPENBLAS", "MKL"):
        monkeypatch.setenv(f"{name}_NUM_THREADS", limit if name == "OMP" else "")
    assert executors.count_threads(workers) == threads
