"""Anderson's acceleration of a fixed-point iteration whose steps the caller takes."""

from collections import deque

import numpy as np

from spikecli.core.types import Floats

_MEMORY, _LONGEST_LEAP = 6, 0.3


class AndersonMixing:
    """The states should have entries of about size 1."""

    def __init__(self) -> None:
        self._start: Floats | None = None
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)

    def next(self, state: Floats) -> Floats:
        """Where to start the next step, given the `state` in which the last one ended."""
        if self._start is not None:
            self._history.append((state.ravel(), (state - self._start).ravel()))
        self._start = state
        if len(self._history) > 1:
            states, steps = (np.array(each) for each in zip(*self._history, strict=True))
            weights = np.linalg.lstsq(np.diff(steps, axis=0).T, steps[-1], rcond=1e-6)[0]
            leap = -weights @ np.diff(states, axis=0)
            if leap @ steps[-1] > 0:  # a leap backwards would be to a saddle
                leap /= max(np.abs(leap).max() / _LONGEST_LEAP, 1)
                self._start = state + leap.reshape(state.shape)
        return self._start
