"""No command replaces an input or a stranger's file, however its name is spelled."""

import os
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import spikecli
from spikecli import InputError
from spikecli.cli.commands import app
from spikecli.files.table import Table
from tests.helpers import cli, one_quick_in


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def before(rng):
    np.savetxt("Y.csv", rng.standard_normal((8, 6)), delimiter=",")
    spikecli.run("pca", data="Y.csv", out="r.h5")
    for name in ("thesis.h5", "photo.png", "mine.csv", "fig3.yaml"):
        Path(name).write_text("mine")
    Path("s.yaml").write_text("method: se\ndelta: 1\n")
    Path("deep/er").mkdir(parents=True)
    os.symlink("deep/er", "link")
    return contents()


@pytest.mark.parametrize(
    "detour", one_quick_in(3, ["", "nope/../", "link/../../", "Y.csv/../", "a/b/../../"])
)
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("pca --data Y.csv --force --estimate {}Y.csv", "never overwritten"),
        ("pca --data Y.csv --force --out {}Y.csv", "never overwritten"),
        ("run s.yaml --force --out {}s.yaml", "never overwritten"),
        ("show r.h5 --force --csv {}r.h5", "never overwritten"),
        ("show r.h5 --force --csv {}Y.csv", "never overwritten"),
        ("pca --data Y.csv --out e.npy --estimate {}e.npy", "share the name"),
        ("pca --data Y.csv --out e.npy/r.h5 --estimate {}e.npy", "share the name"),
        ("pca --data Y.csv --estimate {}mine.csv", "--force"),
        ("se --delta 1 --out {}thesis.h5", "--force"),
        ("se --delta 1 --out {}r.h5", "--force"),
        ("se --delta 1 --out {}photo.h5", "--force"),
        ("show r.h5 --csv {}mine.csv", "--force"),
        ("plot r.h5 --out {}photo.png", "--force"),
        ("specs fig3 {}fig3.yaml", "--force"),
        ("specs fig3 {}.", "--force"),
    ],
)
def test_nothing_is_replaced_through_a_detour(words, message, detour, before):
    error = CliRunner().invoke(app, words.format(detour).split()).exception
    assert isinstance(error, InputError) and message in str(error)
    assert contents() == before


def test_the_command_refuses_with_status_2(before):
    done = cli("pca", "--data", "Y.csv", "--estimate", "new/../Y.csv")
    assert (done.returncode, contents()) == (2, before)


def test_a_detour_to_a_free_name_is_written_and_extended():
    spikecli.run("se", delta=1, out="nope/../r.h5")
    assert spikecli.run("se", delta=[1, 2], out="nope/../r.h5").path.samefile("r.h5")
    assert os.listdir() == ["r.h5"]


def test_a_loop_of_links_is_refused():
    os.symlink("loop", "loop")
    for out in ("loop", "loop/r.h5"):
        with pytest.raises(InputError, match="cannot write"):
            spikecli.run("se", delta=1, out=out)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["png", "pdf", "svg"])
@pytest.mark.parametrize(("first", "second"), [("f.h5", "f.hdf5"), ("f", "f.h5")])
def test_results_that_differ_in_their_ending_keep_separate_figures(first, second, ending):
    settings = {"plot": True, "formats": ending}
    spikecli.run("se", delta=[1, 2], out=first, **settings)
    figure = Path(f"f.{ending}").read_bytes()
    spikecli.run("se", delta=[3, 4], out=second, **settings)
    assert CliRunner().invoke(app, ["plot", second, "--formats", ending]).exit_code == 0
    assert Path(f"f.{ending}").read_bytes() == figure
    spikecli.run("se", delta=[1, 2, 3], out=first, **settings)
    assert set(os.listdir()) == {first, second, f"f.{ending}", f"{second}.{ending}"}


def test_every_file_that_a_table_came_from_is_an_input(before, monkeypatch, rng):
    table = Table(rng.standard_normal((8, 6)), "y", "digest", (Path("Y.csv"), Path("mine.csv")))
    monkeypatch.setattr("spikecli.runner.sweep.read_inputs", lambda settings: {"y": table})
    with pytest.raises(InputError, match="never overwritten"):
        spikecli.run("pca", data="y", estimate="mine.csv", force=True)
