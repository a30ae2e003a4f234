"""The file of a learned prior: named arrays, and a version.

An .npz file is an archive of the arrays, and an .npy file is one record with a field for each, so
`numpy.load(file)[name]` reads either. The first format, which had no version, is one table.
"""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from spikecli.core.priors.from_examples.correction import Correction
from spikecli.core.priors.from_examples.prior import LearnedPrior
from spikecli.core.priors.gaussian import LowRankGaussian, Mixture
from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.atomic import file_digest
from spikecli.files.read import explaining_failures, from_array, locate, naming, read_matrix
from spikecli.files.readers import npy
from spikecli.files.readers.source import Source
from spikecli.files.table import Table

SUFFIXES = (".npz", ".npy")
VERSION = 2
_VERSION_KEY = "spikecli_prior_version"
_NOT_OURS = "is not a prior that --save-prior wrote"
_RECORD_BYTES = 2**31 - 1
"""NumPy's limit on one record."""
Arrays = Mapping[str, Floats]


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedPrior(Table):
    """A prior that was read, with its held-out signals, or else its mean, as the table's rows."""

    prior: LearnedPrior


def write_prior(
    path: Path, suffix: str, prior: LearnedPrior, shape: tuple[int, int] | None
) -> None:
    """`shape` is that of a signal, if it is an image."""
    arrays = _to_arrays(prior) | ({"image_shape": np.array(shape)} if shape else {})
    with path.open("wb") as stream:
        if suffix == ".npz":
            np.savez(stream, allow_pickle=False, **arrays)
            return
        if sum(array.nbytes for array in arrays.values()) > _RECORD_BYTES:
            raise InputError("this prior is too large for an .npy file; use .npz", "save_prior")
        record = np.zeros((), [(name, one.dtype, one.shape) for name, one in arrays.items()])
        for name, array in arrays.items():
            record[name] = array
        # Given a real file, NumPy writes in C and loses the cause of an error.
        np.save(SimpleNamespace(write=stream.write), record)


def read_prior(reference: str) -> SavedPrior:
    path, wanted = locate(reference)
    with naming(reference), explaining_failures():
        arrays = _read_arrays(Source(path)) if path.is_file() and wanted is None else {}
    if _VERSION_KEY not in arrays:
        return _from_table(read_matrix(reference, "load_prior"))
    return _from_arrays(arrays, reference, file_digest(path), (path,))


def prior_from_object(value: Any, name: str) -> SavedPrior:
    """Take what `numpy.load` returned for a saved prior."""
    arrays = _named(value)
    if _VERSION_KEY not in arrays:
        return _from_table(from_array(value, name, "load_prior"))
    flat = np.concatenate([np.ravel(array) for array in arrays.values()])
    return _from_arrays(arrays, name, from_array(flat, name).digest, ())


def _named(value: Any) -> Arrays:
    names = value if isinstance(value, Mapping) else getattr(value, "dtype", np.dtype(float)).names
    return {name: np.array(value[name]) for name in names or ()}


def _read_arrays(source: Source) -> Arrays:
    """The named arrays of one of our files, and none of any other file."""
    with source.open() as stream:
        if source.head.startswith(b"PK"):
            with zipfile.ZipFile(stream) as archive:
                names = archive.namelist() if f"{_VERSION_KEY}.npy" in archive.namelist() else []
                return {name.removesuffix(".npy"): npy.load(archive.open(name)) for name in names}
        if source.head.startswith(np.lib.format.MAGIC_PREFIX) and npy.header(stream)[1].names:
            stream.seek(0)
            return _named(npy.load(stream))
    return {}


def _to_arrays(prior: LearnedPrior) -> dict[str, Floats]:
    arrays = {_VERSION_KEY: np.array(VERSION)} | _mixture_arrays(prior.mixture, "")
    if prior.held_out is not None:
        arrays["held_out"] = prior.held_out
    if prior.blind:
        arrays |= _mixture_arrays(prior.blind, "blind_")
    if network := prior.correction:
        parts = {"mean": network.mean, "eigenvalues": network.eigenvalues, "reader": network.reader}
        parts |= {"neighbours": network.neighbours, "trust": network.trust}
        parts |= {f"layer_{depth}": layer for depth, layer in enumerate(network.layers)}
        arrays |= {f"network_{name}": array for name, array in parts.items()}
    return arrays


