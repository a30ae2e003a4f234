"""Find a signal in a noisy matrix: theory, simulations and estimators."""

from spikecli.api import load, run
from spikecli.errors import InputError
from spikecli.files.result import Result
from spikecli.version import __version__

__all__ = ["InputError", "Result", "__version__", "load", "run"]
