"""Running batches on a Dask cluster, and noticing when it can no longer finish them."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from spikecli.errors import InputError, RunError
from spikecli.files.result import Values
from spikecli.runner.batches import Batch, Supplies
from spikecli.runner.executors import Finished, drain

_CONNECT_SECONDS = 10
_PING_EVERY_SECONDS = 2
_SILENCE_SECONDS = 30
"""A scheduler whose machine dies closes no connection. This much silence is taken for its death."""
_CLOSE_SECONDS = 3
_BATCHES_IN_FLIGHT = 2000


def run_on_dask(
    batches: Sequence[Batch], supplies: Supplies, address: str, say: Callable[[str], None]
) -> Finished:
    """The work travels as bytes, which Dask can pass on and receive without spikecli installed."""
    with _connected(address) as client:
        import cloudpickle

        task, packed = _make_task(supplies.fingerprint), cloudpickle.dumps(supplies)
        # A task, not scattered data: it needs no worker yet, and outlives those that die.
        shipped = client.submit(lambda: packed, pure=False)
        check = _Watch(client, shipped, address, say).check
        executor = client.get_executor(pure=False)

        def submit(batch: Batch) -> Future[list[Values]]:
            try:
                future: Future[list[Values]] = executor.submit(
                    task, cloudpickle.dumps(batch), shipped
                )
            except Exception:
                check()
                raise
            return future

        try:
            yield from drain(batches, submit, _BATCHES_IN_FLIGHT, check)
        except ImportError as error:
            raise RunError(str(error)) from error


def _make_task(fingerprint: str) -> Callable[[bytes, bytes], list[Values]]:
    """A nested function is sent as code, so a worker that lacks spikecli can still report that."""

    def task(batch: bytes, supplies: bytes) -> Any:
        import pickle

        from distributed import get_worker

        try:
            from spikecli import version
            from spikecli.runner.batches import run_batch

            if version.fingerprint() != fingerprint:
                raise ImportError("it has a different version")
            return run_batch(pickle.loads(batch), pickle.loads(supplies), 1)
        except ImportError as error:
            raise ImportError(
                f"the Dask worker at {get_worker().address} cannot import this spikecli: {error}"
            ) from None

    return task


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs spikecli's 'dask' extra", "scheduler") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}", "scheduler") from error
    # Dask logs a traceback for each call that a lost connection breaks. We give the reason once.
    loggers = map(logging.getLogger, ("distributed", "distributed.client"))
    levels = {logger: logger.level for logger in loggers}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            yield client
    finally:
        with suppress(OSError):
            client.close(timeout=_CLOSE_SECONDS)
        for logger, level in levels.items():
            logger.setLevel(level)


class _Watch:
    """Asks the scheduler from time to time whether it is there, and has workers."""

    def __init__(self, client: Any, shipped: Any, address: str, say: Callable[[str], None]) -> None:
        self._client, self._shipped, self._address, self._say = client, shipped, address, say
        self._next_ping, self._had_workers = 0.0, True

    def check(self) -> None:
        lost = f"the Dask scheduler at {self._address}"
        client, scheduler = self._client, self._client.scheduler
        # A client may reconnect, but its tasks have been cancelled by then.
        if client.status != "running" or scheduler is None or self._shipped.cancelled():
            raise RunError(f"{lost} closed its connection")
        if time.monotonic() < self._next_ping:
            return
        try:
            has_workers = bool(client.sync(scheduler.ncores, callback_timeout=_SILENCE_SECONDS))
        except (OSError, RuntimeError) as error:
            raise RunError(f"{lost} no longer answers") from error
        if self._had_workers and not has_workers:
            self._say(f"Waiting for a worker to join {self._address}")
        self._next_ping, self._had_workers = time.monotonic() + _PING_EVERY_SECONDS, has_workers
