import numpy as np
import pytest

from spikecli.core.linalg.iteration import Step, damp, iterate
from spikecli.core.types import Schedule
from spikecli.methods.base import Point
from spikecli.spec.rank_one import AmpOptions


def affine(slope):
    """A step of x ← 1 + slope·x."""

    def step(x, damping):
        new = 1 + slope * x
        return Step(damp(x, new, damping), new, 0.0, abs(new - x).max(), abs(new).max() > 1e6)

    return step


@pytest.mark.parametrize(
    ("slope", "damping", "status"),
    [
        (-2, 0, "diverged"),
        (-2, 0.5, "converged"),
        (-1, 0, "iteration_limit"),
        (np.nan, 0, "diverged"),
    ],
)
def test_the_loop_names_how_it_ended_and_leaves_its_start_alone(slope, damping, status):
    start, watched = np.zeros(1), []
    result = iterate(
        affine(slope), start, Schedule(50, 1e-9, damping), lambda n, _: watched.append(n)
    )
    assert result.status == status
    assert watched == list(range(1, result.iterations + (status != "diverged")))
    assert (result.estimate == pytest.approx(1 / 3)) == (status == "converged")
    assert start == 0


def test_the_loop_takes_its_least_steps():
    assert iterate(affine(0), np.ones(1), Schedule(50, 1e-9, 0), least_steps=7).iterations == 7


def test_a_new_setting_moves_no_draw():
    identity = {"model": "wigner", "p": 10, "seed": 0}
    old, new, other = (
        Point("amp", AmpOptions(), 0, identity | more, "").rng("noise").random()
        for more in ({}, {"channel": "gaussian"}, {"seed": 1})
    )
    assert old == new != other
