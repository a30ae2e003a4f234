"""Real processes: signals, lost workers, two runs at once, and a Dask cluster on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest

import spikecli
from tests.helpers import COMMAND, cli

SETTINGS = {"prior": "sign", "delta": 1, "p": 10_000, "trials": 12}
SWEEP = ["amp", *(f"--{key}={value}" for key, value in SETTINGS.items()), "--no-plot", "--out=r.h5"]


@pytest.fixture(scope="module")
def expected():
    return spikecli.run("amp", workers=1, **SETTINGS)["mse"]


@pytest.fixture
def start():
    """Start a process in a group of its own, which is killed when the test ends."""
    with ExitStack() as stack:

        def launch(*words, **options):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
            process = subprocess.Popen(words, start_new_session=True, text=True, **quiet)
            stack.enter_context(process)
            stack.callback(
                lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL)
            )
            return process

        yield launch


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def saved():
    return len(list(Path().glob(".r.h5.partial/*.npz")))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("how", "workers", "status"),
    [(signal.SIGINT, 2, 130), (signal.SIGTERM, 1, 130), (signal.SIGKILL, 2, -9)],
)
def test_a_stopped_sweep_resumes_and_leaves_no_worker(how, workers, status, start, expected):
    run = start(COMMAND, *SWEEP, f"--workers={workers}", stderr=subprocess.PIPE)
    wait_for(lambda: saved() >= 2)
    children = psutil.Process(run.pid).children(recursive=True)
    (os.killpg if how == signal.SIGINT else os.kill)(run.pid, how)  # Ctrl-C reaches the group
    assert "Traceback" not in run.communicate()[1]
    assert run.returncode == status
    wait_for(lambda: all(map(is_gone, children)))
    assert not Path("r.h5").exists()

    done, again = saved(), cli(*SWEEP)
    assert done <= int(re.search(r"Reusing (\d+) of 12", again.stderr)[1]) < 12
    assert np.array_equal(spikecli.load("r.h5")["mse"], expected)
    assert os.listdir() == ["r.h5"]


def test_a_killed_worker_costs_no_point(start, expected):
    run = start(COMMAND, *SWEEP, "--workers=2")
    wait_for(saved)
    max(psutil.Process(run.pid).children(), key=lambda child: child.memory_info().rss).kill()
    assert run.wait() == 0
    assert np.array_equal(spikecli.load("r.h5")["mse"], expected)


def test_two_runs_on_one_output_take_turns(start, expected):
    first = start(COMMAND, *SWEEP, "--workers=1")
    wait_for(saved)
    second = cli(*SWEEP)
    assert (first.wait(), second.returncode) == (0, 0)
    assert "Reusing 12 of 12" in second.stderr
    assert np.array_equal(spikecli.load("r.h5")["mse"], expected)


def test_dask_finishes_a_sweep_without_a_shared_disk_and_with_a_worker_killed(
    start, expected, scratch, rng
):
    dask, elsewhere = str(Path(sys.executable).with_name("dask")), scratch / "elsewhere"
    elsewhere.mkdir()
    local = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
    start(dask, "scheduler", "--port=0", "--scheduler-file=scheduler.json", *local)
    wait_for(
        lambda: Path("scheduler.json").exists() and Path("scheduler.json").read_text().endswith("}")
    )
    address = json.loads(Path("scheduler.json").read_text())["address"]
    run = start(COMMAND, *SWEEP, f"--scheduler={address}")  # before any worker, as in a queue
    workers = [
        start(dask, "worker", address, "--nthreads=1", "--no-nanny", *local, cwd=elsewhere)
        for _ in range(2)
    ]
    wait_for(lambda: saved() >= 3)
    workers[0].kill()
    assert run.poll() is None
    assert run.wait() == 0
    assert np.array_equal(spikecli.load("r.h5")["mse"], expected)

    np.save("v.npy", rng.standard_normal((20, 30)))
    settings = {"spikes": "v.npy", "examples": "v.npy", "delta": 0.1, "trials": 3}
    remote, here = (
        spikecli.run("lamp", scheduler=where, **settings)["estimate"] for where in (address, None)
    )
    assert np.array_equal(remote, here)
