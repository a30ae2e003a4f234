"""The activations that have a name."""

from collections.abc import Callable

import numpy as np

from spikecli.core.priors.named.activation import Activation
from spikecli.core.priors.named.function import Function
from spikecli.core.priors.named.piecewise import Linear, Piecewise
from spikecli.core.priors.named.sign import Sign

ACTIVATIONS: dict[str, Callable[[], Activation]] = {
    "linear": Linear,
    "sign": Sign,
    "relu": lambda: Piecewise([0], [0, 1], [0, 0]),
    "leaky-relu": lambda: Piecewise([0], [0.2, 1], [0, 0]),
    "abs": lambda: Piecewise([0], [-1, 1], [0, 0]),
    "hard-tanh": lambda: Piecewise([-1, 1], [0, 1, 0], [-1, 0, 1]),
    "tanh": lambda: Function(np.tanh),
}