def _mixture_arrays(mixture: Mixture, prefix: str) -> dict[str, Floats]:
    parts = mixture.components
    arrays = {
        "weights": mixture.weights,
        "means": np.array([one.mean for one in parts]),
        "floors": np.array([one.floor for one in parts]),
        "ranks": np.array([len(one.axes) for one in parts]),
        "axes": np.concatenate([one.axes for one in parts]),
        "variances": np.concatenate([one.variances for one in parts]),
    }
    return {prefix + name: array for name, array in arrays.items()}


def _from_arrays(arrays: Arrays, name: str, digest: str, sources: tuple[Path, ...]) -> SavedPrior:
    try:
        if (version := int(arrays[_VERSION_KEY])) > VERSION:
            raise InputError(f"{name} is a prior of format {version}, from a later spikecli")
        prior = _prior_of(arrays)
        shape = arrays.get("image_shape")
        image_shape = None if shape is None else (int(shape[0]), int(shape[1]))
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{name} is damaged: it lacks the array {error}") from error
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"{name} is damaged: {error}") from error
    rows = prior.mean[None] if prior.held_out is None else prior.held_out
    return SavedPrior(rows, name, digest, sources, image_shape=image_shape, prior=prior)


def _prior_of(arrays: Arrays) -> LearnedPrior:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("it has numbers that are not finite")
    blind, network = _mixture(arrays, "blind_") if "blind_weights" in arrays else None, None
    if any(name.startswith("network_") for name in arrays):
        if not np.isin(arrays["network_neighbours"], np.arange(arrays["means"].shape[1])).all():
            raise ValueError("its network names entries that a signal does not have")
        depth = sum(name.startswith("network_layer_") for name in arrays)
        network = Correction(
            arrays["network_mean"],
            arrays["network_eigenvalues"],
            arrays["network_reader"],
            arrays["network_neighbours"],
            tuple(arrays[f"network_layer_{index}"] for index in range(depth)),
            arrays["network_trust"],
        )
    prior = LearnedPrior(_mixture(arrays, ""), network, arrays.get("held_out"), blind)
    # Arrays that do not fit together fail here, and not in the middle of a run.
    trial = prior.mean[None] if prior.held_out is None else prior.held_out[[0]]
    if trial.shape != (1, len(prior.mean)) or (blind and blind.mean.shape != prior.mean.shape):
        raise ValueError("its signals differ in length")
    prior.estimates(trial, 1 / prior.rho)
    return prior


def _mixture(arrays: Arrays, prefix: str) -> Mixture:
    weights, means, floors, ranks, axes, variances = (
        arrays[prefix + name]
        for name in ("weights", "means", "floors", "ranks", "axes", "variances")
    )
    cuts = np.cumsum(ranks)[:-1]
    parts = zip(means, np.split(axes, cuts), np.split(variances, cuts), floors, strict=True)
    mixture = Mixture(weights, tuple(LowRankGaussian(*part) for part in parts))
    if not (ranks.sum() == len(axes) == len(variances) and _is_sound(mixture)):
        raise ValueError("its arrays do not describe a mixture of Gaussians")
    return mixture


def _is_sound(mixture: Mixture) -> bool:
    return bool(
        np.isclose(mixture.weights.sum(), 1)
        and mixture.weights.min() > 0
        and all(
            (one.variances >= one.floor).all()
            and one.floor >= 0
            and np.allclose(np.vecdot(one.axes, one.axes), 1)
            for one in mixture.components
        )
        and mixture.rho > 0
    )


def _from_table(table: Table) -> SavedPrior:
    """The first format. A component is a row of its weight, its floor and its mean, and then for
    each of its axes a row of zero, the variance and the unit vector."""
    values, weights = table.dense, table.dense[:, 0]
    if values.shape[1] > 2 and weights[0] > 0:
        components = (
            LowRankGaussian(t[0, 2:].copy(), t[1:, 2:].copy(), t[1:, 1].copy(), t[0, 1])
            for t in np.split(values, np.flatnonzero(weights)[1:])
        )
        if _is_sound(mixture := Mixture(weights[weights != 0], tuple(components))):
            prior = LearnedPrior(mixture)
            return SavedPrior(
                prior.mean[None], table.name, table.digest, table.sources, prior=prior
            )
    raise InputError(f"{table.name} {_NOT_OURS}")
