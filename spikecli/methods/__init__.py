"""One module per command. Each is imported on first use, so that `--help` loads no SciPy."""

from functools import cache
from importlib import import_module
from typing import Any

from spikecli.methods.base import Method
from spikecli.spec.extensive import RieOptions
from spikecli.spec.rank_one import (
    AmpOptions,
    LampOptions,
    PcaOptions,
    PhaseDiagramOptions,
    SeOptions,
)
from spikecli.spec.schema import Options

SCHEMAS: dict[str, type[Options]] = {
    "se": SeOptions,
    "amp": AmpOptions,
    "lamp": LampOptions,
    "pca": PcaOptions,
    "rie": RieOptions,
    "phase-diagram": PhaseDiagramOptions,
}


@cache
def method(name: str) -> Method[Any]:
    found: Method[Any] = import_module(f"{__name__}.{name.replace('-', '_')}").METHOD
    return found
