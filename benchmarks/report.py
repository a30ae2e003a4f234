"""What the benchmarks share: Markdown tables, and the choice of parts from the command line."""

import sys

import numpy as np


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def mean(values):
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.3f}"


def run(*parts):
    """Run the parts whose names hold one of the command's words, or all if it has none."""
    for part in parts:
        if not sys.argv[1:] or any(word in part.__name__ for word in sys.argv[1:]):
            part()
