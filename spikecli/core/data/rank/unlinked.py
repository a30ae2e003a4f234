"""Sets of columns that were never observed together, as on two forms of a questionnaire.

One component can serve a trait of each set at no cost in fit, which links them by chance. Only
columns that were observed with both sets can tell, and only of the components that they carry.
"""

from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.low_rank import BATCH_ENTRIES
from spikecli.core.rmt.outliers import bulk_edge
from spikecli.core.types import Floats

_LEAST_EXPECTED = 8
"""Rows that two columns would share under scattered gaps. With fewer, as in ratings, sharing none
is chance."""
_MARGIN = 2
"""The columns between two sets carry a component if they show it at this many times the noise."""


class Unlinked(NamedTuple):
    """The `columns` say nothing of the `others`, nor those of them. Both are indices."""

    columns: Floats
    others: Floats


def find_unlinked(seen: Floats, loadings: Floats) -> tuple[Unlinked, ...]:
    """`loadings` are the right vectors times the singular values, in units of the noise."""
    height, counts, rank = len(seen), seen.sum(axis=0), loadings.shape[1]
    thin = np.flatnonzero(counts * (height - counts) >= _LEAST_EXPECTED * height)
    if not (rank and thin.size and 2 * counts[thin].min() <= height):
        return ()
    masks, groups = seen[:, thin].astype(np.float32), dict[tuple[int, ...], list[int]]()
    for part in np.array_split(np.arange(len(thin)), 1 + len(thin) ** 2 // BATCH_ENTRIES):
        expected = np.outer(counts[thin[part]], counts[thin]) / height
        apart = (masks[:, part].T @ masks == 0) & (expected >= _LEAST_EXPECTED)
        for index in np.flatnonzero(apart.any(axis=1)):
            groups.setdefault(tuple(thin[apart[index]]), []).append(thin[part[index]])

    def met_by(columns: Floats) -> Floats:
        return np.asarray(seen[seen[:, columns].any(axis=1)].any(axis=0))

    def is_bridged(pair: Unlinked) -> bool:
        between = loadings[met_by(pair.columns) & met_by(pair.others)]
        sizes = np.linalg.svd(between, compute_uv=False)
        return bool(np.sum(sizes > _MARGIN * bulk_edge(len(between), 1)) == rank)

    pairs = (Unlinked(np.array(columns), np.array(others)) for others, columns in groups.items())
    return tuple(pair for pair in pairs if not is_bridged(pair))
