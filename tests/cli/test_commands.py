"""The installed command."""

import csv
import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import spikecli
from spikecli.cli.commands import EXAMPLES, app
from tests.helpers import COMMAND, cli


def test_a_command_prints_a_table_and_names_its_files():
    done = cli("se", "--prior", "sign", "--delta", "1,2")
    (result,) = Path("results").glob("*.h5")
    assert done.returncode == 0
    assert "0.56147" in done.stdout
    assert done.stderr == f"Wrote {result}, {result.with_suffix('.png')}\n"
    assert "prior: sign" in cli("show", result).stdout
    assert [
        row["delta"]
        for row in csv.DictReader(cli("show", result, "--csv", "-").stdout.splitlines())
    ] == ["1.0", "2.0"]


@pytest.mark.slow
def test_json_rows_are_flat_and_strict_and_flags_override_the_spec():
    Path("s.yaml").write_text(
        "method: phase-diagram\nprior: sign/sign\nhidden: 2\nalpha: 4\ndelta: 3\n"
    )
    done = cli("run", "s.yaml", "--DELTA", "0.7", "--json", "--no_plot")
    (row,) = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (row["prior"], row["delta"], row["phase"], row["delta_spinodal"]) == (
        "sign/sign",
        0.7,
        "hard",
        None,
    )
    assert not list(Path("results").glob("*.png"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("se --delta -1", "--delta: delta must be greater than 0"),
        ("se --delta 1 --delta 2", "--delta is repeated"),
        ("se --detla 1", "--delta"),
        ("run absent.yaml", "absent.yaml: No such file"),
        ("show absent.h5", "absent.h5: no such file"),
        ("specs fig9", "did you mean"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(words, message):
    done = cli(*words.split())
    assert (done.returncode, done.stdout, os.listdir()) == (2, "", [])
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_failed_point_exits_with_1():
    done = cli(
        "amp",
        "--prior",
        "tanh",
        "--alpha",
        "0",
        "--delta",
        "1e-9,1",
        "--trials",
        "0",
        "--no-plot",
        "--json",
    )
    assert done.returncode == 1
    assert [row["status"] for row in json.loads(done.stdout)] == ["failed", "converged"]
    assert "too small for quadrature" in done.stderr


@pytest.mark.slow
def test_plot_overlays_results_in_any_format():
    for method in ("pca", "lamp"):
        spikecli.run(method, delta=[0.5, 1], p=60, out=f"{method}.h5")
    for _ in range(2):  # its own figures it may replace
        assert (
            cli("plot", "pca.h5", "lamp.h5", "--formats", "svg,pdf", "--out", "both").returncode
            == 0
        )
    assert all(name in Path("both.svg").read_text() for name in ("PCA", "LAMP"))
    assert Path("both.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_a_bundled_spec_can_be_copied_but_not_over_an_edited_one():
    assert "fig4" in cli("specs").stdout
    assert [cli("specs", "fig4").returncode for _ in range(2)] == [0, 2]
    assert "fashion-mnist" in Path("fig4.yaml").read_text()


@pytest.mark.parametrize("command", EXAMPLES)
def test_help_ends_with_examples(command):
    lines = CliRunner().invoke(app, [command, "--help"], env={"COLUMNS": "120"}).output.split("\n")
    assert f"spikecli {EXAMPLES[command][-1]}" in [line for line in lines if line.strip()][-1]
    text = "\n".join(lines)
    assert "<bool>" not in text and "[default: (" not in text
    if "--data " in text:
        places = [text.index(f"│ --{flag} ") for flag in ("data", "noise", "scores", "delta")]
        assert places == sorted(places)


def test_version_and_completion():
    assert cli("--version").stdout == f"spikecli {spikecli.__version__}\n"
    words = {
        "_SPIKECLI_COMPLETE": "complete_bash",
        "COMP_WORDS": "spikecli amp --dam",
        "COMP_CWORD": "2",
    }
    assert cli(env=os.environ | words).stdout.split() == ["--damping"]


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("app", {"numpy", "pydantic", "typer"}), ("commands", {"scipy", "matplotlib", "h5py"})],
)
def test_starting_up_loads_no_heavy_library(module, heavy):
    code = f"import sys, spikecli.cli.{module}; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "has_font"),
    # Of Matplotlib's own fonts only STIX has the first, and no font has the last character.
    [("ⓐ", True), ("a\x01b", True), ("温度 तापमान \U000e0fff", False)],
)
def test_labels_in_any_script_bring_no_warning(label, has_font, rng):
    y = np.outer(rng.standard_normal(30), [9, -9, 9, 9]) + rng.standard_normal((30, 4))
    header = ",".join(label + letter for letter in "abcd")
    np.savetxt("y.csv", y, delimiter=",", header=header, comments="", encoding="utf-8")
    done = cli("pca", "--data=y.csv", "--out=r.h5", "--formats=png,svg,pdf")
    assert done.returncode == 0
    assert "Warning" not in done.stderr and "glyph" not in done.stderr.lower()
    assert done.stderr.count("No installed font") == (not has_font)
    assert ElementTree.parse("r.svg").getroot().tag.endswith("svg")


@pytest.mark.slow
def test_a_run_in_which_every_point_diverged_exits_with_1_and_has_no_figure():
    words = ["rie", "--m=40", "--alpha=3", "--delta=1e-5", "--damping=0", "--out=r.h5", "--json"]
    done = cli(*words, "--estimator=bigamp")
    assert [row["status"] for row in json.loads(done.stdout)] == ["diverged"]
    assert (done.returncode, os.listdir()) == (1, ["r.h5"])
    assert "Every point diverged" in done.stderr
    assert cli(*words, "--estimator=bigamp,rie").returncode == 0
    assert Path("r.png").exists()
    assert (cli(*words, "--estimator=bigamp", "--force").returncode, os.listdir()) == (1, ["r.h5"])


def test_running_out_of_memory_prints_no_traceback():
    code = (
        "import numpy; from spikecli.cli import app, commands; "
        "commands.execute = lambda *given, **named: numpy.empty(2**58); app.main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "se"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith("Error: out of memory")


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        *(f"rie --data=y.npy --delta=1 --out=r.h5 --estimate=e.{end}" for end in ("npy", "xlsx")),
        "rie --data=y.npy --delta=1 --out=r.h5",
        "plot r.h5 --formats=pdf",
    ],
)
def test_a_full_disk_gets_one_line_and_leaves_no_file(words, rng):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    np.save("y.npy", rng.standard_normal((60, 40)))
    spikecli.run("rie", data="y.npy", delta=1, out="r.h5")
    before = Path("r.h5").read_bytes()
    done = cli(*words.split(), preexec_fn=fill)
    assert done.returncode == 1
    assert "File too large" in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr
    assert (sorted(os.listdir()), Path("r.h5").read_bytes()) == (["r.h5", "y.npy"], before)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
