"""What an estimator knows of the spike from files: a learned prior, a covariance, or weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from spikecli.core.ensembles.network import Network, with_weights, without_layers
from spikecli.core.linalg.operator import dense
from spikecli.core.priors.gaussian import Mixture
from spikecli.core.priors.generative import LayeredPrior
from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.methods.base import Inputs
from spikecli.methods.rank_one import learning, models, sizes
from spikecli.methods.rank_one.covariance import read_covariance
from spikecli.spec.rank_one import EstimatorOptions


@dataclass(frozen=True)
class PriorInputs:
    """The input files, and the prior and the spikes that were made from them once for the run.

    `inputs` no longer holds the examples or unused spikes.
    """

    inputs: Inputs
    learned: Mixture | None = None
    spikes: Floats | None = None
    image_shape: tuple[int, int] | None = None

    def prior(self, options: EstimatorOptions) -> LayeredPrior | None:
        """The prior that the settings name, with the widths of its weight files if it has some."""
        if "prior" in options.unused():
            return None
        prior = models.prior_of(options, self.inputs)
        if weights := self._weights(options):
            prior = replace(prior, widths=tuple(len(one) / weights[0].shape[1] for one in weights))
        return prior

    def network(self, options: EstimatorOptions) -> Network | None:
        """The network that the files fix; None if it is to be drawn."""
        if self.learned:
            return Network(self.learned, len(self.learned.mean))
        if (prior := self.prior(options)) is None:
            return None
        if weights := self._weights(options):
            return with_weights(prior, [dense(one) for one in weights])
        if options.prior == "covariance" and options.covariance:
            mixture = read_covariance(self.inputs[options.covariance]).prior
            return Network(mixture, len(mixture.mean), prior) if mixture else None
        return None

    def network_for_data(self, options: EstimatorOptions, columns: int) -> Network:
        """On data nothing is drawn, so a prior that no file fixes has no layers."""
        network = self.network(options)
        return network or without_layers(models.prior_of(options, self.inputs).latent, columns)

    def _weights(self, options: EstimatorOptions) -> list[Floats]:
        names = None if "weights" in options.unused() else options.weights
        return [self.inputs[name].dense for name in names or ()]


def prepare(
    options: EstimatorOptions, inputs: Inputs, fit: Callable[[Floats], Mixture]
) -> PriorInputs:
    learned = spikes = None
    if options.learns:
        learned = learning.learned_prior(options, inputs, fit)
    if options.spikes and not options.data:
        spikes = learning.signals(inputs[options.spikes], options.standardize, options.trials)
    needed = options.data, options.replicate, options.covariance
    bulky = {options.examples, options.load_prior, options.spikes}.difference(needed)
    rest = {name: table for name, table in inputs.items() if name not in bulky}
    return PriorInputs(rest, learned, spikes, sizes.image_shape(options, inputs))


def check_prior_files(options: EstimatorOptions, inputs: Inputs) -> None:
    if options.save_prior and not options.save_prior.lower().endswith(".npy"):
        raise InputError("save_prior must end in .npy", "save_prior")
    if options.examples:
        learning.check_examples(inputs[options.examples])
    elif options.load_prior:
        learning.check_table(inputs[options.load_prior])
    elif options.is_generative and options.weights:
        _check_weights(options, inputs)
    elif options.data or options.spikes:
        if options.is_generative:
            learner = "amp with no --prior" if options.data else "amp --assumed-prior learned"
            raise InputError(
                "say what the signal looks like: give --examples, a generative --prior with its "
                f"--weights, or a separable --prior. With none of these, use pca, or {learner}, "
                "which learns the prior from the matrix",
                "prior",
            )
        if options.prior == "covariance" and not PriorInputs(inputs).network(options):
            raise InputError(
                "your own signals need the covariance matrix, not its spectrum", "prior"
            )


def _check_weights(options: EstimatorOptions, inputs: Inputs) -> None:
    matrices = [inputs[name] for name in options.weights or ()]
    if len(matrices) != (depth := options.prior.count("/") + 1):
        raise InputError(
            f"the prior '{options.prior}' has {depth} layer(s), for {len(matrices)} weight file(s)",
            "weights",
        )
    for below, above in pairwise(matrices):
        if above.shape[1] != len(below.dense):
            raise InputError(
                f"{above.name} is {above.size_text} and cannot follow {below.name}, which is "
                f"{below.size_text}; weights are outputs x inputs, the input layer first",
                "weights",
            )
    for matrix in matrices:
        matrix.require_complete()
        spread = np.linalg.norm(matrix.dense) / matrix.dense.size**0.5
        if abs(np.log(spread + 1e-300)) > 0.1 + 3 / matrix.dense.size**0.5:
            raise InputError(
                f"the entries of {matrix.name} have size {spread:.3g}, and the model needs 1: a "
                "layer computes φ(Wh/√k), and does the dividing itself",
                "weights",
            )
