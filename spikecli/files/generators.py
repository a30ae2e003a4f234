"""A generator as an input: a trained decoder that turns standard Gaussian inputs into signals."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spikecli.core.priors.from_examples.mixture_fit import stream
from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.atomic import file_digest
from spikecli.files.onnx_model import OnnxModel
from spikecli.files.read import locate, naming
from spikecli.files.table import Table, check_fits

_FIRST_DRAWS = 256
"""Signals that are drawn on reading, to check the generator and to learn its sizes."""
_BATCH = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class Generator(Table):
    """A decoder, with its first few signals as the table's rows."""

    decode: Callable[[Floats], Any]
    latent_size: int

    def draw(self, count: int, progress: Callable[[float], None] = lambda share: None) -> Floats:
        """`count` signals, one per row, and the same ones each time."""
        with naming(self.name):
            check_fits((count, self.shape[1]))
            signals, rng = np.empty((count, self.shape[1])), stream("latents")
            for start in range(0, count, _BATCH):
                progress(start / count)
                batch = _outputs(self.decode, rng.standard_normal((_BATCH, self.latent_size)))
                if batch[0].size != self.shape[1]:
                    raise InputError(
                        f"its signals have the lengths {self.shape[1]} and {batch[0].size}"
                    )
                signals[start : start + _BATCH] = batch.reshape(_BATCH, -1)[: count - start]
        return signals


def read_generator(reference: str, latent_size: int | None) -> Generator:
    """Read `FILE`, or `FILE:name` for one of a model's several outputs."""
    path, output = locate(reference)
    with naming(reference):
        model = OnnxModel(path, output, latent_size)
        digest = " ".join([*map(file_digest, model.sources), *filter(None, [output])])
        return _tried(model, model.latent_size, reference, digest, model.sources)


def from_function(function: Any, name: str, latent_size: int | None) -> Generator:
    """Take a function of a (draws, `latent_size`) array. It is known by what it returns."""
    if not callable(function):
        raise InputError(
            f"a generator is an ONNX file or a function, not a {type(function).__name__}; "
            "give an array of signals as examples"
        )
    if latent_size is None:
        raise InputError("a function needs latent_size, the number of its inputs")
    with naming(name):
        return _tried(function, latent_size, name)


def _tried(
    decode: Callable[[Floats], Any],
    latent_size: int,
    name: str,
    digest: str = "",
    sources: tuple[Path, ...] = (),
) -> Generator:
    check_fits((_FIRST_DRAWS, latent_size), what="inputs")
    outputs = _outputs(decode, stream("latents").standard_normal((_FIRST_DRAWS, latent_size)))
    signals, sides = outputs.reshape(_FIRST_DRAWS, -1), [n for n in outputs.shape[1:] if n > 1]
    if signals.shape[1] < 2:
        raise InputError("its output has one entry, and a signal needs two")
    if not np.ptp(signals, axis=0).any():
        raise InputError("its output is the same for every input")
    shape = " x ".join(map(str, sides))
    return Generator(
        signals,
        name,
        digest or hashlib.sha256(signals.tobytes()).hexdigest(),
        sources,
        image_shape=(sides[0], sides[1]) if len(sides) == 2 else None,
        notes=(f"a generator of {shape} values from {latent_size} standard Gaussian inputs",),
        decode=decode,
        latent_size=latent_size,
    )


def _outputs(decode: Callable[[Floats], Any], latents: Floats) -> Floats:
    """One finite output for each row of `latents`, in the shape that the generator gives it."""
    try:
        outputs = np.asarray(decode(latents))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # it is the user's code, or the user's model
        raise InputError(
            f"it fails on inputs of shape {latents.shape}: {type(error).__name__}: {error}"
        ) from error
    if outputs.dtype.kind not in "fiub":
        raise InputError(f"its output has the type {outputs.dtype}, and must be real numbers")
    if outputs.shape[:1] != latents.shape[:1] or not math.prod(outputs.shape):
        raise InputError(
            f"it must return one signal for each row of its input, and gives the shape "
            f"{outputs.shape} for {latents.shape}"
        )
    if bad := np.count_nonzero(~np.isfinite(outputs).reshape(len(outputs), -1).all(axis=1)):
        raise InputError(f"its output is not finite for {bad} of {len(outputs)} inputs")
    return outputs.astype(float)
