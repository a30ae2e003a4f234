"""Result files, and what is exported from them."""

import csv
import hashlib
import json
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
import xarray
from hypothesis import given
from hypothesis import strategies as st

import spikecli
from spikecli.files.result import Array, Result, gather
from tests.helpers import ROOT

STORED = ROOT / "tests" / "stored"


def test_xarray_opens_a_result_with_named_dimensions():
    result = spikecli.run(
        "amp", prior="linear,sign", delta=[0.5, 1, 2], p=50, trials=2, path=True, out="r.h5"
    )
    with xarray.open_dataset("r.h5", engine="h5netcdf") as data:
        assert data["mse"].dims == ("prior", "delta", "trial")
        assert data["overlap2_path"].dims == ("prior", "delta", "trial", "step")
        assert data["mse"].sel(prior="sign", delta=1, trial=1) == result["mse"][1, 1, 1]
        assert data.attrs["format_version"] == 1
        assert json.loads(data.attrs["spec"])["p"] == 50
        assert json.loads(data.attrs["versions"])["numpy"] == np.__version__
    assert spikecli.load("r.h5").rows() == result.rows()


def test_a_result_of_format_1_opens_whole():
    result = spikecli.load(STORED / "format-1.h5")
    expected = json.loads((STORED / "format-1.json").read_text())
    assert result.rows() == expected["rows"]
    assert result.theory["theory_mse"].tolist() == expected["theory_mse"]
    assert result.array("overlap2_path", 5).data.tolist() == expected["path"]


def test_a_newer_format_is_refused_with_advice():
    spikecli.run("se", delta=1, out="r.h5")
    with h5py.File("r.h5", "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(spikecli.InputError, match="upgrade"):
        spikecli.load("r.h5")


@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "flag": st.none() | st.booleans(),
                "count": st.none() | st.integers(0, 10**9),
                "number": st.none() | st.floats(allow_nan=False),
                "word": st.none() | st.text(min_size=1),
                "trace": st.lists(st.floats(allow_nan=False), min_size=1, max_size=4),
            }
        ),
        min_size=1,
        max_size=5,
    )
)
def test_points_come_back_from_the_grid_as_they_went_in(points):
    axes = {"delta": np.arange(len(points))}
    given_ = [point | {"trace": Array(("step",), np.array(point["trace"]))} for point in points]
    back = [
        values | {"trace": values["trace"].data.tolist()}
        for values in Result({}, axes, gather(axes, given_)).points()
    ]
    assert json.dumps(back, sort_keys=True) == json.dumps(points, sort_keys=True)


@pytest.fixture
def table(rng):
    y = np.outer(rng.standard_normal(8), [1, -1, 1, 1]) * 9 + rng.standard_normal((8, 4))
    with open("y.csv", "w", newline="", encoding="utf-8") as stream:
        names = ["=1+1", "@x", "$\\bad{$", "é, f"]
        csv.writer(stream).writerows(
            [["id", *names], *([f"+r{i}", *row] for i, row in enumerate(y))]
        )
    return names


def test_an_estimate_keeps_its_labels_as_text(table):
    results = [
        spikecli.run("rie", data="y.csv", delta=1, estimate=f"e.{kind}")
        for kind in ("csv", "xlsx", "mat", "npy")
    ]
    expected = results[0]["estimate"]
    with open("e.csv", encoding="utf-8-sig") as stream:
        header, *rows = csv.reader(stream)
    assert (header, rows[0][0]) == (["", "'=1+1", "'@x", *table[2:]], "'+r0")
    assert np.array([row[1:] for row in rows], float).tolist() == expected.tolist()
    cell = openpyxl.load_workbook("e.xlsx").active["B1"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert scipy.io.loadmat("e.mat", squeeze_me=True)["column_labels"].tolist() == table
    assert np.array_equal(np.load("e.npy"), expected)


def test_a_result_on_data_holds_its_labels_and_the_files_digest(table):
    spikecli.run("pca", data="y.csv", out="r.h5", plot=True, estimate="v.csv")
    with xarray.open_dataset("r.h5", engine="h5netcdf") as data:
        assert data["estimate"].coords["column"].values.tolist() == table
        assert data["detected"].dtype == bool
        assert json.loads(data.attrs["inputs"]) == {
            "y.csv": hashlib.sha256(Path("y.csv").read_bytes()).hexdigest()
        }
    assert Path("v.csv").read_text("utf-8-sig").startswith(",estimate\n'=1+1,")
