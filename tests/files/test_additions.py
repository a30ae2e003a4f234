"""What users add to a result file, and its permissions, outlive the next run."""

import os
import shutil
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray

import spikecli
from tests.helpers import ROOT, cli


def add_things(path):
    with h5py.File(path, "r+") as file:
        file["mine"] = np.arange(7)
        file["scalar"] = 1.5
        file["words"] = ["a", "b"]
        file["a_scale"] = [1, 2]
        file["a_scale"].make_scale("a_scale")
        file.create_group("lab/day").attrs["who"] = "me"
        file["lab/day/x"] = np.eye(2)
        file["soft"], file["far"] = h5py.SoftLink("/mine"), h5py.ExternalLink("absent.h5", "/x")
        file.attrs["comment"] = "keep"
        file["seconds"].attrs["units"] = "s"
        file["delta"].attrs["units"] = "V²"


def assert_things_kept(path):
    with h5py.File(path) as file:
        assert file["soft"][()].tolist() == list(range(7))
        assert (file["scalar"][()], len(file["words"]), file["a_scale"].is_scale) == (1.5, 2, True)
        assert (file["lab/day"].attrs["who"], file["lab/day/x"].shape) == ("me", (2, 2))
        assert file.get("far", getlink=True).filename == "absent.h5"
        assert file.attrs["comment"] == "keep"
        assert [file[name].attrs["units"] for name in ("seconds", "delta")] == ["s", "V²"]


@pytest.mark.slow
def test_additions_disturb_no_command():
    path = spikecli.run("se", delta=[1, 2], out="results/").path
    rows = spikecli.load(path).rows()
    add_things(path)
    assert spikecli.load(path).rows() == rows
    assert cli("show", path).returncode == 0
    assert "Reusing 2 of 3" in cli("se", "--delta=1,2,3", "--no-plot").stderr


@pytest.mark.parametrize("force", [False, True])
def test_additions_are_kept_when_the_sweep_grows(force):
    spikecli.run("se", delta=[1, 2], out="r.h5")
    add_things("r.h5")
    for deltas in ([1, 2, 3], [1, 2, 3, 4]):
        grown = spikecli.run("se", delta=deltas, out="r.h5", force=force)
        assert_things_kept("r.h5")
        assert spikecli.load("r.h5").rows() == grown.rows()


@pytest.mark.slow
@pytest.mark.parametrize("holder", ["/", "mse", "theory", "theory/delta"])
def test_one_attribute_is_enough_to_be_kept(holder):
    settings = {"prior": "gaussian", "delta": [0.2, 0.5], "p": 30, "out": "r.h5", "plot": True}
    spikecli.run("pca", **settings)
    with h5py.File("r.h5", "r+") as file:
        file[holder].attrs["mine"] = 7
    spikecli.run("pca", **settings)
    with h5py.File("r.h5") as file:
        assert file[holder].attrs["mine"] == 7
    assert spikecli.load("r.h5").theory.shape == (60,)
    spikecli.run("pca", **settings | {"plot": False})
    assert spikecli.load("r.h5").theory is None


def test_additions_to_a_file_of_the_first_release_are_told_apart_and_kept():
    shutil.copyfile(ROOT / "tests" / "stored" / "format-1.h5", "r.h5")
    rows = spikecli.load("r.h5").rows()
    add_things("r.h5")
    assert spikecli.load("r.h5").rows() == rows
    spikecli.run("se", delta=[1, 2], out="r.h5", force=True)
    assert_things_kept("r.h5")
    with h5py.File("r.h5") as file:
        assert "mse" not in file and "theory" not in file


@pytest.mark.slow
def test_a_dataset_stays_on_a_scale_until_that_changes():
    spikecli.run("se", alpha=[1, 2], delta=[1, 2], out="r.h5")
    with h5py.File("r.h5", "r+") as file:
        for name in ("alpha", "delta"):
            file[f"by_{name}"] = [5, 6]
            file[f"by_{name}"].dims[0].attach_scale(file[name])
        file.copy("mmse_v", "backup")
        backup = file["backup"][()]
    said = cli("se", "--alpha=1,2", "--delta=1,2,3", "--out=r.h5", "--no-plot").stderr
    assert "/by_delta is kept" in said and "by_alpha" not in said
    with xarray.open_dataset("r.h5", engine="h5netcdf", phony_dims="sort") as data:
        assert data["by_alpha"].sel(alpha=2) == 6
        assert data["by_delta"].values.tolist() == [5, 6]
        assert np.array_equal(data["backup"], backup)
        assert data["mmse_v"].dims == ("alpha", "delta")


def test_a_dataset_whose_name_the_result_needs_is_renamed():
    spikecli.run("se", delta=1, out="r.h5")
    with h5py.File("r.h5", "r+") as file:
        file["delta"] = "mine"
    assert "'delta_user'" in cli("se", "--delta=1,2", "--out=r.h5", "--no-plot").stderr
    with h5py.File("r.h5") as file:
        assert (file["delta_user"][()], file["delta"][()].tolist()) == (b"mine", [1, 2])


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions(mode, rng):
    settings = {"data": rng.standard_normal((5, 6)), "out": "r.h5", "estimate": "e.npy"}
    spikecli.run("rie", delta=1, **settings)
    Path("plain").touch()
    assert os.stat("r.h5").st_mode == os.stat("plain").st_mode
    for name in ("r.h5", "e.npy"):
        os.chmod(name, mode)
        os.utime(name, (0, 0))
    spikecli.run("rie", delta=[1, 2], **settings)
    for status in map(os.stat, ("r.h5", "e.npy")):
        assert (stat.S_IMODE(status.st_mode), status.st_mtime > 0) == (mode, True)


def test_a_second_name_and_a_deleted_scale_do_not_stop_later_runs():
    spikecli.run("se", delta=[1, 2], out="r.h5")
    with h5py.File("r.h5", "r+") as file:
        file["second_name"], file["mine"], file["gone"] = file["mmse_v"], [3, 4], [5, 6]
        file["mine"].dims[0].attach_scale(file["gone"])
        del file["gone"]
    for deltas in ([1, 2, 3], [1, 2, 3, 4]):
        grown = spikecli.run("se", delta=deltas, out="r.h5")
    assert spikecli.load("r.h5").rows() == grown.rows()
    with h5py.File("r.h5") as file:
        assert file["second_name"][()].tolist() == grown["mmse_v"][:2].tolist()
        assert file["mine"][()].tolist() == [3, 4]


def test_a_variable_that_xarray_appended_is_kept():
    spikecli.run("se", alpha=[1, 2], delta=[1, 2], out="r.h5")
    twice = 2 * xarray.load_dataset("r.h5", engine="h5netcdf")["mmse_v"]
    twice.rename("twice").to_netcdf("r.h5", mode="a", engine="h5netcdf")
    spikecli.run("se", alpha=[1, 2], delta=[1, 2], out="r.h5")
    assert xarray.load_dataset("r.h5", engine="h5netcdf")["twice"].equals(twice)
    spikecli.run("se", alpha=[1, 2], delta=[1, 2, 3], out="r.h5")
    grown = xarray.load_dataset("r.h5", engine="h5netcdf", phony_dims="sort")
    assert np.array_equal(grown["twice"], twice)
