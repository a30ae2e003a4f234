"""What an estimator knows of the spike from files: a learned prior, a covariance, or weights."""

from dataclasses import dataclass, replace
from typing import Any

from spikecli.core.ensembles.network import Network, with_weights, without_layers
from spikecli.core.linalg.operator import dense
from spikecli.core.priors.from_examples.prior import LearnedPrior
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.result import Values
from spikecli.methods.base import Inputs
from spikecli.methods.preparation import Preparation
from spikecli.methods.rank_one import forecasts, learning, models, sizes, weights
from spikecli.methods.rank_one.covariance import read_covariance
from spikecli.methods.rank_one.forecasts import Forecasts
from spikecli.spec.rank_one import EstimatorOptions


@dataclass(frozen=True)
class PriorInputs:
    """The input files, and what was made from them once for the run.

    `inputs` no longer holds the examples, the generator or unused spikes. `whole` is the prior as
    it is saved, and `learned` as the points use it. `forecasts` is the theory of a learned prior or
    of the user's spikes, and `note` a remark that goes with every point.
    """

    inputs: Inputs
    whole: LearnedPrior | None = None
    learned: LearnedPrior | None = None
    spikes: Floats | None = None
    image_shape: tuple[int, int] | None = None
    forecasts: Forecasts | None = None
    note: str | None = None

    def noted(self, options: EstimatorOptions, values: Values) -> Values:
        """A point's values, with what there is to say of the prior."""
        ours = self.note, self.learned and learning.unused_part(options, self.learned)
        notes = [str(note) for note in (*ours, values.get("note")) if note]
        return values | {"note": "\n".join(notes)} if any(ours) else values

    def prior(self, options: EstimatorOptions) -> LayeredPrior | None:
        """The prior that the settings name, with the widths of its weight files if it has some."""
        if self.learned or "prior" in options.unused():
            return None
        prior = models.prior_of(options, self.inputs)
        if tables := weights.tables_of(options, self.inputs):
            prior = replace(prior, widths=tuple(t.shape[0] / tables[0].shape[1] for t in tables))
        return prior

    def network(self, options: EstimatorOptions) -> Network | None:
        """The network that the files fix; None if it is to be drawn."""
        if self.learned:
            return Network(self.learned, len(self.learned.mean))
        if (prior := self.prior(options)) is None:
            return None
        if tables := weights.tables_of(options, self.inputs):
            return with_weights(prior, [dense(table.dense) for table in tables])
        if options.prior == "covariance" and options.covariance:
            mixture = read_covariance(self.inputs[options.covariance]).prior
            return Network(mixture, len(mixture.mean), prior) if mixture else None
        return None

    def network_for_data(self, options: EstimatorOptions, columns: int) -> Network:
        """On data nothing is drawn, so a prior that no file fixes has no layers."""
        network = self.network(options)
        return network or without_layers(models.prior_of(options, self.inputs).latent, columns)


def prepare(options: Any, inputs: Inputs, preparation: Preparation) -> PriorInputs:
    """For the options of an estimator, or of `se`, which has no data, spikes or weights."""
    data, name = getattr(options, "data", None), getattr(options, "spikes", None)
    spikes = None
    if name and not data and options.trials:
        spikes = learning.signals(inputs[name].dense, name, options.standardize, options.trials)
    learned = whole = learning.learned_prior(options, inputs, preparation)
    if whole and not (data or name):  # the spikes are then the held-out signals
        learned = whole.blinded()
    needed = data, getattr(options, "replicate", None), options.covariance
    bulky = {options.examples, options.generator, options.load_prior, name}.difference(needed)
    return PriorInputs(
        {name: table for name, table in inputs.items() if name not in bulky},
        whole,
        learned,
        spikes,
        sizes.image_shape(options, inputs) if isinstance(options, EstimatorOptions) else None,
        forecasts.prepare(options, inputs, learned, preparation),
        weights.training_note(options, inputs),
    )


def check_prior_files(options: EstimatorOptions, inputs: Inputs) -> None:
    if options.learns:
        learning.check(options, inputs)
    elif options.is_generative and options.weights:
        weights.check(options, inputs)
    elif options.data or options.spikes:
        if options.is_generative:
            learner = "amp with no --prior" if options.data else "amp --assumed-prior learned"
            raise InputError(
                "say what the signal looks like: give --examples, a --generator, a generative "
                "--prior with its --weights, or a separable --prior. With none of these, use pca, "
                f"or {learner}, which learns the prior from the matrix",
                "prior",
            )
        if options.prior == "covariance" and not PriorInputs(inputs).network(options):
            raise InputError(
                "your own signals need the covariance matrix, not its spectrum", "prior"
            )
