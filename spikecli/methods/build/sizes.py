"""The length p of the spike, on which the settings and every input file must agree."""

import math

from spikecli.core.ensembles.network import layer_sizes
from spikecli.errors import InputError
from spikecli.methods.base import Inputs
from spikecli.methods.build import models
from spikecli.spec.rank_one import EstimatorOptions

_NOT_TABLES = ("generator", "load_prior")


def given_length(options: EstimatorOptions, inputs: Inputs) -> int | None:
    """The length that the input files fix, if any does."""
    unused, claims = options.unused(), []
    for key in ("data", "spikes", "examples", "generator", "load_prior", "weights", "covariance"):
        if key not in unused and (name := getattr(options, key)):
            matrix = inputs[name[-1] if key == "weights" else name]
            rows, columns = matrix.shape
            if key != "covariance" or min(rows, columns) > 1:
                claims.append((key, matrix, rows if key == "weights" else columns))
    if not claims:
        return None
    first_key, first, p = claims[0]
    for key, matrix, length in claims[1:]:
        if length != p:
            hint, holds = "", f"is {matrix.size_text}, for a signal"
            if key in _NOT_TABLES:
                holds = "gives signals"
            if p in matrix.shape and key not in _NOT_TABLES:
                hint = f"; its transpose would fit (--layout {key}:transpose)"
            elif length in first.shape:
                hint = f"; the transpose of {first.name} would fit (--layout {first_key}:transpose)"
            raise InputError(
                f"{matrix.name} {holds} of length {length}, but "
                f"{first.name} is {first.size_text}, which needs {p}{hint}",
                key,
            )
    if "p" not in unused and "p" in options.model_fields_set and options.p != p:
        raise InputError(f"p is {options.p}, but {first.name} has signals of length {p}", "p")
    return p


def length(options: EstimatorOptions, inputs: Inputs) -> int:
    return given_length(options, inputs) or options.p


def level_sizes(options: EstimatorOptions, inputs: Inputs) -> list[int]:
    """Units at each level of a simulated network whose weights are drawn, the spike's last."""
    p = length(options, inputs)
    if "alpha" in options.unused():
        return [p]
    sizes = layer_sizes(models.prior_of(options, inputs), p)
    if min(sizes) < 1:
        widths = models.prior_of(options, inputs).widths
        least = math.ceil(widths[-1] / min(1, *widths))
        where = "the latent vector" if sizes[0] < 1 else f"hidden layer {sizes.index(0)}"
        raise InputError(f"at p = {p}, {where} rounds to no units; p must be at least {least}", "p")
    return sizes


def image_shape(options: EstimatorOptions, inputs: Inputs) -> tuple[int, int] | None:
    p = length(options, inputs)
    if options.shape:
        height, width = map(int, options.shape.split("x"))
        if height * width != p:
            raise InputError(
                f"{options.shape} has {height * width} pixels, and the signal {p}", "shape"
            )
        return height, width
    shapes = (matrix.image_shape for matrix in inputs.values())
    return next((shape for shape in shapes if shape and math.prod(shape) == p), None)
