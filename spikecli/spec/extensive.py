"""Settings of `rie`."""

from spikecli.spec.schema import Count, Options, setting


class RieOptions(Options):
    """Denoise a matrix whose signal has a large rank."""

    delta: float | None = setting(None, "Noise variance of one entry.", "Model", sweep=True, ge=0)
    trials: Count = setting(1, "Instances per point; 0 gives the theory alone.", "Simulation", ge=0)
