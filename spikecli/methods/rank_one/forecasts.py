"""The theory of a learned prior, or of the user's spikes, as named values."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from spikecli.core.priors.from_examples.mixture_fit import standardized, stream
from spikecli.core.priors.from_examples.prior import LearnedPrior
from spikecli.core.priors.from_examples.selection import HELD_OUT
from spikecli.core.rmt.geometry import Geometry, Wigner, Wishart
from spikecli.core.theory.forecast import Forecast, amp_denoiser, lamp_denoiser
from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.result import Values
from spikecli.files.saved_priors import SavedPrior
from spikecli.methods.base import Inputs
from spikecli.methods.preparation import Preparation
from spikecli.methods.rank_one import learning, models
from spikecli.spec.model import ModelOptions
from spikecli.spec.rank_one import AmpOptions, LampOptions, PcaOptions
from spikecli.spec.sweeps import spaced

_SIGNAL_DELTAS = [0.01, 0.1, 1.0, 2.0, 10.0]
_CURVE_DELTAS = 0.01, 100.0, 41
"""These two are for signals with ‖v‖² = p."""
_TYPICAL_ROWS = 1000
"""Enough for a mean square."""
_ENTRIES, _LEAST_SIGNALS = 1_000_000, 30
"""A forecast takes no more numbers than this, unless that leaves fewer signals."""


@dataclass(frozen=True)
class Forecasts:
    """What each method should reach on some signals, whose powers ‖v‖²/p are `powers`."""

    powers: Floats
    lamp: Forecast | None
    amp: Forecast | None

    def limits(self, options: ModelOptions, delta: float) -> Values:
        """The `theory_` values of pca, lamp or amp, under Gaussian noise of variance `delta`."""
        forecast = self.lamp if isinstance(options, LampOptions) else self.amp
        powers, overlaps = self._overlaps(forecast, options, delta)
        values: Values = {
            "theory_overlap2": float(overlaps.mean()),
            "theory_mse": float(np.mean(powers * (1 - overlaps))),
        }
        if not isinstance(options, AmpOptions):
            values["theory_mse_unit"] = float(np.mean(powers + 1 - 2 * (powers * overlaps) ** 0.5))
        return values

    def se_values(self, options: ModelOptions, delta: float) -> Values:
        """The values of `se`. The learned denoiser is the best one known, so it gives `mmse_v`."""
        powers, overlaps = self._overlaps(self.amp, options, delta)
        error = float(np.mean(powers * (1 - overlaps)))
        return {
            "rho_v": float(powers.mean()),
            "q_v": float(powers.mean() - error),
            "mmse_v": error,
            "mse_amp": error,
            "amp_overlap2": float(overlaps.mean()),
            "lamp_overlap2": float(self._overlaps(self.lamp, options, delta)[1].mean()),
            "pca_overlap2": float(self._overlaps(None, options, delta)[1].mean()),
            "note": f"A forecast for the learned prior, from {len(self.powers)} held-out signals.",
        }

    def _overlaps(
        self, forecast: Forecast | None, options: ModelOptions, delta: float
    ) -> tuple[Floats, Floats]:
        """The powers and the squared overlaps. Without `forecast`, PCA's, which are exact."""
        prior_u = models.u_of(options)
        if forecast:
            return forecast.powers, forecast.overlaps(delta, options.beta, prior_u)
        geometry: Geometry = Wishart(options.beta) if prior_u else Wigner()
        power = self.powers * (prior_u.rho if prior_u else 1)
        return self.powers, geometry.overlap(geometry.strength(power, delta))


def has_theory(options: Any) -> bool:
    """Whether `trials: 0` gives anything. On the user's spikes, a named prior has no theory."""
    if options.data:
        return False
    return not options.spikes or options.learns or isinstance(options, PcaOptions)


def check_se(options: Any, inputs: Inputs) -> None:
    learning.check(options, inputs)
    for key in ("path", "potential"):
        if getattr(options, key):
            raise InputError(f"{key} is not known for a learned prior", key)


def default_deltas(options: Any, inputs: Inputs) -> list[float] | None:
    """Noise levels in the units of the user's signals; None if there are no such signals."""
    spikes = getattr(options, "spikes", None)
    if (table := inputs[spikes] if spikes else learning.source(options, inputs)) is None:
        return None
    rho = 1.0 if options.standardize else np.nanmean(table.dense[:_TYPICAL_ROWS] ** 2)
    rho = table.prior.rho if isinstance(table, SavedPrior) else rho
    unit = models.round_to_two(rho**2 if options.model == "wigner" else rho) or 1.0
    deltas = _SIGNAL_DELTAS if hasattr(options, "trials") else spaced(*_CURVE_DELTAS, log=True)
    return [float(f"{unit * delta:.3g}") for delta in deltas]


def prepare(
    options: Any, inputs: Inputs, prior: LearnedPrior | None, preparation: Preparation
) -> Forecasts | None:
    """The forecasts that this method needs, on the spikes if there are some."""
    is_pca, spikes = isinstance(options, PcaOptions), getattr(options, "spikes", None)
    if getattr(options, "data", None) or not (prior or (spikes and is_pca)):
        return None
    signals = inputs[spikes].dense[:HELD_OUT] if spikes else _held_out(prior)
    signals = signals[: max(_ENTRIES // signals.shape[1], _LEAST_SIGNALS)]
    standardize = bool(spikes and options.standardize)
    signals = signals[~learning.is_empty(signals, standardize)]
    if not len(signals):
        return None
    signals = standardized(signals) if standardize else signals
    lamp = amp = None
    if prior and not is_pca:
        progress = partial(preparation.progress, "forecast")
        if not isinstance(options, AmpOptions):
            lamp = Forecast.of(lamp_denoiser(prior), signals, progress)
        if not isinstance(options, LampOptions):
            make = partial(Forecast.of, amp_denoiser(prior), signals, progress)
            amp = preparation.once(("forecast", options.network_key, spikes), make)
    return Forecasts(np.mean(signals**2, axis=1), lamp, amp)


def _held_out(prior: LearnedPrior | None) -> Floats:
    assert prior is not None
    if prior.held_out is not None:
        return prior.held_out
    rng = stream("mixture")
    return np.array([prior.sample(len(prior.mean), rng) for _ in range(HELD_OUT)])
