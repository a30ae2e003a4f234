"""AMP that assumes a wrong prior or a wrong delta: its model, its limit, and where it converges."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from spikecli.core.ensembles.model import Model
from spikecli.core.ensembles.network import without_layers
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.priors.named.separable import Separable
from spikecli.core.theory.mismatch import Mismatch, entry_law
from spikecli.errors import InputError
from spikecli.files.result import Values
from spikecli.methods.base import Inputs, Point
from spikecli.methods.rank_one import models
from spikecli.spec.rank_one import AmpOptions

_UNSTABLE = (
    "stability exceeds 1, so AMP does not converge under this assumed model, and its theory is "
    "approximate."
)
_NO_POSTERIOR = "Under this assumed model the posterior cannot be normalised, so AMP has no limit."


def assumed_prior(options: AmpOptions) -> Separable:
    """Raises InputError if the settings name none."""
    if options.believed_prior != options.assumed_prior and not _is_separable(options):
        raise InputError(
            "AMP can assume a wrong delta only with a separable prior; name one as assumed_prior",
            "assumed_delta",
        )
    changes = {
        "assumed_prior": options.believed_prior,
        "sparsity": options.assumed_sparsity or options.sparsity,
    }
    return models.separable(options.model_copy(update=changes), "assumed_prior")


def assumed_model(options: AmpOptions, model: Model) -> Model:
    network = without_layers(assumed_prior(options), model.network.size)
    return replace(model, network=network, assumed_delta=options.assumed_delta or model.delta)


def theory(options: AmpOptions, prior: LayeredPrior) -> Values:
    limit = _mismatch(options, prior).limit(informed=options.init == "informed")
    values: Values = {"theory_overlap2": limit.overlap2, "theory_mse": limit.mse}
    if options.model == "wishart":
        values["theory_overlap2_u"] = limit.overlap2_u
    if limit.stability is None:
        return values | {"stability": None, "note": _NO_POSTERIOR, "status": "diverged"}
    values |= {"stability": limit.stability, "status": limit.status}
    return values | ({"note": _UNSTABLE} if limit.is_unstable else {})


def with_stable_lines(
    points: Sequence[Point[AmpOptions]],
    values: Sequence[Values],
    axes: Mapping[str, Sequence[Any]],
    inputs: Inputs,
) -> list[Values]:
    """`values`, with `delta_stable` if assumed_delta is swept. Each takes about a second."""
    values = [{k: v for k, v in one.items() if k != "delta_stable"} for one in values]
    for point, one in zip(points, values, strict=True):
        if "assumed_delta" in axes and "stability" in one:
            model = _mismatch(point.options, models.prior_of(point.options, inputs))
            one["delta_stable"] = _least_stable_delta(replace(model, assumed_delta=model.delta))
    return values


@lru_cache(maxsize=1024)
def _least_stable_delta(model: Mismatch) -> float | None:
    return model.least_stable_delta()


def _mismatch(options: AmpOptions, prior: LayeredPrior) -> Mismatch:
    assert options.delta is not None
    return Mismatch(
        entry_law(prior),
        assumed_prior(options),
        models.u_of(options),
        options.beta,
        options.delta,
        options.assumed_delta or options.delta,
    )


def _is_separable(options: AmpOptions) -> bool:
    return not (options.learns or options.is_generative or options.prior == "covariance")
