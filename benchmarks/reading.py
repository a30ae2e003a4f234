"""Measure the reading of large CSV files beside `pandas.read_csv`, and print a Markdown table.

    python benchmarks/reading.py

Each file has about 90 MB. A time is the least CPU time of three fresh processes, imports apart.
Memory is how far the reading raises a process's peak.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

RUNS = 3
READERS = {
    "spikecli": "from spikecli import read",
    "pandas": "from pandas import read_csv as read",
}
MEASURE = """
import resource, sys, time
{reader}
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
before, start = peak(), time.process_time()
read(sys.argv[1])
print(time.process_time() - start, peak() - before)
"""
# A child starts with its parent's peak, so a small process stands between.
LAUNCH = "import subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], check=True)"


def cases():
    """The name of each file, its table, and how it is written."""
    rng = np.random.default_rng(0)

    def frame(values):
        return pd.DataFrame(values).add_prefix("c").add_prefix("r", axis=0)

    plain, short = {"index": False}, {"float_format": "%.6f"}
    yield "Six decimals", frame(rng.standard_normal((9500, 1000))), plain | short
    yield "Full precision, row labels", frame(rng.standard_normal((4600, 1000))), {}
    yield "Six decimals, narrow", frame(rng.standard_normal((950_000, 10))), plain | short
    yield "Counts, row labels", frame(rng.poisson(300, (22_500, 1000))), {}
    values = rng.standard_normal((10_000, 1000))
    yield "5% gaps", frame(values).mask(rng.random(values.shape) < 0.05), plain | short


def measure(reader, path):
    """Seconds and bytes."""
    line = [sys.executable, "-c", LAUNCH, "-c", MEASURE.format(reader=reader), path]
    seconds, size = subprocess.run(line, capture_output=True, check=True).stdout.split()
    return float(seconds), int(size) * (1 if sys.platform == "darwin" else 1024)


def main():
    print("| CSV file | Matrix | `spikecli.read` | `pandas.read_csv` | Time | Memory |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, table, options in cases():
            table.to_csv(path, **options)
            runs = [[measure(reader, path) for reader in READERS.values()] for _ in range(RUNS)]
            (seconds, size), (baseline, baseline_size) = np.min(runs, axis=0)
            matrix = 8 * table.size
            cells = (
                f"{name}, {path.stat().st_size / 1e6:.0f} MB",
                "{} x {}, {:.0f} MB".format(*table.shape, matrix / 1e6),
                f"{seconds:.2f} s, {size / 1e6:.0f} MB",
                f"{baseline:.2f} s, {baseline_size / 1e6:.0f} MB",
                f"{seconds / baseline:.1f} times pandas",
                f"{size / matrix:.1f} times the matrix",
            )
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
