"""`pca`, `lamp` and `amp` on the user's matrix."""

from spikecli.core.data.estimate.fit import Fit, for_covariance_matrix
from spikecli.core.data.estimate.guided import Guided
from spikecli.core.data.whitened import Whitened
from spikecli.files.result import Values
from spikecli.files.table import Table
from spikecli.methods.data import channels, report, verdict
from spikecli.spec.rank_one import EstimatorOptions


def values(
    options: EstimatorOptions, table: Table, whitened: Whitened, fit: Fit, opening: list[str]
) -> Values:
    """Everything that is stored of a fit. The verdict starts with the sentences of `opening`."""
    sentences = [
        *opening,
        channels.noise_sentence(options, whitened),
        *verdict.codes(table),
        *verdict.findings(fit.findings, table),
    ]
    return (
        report.component_values(options, table, fit)
        | report.factor_values(for_covariance_matrix(fit) if options.samples else fit, options.rank)
        | report.noise_values(options, whitened)
        | {"note": "\n".join(sentences)}
    )


def guided_values(
    options: EstimatorOptions, table: Table, whitened: Whitened, guided: Guided
) -> Values:
    return values(options, table, whitened, guided.fit, verdict.spikes(guided.fit)) | {
        "spikes_without_prior": whitened.count.found,
        "iterations": guided.iterations,
        "status": guided.status,
    }
