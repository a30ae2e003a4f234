"""One module per command. Each is imported on first use, so that `--help` loads no SciPy."""

from functools import cache
from importlib import import_module
from typing import Any

from spikecli.methods.base import Method
from spikecli.spec import extensive, rank_one
from spikecli.spec.schema import Options

SCHEMAS: dict[str, type[Options]] = {
    "se": rank_one.SeOptions,
    "amp": rank_one.AmpOptions,
    "lamp": rank_one.LampOptions,
    "pca": rank_one.PcaOptions,
    "rie": extensive.RieOptions,
    "phase-diagram": rank_one.PhaseDiagramOptions,
}


@cache
def method(name: str) -> Method[Any]:
    found: Method[Any] = import_module(f"{__name__}.{name.replace('-', '_')}").METHOD
    return found
