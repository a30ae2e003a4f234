"""`missing`, `drop` and `pixels`, and objects from Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

import spikecli
from spikecli import InputError, read
from tests.helpers import cli

Y = np.array([[1.5, 9, 1], [0, 0.5, 2], [-999.9, 9.5, 1], [2.5, 0, 2]])
FRAME = pd.DataFrame(Y, columns=["a", "b", "species"])


@pytest.mark.parametrize("storage", [np.array, np.float32, csr_array, pd.DataFrame])
def test_missing_numbers_become_gaps_in_a_copy(storage):
    table = read(given := storage(Y), missing=[9, -999.9])
    assert np.argwhere(np.isnan(table.dense)).tolist() == [[0, 1], [2, 0]]
    assert table.is_sparse == (storage is csr_array)
    assert "took 2 entries of -999.9, 9 as gaps" in table.notes
    assert read(given).is_complete
    assert np.isnan(read(given, missing=0).dense).sum() == 2


def test_a_dropped_column_stays_as_text():
    FRAME.to_csv("y.csv", index=False)
    for table in (read("y.csv", drop="species"), read(FRAME, drop=["species"])):
        assert np.array_equal(table.values, Y[:, :2]) and table.column_labels == ("a", "b")
        assert table.text_columns == {"species": ("1", "2", "1", "2")}
    for storage in (np.array, csr_array):
        table = read(storage(Y), drop=[1, 3])
        assert np.array_equal(table.dense, Y[:, 1:2]) and table.text_columns["3"][1] == "2"
    assert np.array_equal(read("y.csv", "transpose", drop="species,1").values, Y[1:, :2].T)


def test_a_column_is_dropped_by_the_name_that_one_sees():
    frame = FRAME.rename(columns={"a": "Zoe\u0308\u00a0K"})
    assert read(frame, drop="Zoë K").column_labels == ("b", "species")


def test_the_digest_covers_settings_and_labels():
    FRAME.to_csv("y.csv", index=False)
    ways = [{}, {"missing": 9}, {"missing": 0}, {"drop": "a"}, {"drop": "b"}]
    assert len({read(source, **how).digest for how in ways for source in ("y.csv", FRAME)}) == 10
    variants = [FRAME, FRAME.add_prefix("x"), FRAME.set_axis([*"wxyz"]), FRAME.assign(kind="oak")]
    assert len({read(frame).digest for frame in variants}) == 4
    assert read(FRAME).digest == read(FRAME.copy()).digest


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"drop": "specis"}, "argument drop: .*did you mean 'species'"),
        ({"drop": 4}, "a number from 1 to 3"),
        ({"drop": "a,b,species"}, "leaves no column"),
        ({"missing": "9;8"}, "argument missing: .*'9;8' is not a number"),
        ({"layout": "pixels"}, "height x width x bands"),
        ({"data": None, "missing": 9}, "missing has no effect"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    FRAME.to_csv("y.csv", index=False)
    with pytest.raises(InputError, match=message):
        spikecli.run("pca", **{"data": "y.csv"} | settings)


@pytest.mark.slow
def test_the_command_names_what_it_read_and_applies_the_settings_to_a_replicate(rng):
    signal = np.outer(rng.standard_normal(30), rng.standard_normal(12))
    for name in ("y.csv", "z.csv"):
        frame = pd.DataFrame(signal + rng.standard_normal(signal.shape)).add_prefix("c")
        frame.assign(batch=[1, 2] * 15).to_csv(name, index=False)
    Path("spec.yaml").write_text("method: rie\ndata: y.csv\nreplicate: z.csv\ndrop: [batch, 2]\n")
    done = cli("run", "spec.yaml", "--missing", "-999", "--no-plot")
    assert done.returncode == 0
    assert (done.stdout + done.stderr).count("read the table, 30 x 13, as 30 x 11") == 2
    refused = cli("pca", "--data", "y.csv", "--drop", "nothing")
    assert refused.returncode == 2 and refused.stderr.count("unknown column 'nothing'") == 1


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("figure:\n\ttitle: x\n", "line 2: .*a tab"),
        ("method:\u00a0amp\nalpha: 2\n", "no-break space"),
        ("alpha: 2\nmethod:\u00a0amp\ndelta: 1\n", "no-break space"),
        ("```yaml\nmethod: amp\n```\n", "line 1: .*``` lines"),
    ],
)
def test_a_spec_with_a_stray_character_names_it(spec, cause):
    Path("spec.yaml").write_text(spec, "utf-8")
    with pytest.raises(InputError, match=cause):
        spikecli.run(spec="spec.yaml")


def test_pixels_unfolds_one_image_of_many_bands(rng):
    cube = rng.standard_normal((4, 5, 6))
    table = read(cube, "pixels")
    assert np.array_equal(table.values[7], cube[1, 2])
    assert (table.shape, table.row_shape, table.image_shape) == ((20, 6), (4, 5), None)
    assert (read(cube).row_shape, read(cube).image_shape) == (None, (5, 6))
    assert read(cube, "transpose").row_shape == (5, 6)


COLUMNS = {"name": [*"xyz"], "n": [1, None, 3], "v": [0.5, 1.5, None], "code": ["1", "2", "1"]}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(COLUMNS).convert_dtypes().astype(object),
        pd.DataFrame(COLUMNS).astype({"code": int}).astype({"code": "category"}),
        pd.DataFrame(COLUMNS).set_index("name"),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).to_arrow(),
    ],
)
def test_frames_with_gaps_and_text(frame):
    table = read(frame)
    assert np.array_equal(table.values, [[1, 0.5], [np.nan, 1.5], [3, np.nan]], equal_nan=True)
    assert (table.row_labels, table.column_labels) == (("x", "y", "z"), ("n", "v"))
    assert table.text_columns == {"name": ("x", "y", "z"), "code": ("1", "2", "1")}


def test_a_run_takes_frames_and_anndata(rng):
    from anndata import AnnData

    values = np.outer(rng.standard_normal(40), rng.standard_normal(9)) + rng.random((40, 9))
    frame = pd.DataFrame(values).add_prefix("c").assign(kind="oak")
    expected = spikecli.run("pca", data=values)["estimate"]
    for data in (frame, pl.DataFrame(frame.to_dict("list")), AnnData(values)):
        assert np.allclose(spikecli.run("pca", data=data)["estimate"], expected)


def test_a_sparse_frame_stays_sparse():
    table = read(FRAME.astype(pd.SparseDtype(float, 0)))
    assert table.is_sparse and np.array_equal(table.dense, Y)


def test_an_array_of_float64_is_not_copied():
    assert np.shares_memory(read(Y).values, Y)