def test_a_table_that_cannot_be_printed_exits_with_1():
    spikecli.run("se", delta=1, out="r.h5")
    with open("/dev/full", "w") as full:
        words = [COMMAND, "show", "r.h5", "--json"]
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)


@pytest.mark.slow
def test_a_phase_diagram_prints_its_lines_once_for_each_column():
    flags = ("--prior", "sparse-rademacher", "--delta", "1e-3:0.03:30:log", "--no-plot")
    printed = cli("phase-diagram", "--sparsity", "0.05,0.08,0.12", *flags).stdout.splitlines()
    header, _, *rows, point = printed
    assert [row.split()[0] for row in rows] == ["0.05", "0.08", "0.12"]
    first = dict(zip(header.split(), rows[0].split(), strict=True))
    assert float(first["delta_it"]) == pytest.approx(0.003345335, rel=1e-5)
    assert point.startswith("Tricritical point: sparsity = 0.096416, delta = 0.0089359")
    assert "delta/rho_v^2 = 0.9612" in point


def printed(*words):
    """The cells of each line of the table, below its rule."""
    lines = CliRunner().invoke(app, [*words, "--no-plot"]).stdout.splitlines()
    return [line.split() for line in lines[2:] if "=" not in line]


@pytest.mark.slow
def test_a_table_of_thresholds_skips_no_group_and_is_never_one_of_axes_alone():
    groups = printed("phase-diagram", "--prior", "clusters", "--delta", "1,2")
    assert [int(line[0]) for line in groups] == list(range(2, 31))
    rates = printed("phase-diagram", "--prior=rademacher", "--channel=poisson", "--rate=1,2")
    assert rates == [["1", "1", "1", "1"], ["2", "1", "1", "1"]]


def test_a_table_does_not_repeat_a_method_for_a_setting_of_another():
    Path("s.yaml").write_text("method: [pca, amp]\nchannel: laplace\nscore: [true, false]\n")
    lines = printed("run", "s.yaml", "--delta", "1", "--trials", "0")
    assert [line[:2] for line in lines] == [["pca", "True"], ["pca", "False"], ["amp", "-"]]
