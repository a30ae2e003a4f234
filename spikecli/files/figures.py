"""The mark by which spikecli knows the figures that it drew."""

from pathlib import Path

MARK = "spikecli figure"


def is_our_figure(path: Path) -> bool:
    return MARK.encode() in path.read_bytes()
