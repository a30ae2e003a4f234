import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import spikecli
from spikecli import InputError
from spikecli.methods import SCHEMAS
from spikecli.spec.settings import json_schema
from spikecli.spec.sweeps import expand
from tests.helpers import ROOT


def run(text, encoding="utf-8", **settings):
    Path("s.yaml").write_bytes(text.encode(encoding))
    return spikecli.run(spec="s.yaml", **settings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_spec_as_people_type_it(encoding):
    text = "Method: AMP\r\nPRIOR: Gauss_Bernoulli\r\ndelta: 1e-3\r\n"
    text += "p: 1e2\r\nmax-iter: 2E1\r\npath: no\r\n"
    spec = run(text, encoding).spec
    assert [spec[key] for key in ("prior", "delta", "p", "max_iter", "path")] == [
        "gauss-bernoulli",
        0.001,
        100,
        20,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1:5:3", [1, 3, 5]),
        ("[0.5, 1:2:2]", [0.5, 1, 2]),
        ("0.5, 1", [0.5, 1]),
        ("1e-2:1:3:log", [0.01, 0.1, 1]),
        ("0.1:0.5:5", [0.1, 0.2, 0.3, 0.4, 0.5]),
    ],
)
def test_sweeps(text, values):
    assert run(f"method: se\ndelta: {text}\n")["delta"].tolist() == values


@given(st.floats(1e-6, 1e6), st.floats(1e-6, 1e6), st.integers(2, 50), st.booleans())
def test_a_range_has_its_count_and_its_ends(start, stop, count, log):
    values = expand(f"{start!r}:{stop!r}:{count}" + ":log" * log)
    assert (len(values), values[0], values[-1]) == pytest.approx((count, start, stop), rel=1e-11)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("detla: 1", "unknown setting 'detla'; did you mean 'delta'"),
        ("Method: amp", "'method' is repeated; it is set on line 1"),
        ("delta: -1", "delta must be greater than 0"),
        ("delta: .nan", "delta must be a"),
        ("delta:", "delta has no value"),
        ("delta: 1:2", "not start:stop:count"),
        ("delta: 0:2:5:log", "both ends must be positive"),
        ("delta: 1, 1.0", "more than once"),
        ("delta: 0.1:1:1e9", "at most 250,000 points"),
        ("prior: sing", "unknown prior 'sing'; did you mean 'sign'"),
        ("prior: sign/rellu", "unknown activation 'rellu'; did you mean 'relu'"),
        ("prior: sign+-1", "negative"),
        ("latent: gausian", "did you mean 'gaussian'"),
        ("model: wishard", "did you mean 'wishart'"),
        ("p: 1.5", "p must be a valid integer"),
        ("p: 1e12", r"p up to [\d,]+ would fit"),
        ("beta: 2", "beta has no effect on the wigner model"),
        ("sparsity: 0.2", "no effect unless a prior is sparse"),
        ("m: 100", "m has no effect on amp; it is a setting of rie"),
        ("data: absent.npy", "absent.npy: no such file"),
        ("examples: fashion-mnist:trian", "did you mean 'fashion-mnist:train'"),
        ("hidden: 2/3\nprior: sign/sign", "2 activations need 1 hidden width"),
        ("p: 100\nalpha: 1000", "the latent vector rounds to no units"),
        ("p: 100\nprior: sign/sign\nhidden: 0.001", "hidden layer 1 rounds to no units"),
        ("eigenvalues: 1/-0.5\nprior: covariance", "not positive semidefinite"),
        ("activations: {a: {kinks: [0], slopes: [1], offsets: [0]}}", "1 kinks need 2 slopes"),
        ("mixtures: {a: [{weight: 0.5, variance: 1}]}", "add up to 0.5"),
        ("figure: {titel: x}", "did you mean 'title'"),
        ("delta: !!python/object/apply:os.getpid x", "not tags"),
        ("delta: 1: 2", "not valid YAML"),
    ],
)
def test_bad_settings_are_refused_with_their_line(line, message, scratch):
    with pytest.raises(InputError, match=f"^s.yaml, line 2: .*{message}"):
        run(f"method: amp\n{line}\n", out="results/r.h5")
    assert [path.name for path in scratch.iterdir()] == ["s.yaml"]


def test_a_covariance_matrix_must_be_positive_semidefinite():
    with pytest.raises(InputError, match="has the eigenvalue -1"):
        spikecli.run("se", prior="covariance", covariance=np.array([[1.0, 2], [2, 1]]))


def test_aliases_work_and_cannot_blow_up():
    assert run("method: se\nalpha: &a [1, 2]\ndelta: *a\n").shape == (2, 2)
    levels = "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(9))
    with pytest.raises(InputError, match="aliases expand"):
        run("a0: &a0 [1]\n" + levels)
    with pytest.raises(InputError, match="at most 100,000 bytes"):
        run("#" * 100_001)


def test_a_setting_may_be_shared_by_a_sweep_or_by_the_specs_other_methods():
    assert run("method: se\nprior: gaussian, sign\nalpha: 3\ndelta: 1\n")[
        "delta_c"
    ] == pytest.approx([1, 1 + 12 / np.pi**2])
    assert run("method: [se, amp]\np: 50\ndelta: 1\n", method="se").spec["method"] == "se"


def test_paths_are_relative_to_the_spec_and_keywords_override_it(scratch, rng):
    (scratch / "study").mkdir()
    np.save("study/y.npy", rng.standard_normal((6, 5)))
    (scratch / "study/s.yaml").write_text("method: rie\ndata: y.npy\ndelta: 1\nout: r.h5\n")
    assert spikecli.run(spec="study/s.yaml", delta=2)["delta"] == 2
    assert (scratch / "study/r.h5").exists()


@pytest.mark.slow
def test_the_json_schema_accepts_the_bundled_specs_and_catches_a_slip():
    schema = json.loads(json.dumps(json_schema(SCHEMAS)))
    for path in (ROOT / "experiments").glob("*.yaml"):
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    for slip in ({"detla": 1}, {"model": "wishard"}, {"delta": "large"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(slip, schema)


def test_the_settings_page_is_made_from_the_schema():
    page = subprocess.run(
        [sys.executable, "-X", "utf8", ROOT / "scripts/settings_page.py"],
        capture_output=True,
        check=True,
    )
    assert page.stdout == (ROOT / "docs/settings.md").read_bytes(), "run: make settings"
