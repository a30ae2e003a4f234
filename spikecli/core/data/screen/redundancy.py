"""Rows and columns that repeat others. They share their noise, which would pass for signal."""

import numpy as np

from spikecli.core.matrix.entries import Entries
from spikecli.core.types import Floats

_LEAST_DIFFERENCES = 4
"""Rows that are equal by chance have neighbours that differ in fewer places. Copies have none."""
_PARTS = 16
"""Two lines are compared by the hashes of so many parts, of which each difference changes one."""
_MOST_NEIGHBOURS = 2000


def originals(entries: Entries, of_columns: bool) -> Floats:
    """For each line, the line that stands for it: itself, unless it is a copy of an earlier one."""
    count, length = entries.shape[::-1] if of_columns else entries.shape
    if len(np.unique(entries.hashes(1, of_columns))) == count:
        return np.arange(count)
    hashes, least = entries.hashes(min(length, _PARTS), of_columns), min(length, _LEAST_DIFFERENCES)
    _, first, group, counts = np.unique(
        hashes.sum(axis=1), return_index=True, return_inverse=True, return_counts=True
    )
    # A line that differs in fewer places than there are sections agrees in a whole section.
    hashes = hashes[first]
    sections = np.array([hashes[:, start::least].sum(axis=1) for start in range(least)])
    is_alone = np.all([_is_unique(section) for section in sections], axis=0)
    is_copied = is_alone & (counts > 1)
    for tried, index in enumerate(np.flatnonzero(~is_alone & (counts > 1))):
        agrees = (sections == sections[:, [index]]).any(axis=0)
        agrees[index] = False
        near = hashes[np.flatnonzero(agrees)[:_MOST_NEIGHBOURS]]
        is_copied[index] = np.sum(near != hashes[index], axis=1).min() >= least
        if tried > _MOST_NEIGHBOURS // 10 and 2 * is_copied.sum() < tried:
            break  # a table of few levels, in which equal lines are the rule
    return np.where(is_copied[group], first[group], np.arange(count))


def _is_unique(values: Floats) -> Floats:
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts[group] == 1)
