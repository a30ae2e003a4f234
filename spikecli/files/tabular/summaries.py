"""Totals and means that a spreadsheet has under or beside its data."""

import re
from collections.abc import Sequence

import numpy as np

from spikecli.core.types import Floats
from spikecli.files.contents import quoted

_SUMMARY = re.compile(
    r"((grand |row |column )?(totals?|sum)|all|mean|average|avg|median|min|max|sd|std|stdev|sem):?",
    re.IGNORECASE,
)
_ROUNDING = 0.01
"""A total is often saved with fewer digits than the numbers that it adds up."""


def count_summaries(
    values: Floats, labels: Sequence[str] | None, kind: str, notes: list[str]
) -> int:
    """How many last rows of `values` only summarise the others. They get a note.

    They are named so or not at all, and one of them is really the sum or the mean.
    """
    count = len(values)
    while labels and count > 2 and _SUMMARY.fullmatch(labels[count - 1] or "sum"):
        count -= 1
    if not labels or count == len(values):
        return 0
    totals = np.nansum(values[:count], axis=0)
    means = totals / np.maximum(1, np.count_nonzero(~np.isnan(values[:count]), axis=0))
    for label, line in zip(labels[count:], values[count:], strict=True):
        known = ~np.isnan(line)
        slack = _ROUNDING * np.abs(line[known]).max(initial=0)
        # Any row of data may lie near the mean, so that takes a name to count.
        for summary in (totals, means) if label else (totals,):
            if known.any() and np.allclose(line[known], summary[known], 0, slack):
                names = quoted(labels[count:])
                notes.append(f"left out the last {kind}(s), which sum up the others: {names}")
                return len(values) - count
    return 0
