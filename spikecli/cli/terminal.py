"""Messages and progress, on standard error."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spikecli.runner.observer import Observer


def say(message: str) -> None:
    print(message, file=sys.stderr)


class Terminal(Observer):
    """Prints messages, and a progress bar if a person is watching."""

    def __init__(self) -> None:
        self.files: Sequence[Path] = ()
        self._bar: Any = None

    def say(self, message: str) -> None:
        say(message)

    @contextmanager
    def counting(self, label: str, total: int) -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            "left",
            progress.TimeRemainingColumn(),
            "{task.fields[step]}",
            console=Console(stderr=True),
            transient=True,
            speed_estimate_period=3600,
        ) as bar:
            bar.add_task(label, total=total, step="")
            self._bar = bar
            try:
                yield
            finally:
                self._bar = None

    def advance(self, points: int) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], advance=points, step="")

    def step(self, step: int) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], step=f"step {step}")

    def wrote(self, paths: Sequence[Path]) -> None:
        self.files = paths
