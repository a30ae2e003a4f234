"""Running batches in this process, on local processes, or on Dask."""

import logging
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from spikecli.errors import InputError
from spikecli.files.result import Values
from spikecli.runner.batches import Batch, Supplies, failures, run_batch

Finished = Generator[list[Values], None, None]
Submit = Callable[[Batch], Future[list[Values]]]
_POOL_PAYS_SECONDS = 4.0
_WORKER_BYTES = 150e6
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_worker_supplies: list[Supplies] = []


def cores() -> int:
    from loky import cpu_count

    return int(cpu_count())


def count_workers(batches: Sequence[Batch], peak: float, memory: float, asked: int | None) -> int:
    """As many as asked for or as pay off, and no more than fit when each point takes `peak`."""
    if asked is None:
        asked = cores() if sum(batch.seconds for batch in batches) > _POOL_PAYS_SECONDS else 1
    return max(min(asked, len(batches), int(memory // (peak + _WORKER_BYTES))), 1)


def run_here(
    batches: Sequence[Batch], supplies: Supplies, on_step: Callable[[int], None]
) -> Finished:
    for batch in batches:
        yield run_batch(batch, supplies, cores() if batch.threaded else 1, on_step)


def run_on_pool(batches: Sequence[Batch], supplies: Supplies, workers: int) -> Finished:
    from loky import get_reusable_executor

    threads = max(cores() // workers, 1)
    pool = None
    token = [supplies]  # compared by identity first, which spares loky comparing arrays

    def submit(batch: Batch) -> Future[list[Values]]:
        nonlocal pool
        pool = get_reusable_executor(  # replaces the pool if a worker has died
            workers,
            timeout=None,
            initializer=_start_worker,
            initargs=(os.getpid(), token),
            env=dict.fromkeys(_THREAD_VARIABLES, str(threads)),
        )
        future: Future[list[Values]] = pool.submit(_run_in_worker, batch, threads)
        return future

    try:
        yield from _drain(batches, submit, window=2 * workers)
    finally:
        if pool is not None:
            pool.shutdown(kill_workers=True)


def run_on_dask(batches: Sequence[Batch], supplies: Supplies, address: str) -> Finished:
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs spikecli's 'dask' extra", "scheduler") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}", "scheduler") from error
    logging.getLogger("distributed").setLevel(logging.ERROR)
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        # A task, not scattered data: it needs no worker yet, and outlives those that die.
        shipped = client.submit(lambda: supplies, pure=False)
        executor = client.get_executor(pure=False)
        # The closure hides the batch from Dask, which would search it for keys.
        yield from _drain(
            batches,
            lambda batch: executor.submit(lambda given: run_batch(batch, given, 1), shipped),
            window=2000,
        )


def _drain(batches: Sequence[Batch], submit: Submit, window: int) -> Finished:
    """Keep `window` batches in flight. One whose worker died is tried again, alone, at the end."""
    waiting, lost = deque(batches), []
    running: dict[Future[list[Values]], Batch] = {}
    while waiting or running:
        while waiting and len(running) < window:
            batch = waiting.popleft()
            running[submit(batch)] = batch
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            batch = running.pop(future)
            try:
                yield future.result()
            except InputError:
                raise
            except Exception:
                lost += [batch._replace(groups=[group]) for group in batch.groups]
    for batch in lost:
        try:
            yield submit(batch).result()
        except InputError:
            raise
        except Exception as error:
            yield failures(batch.points, f"its worker was lost twice ({type(error).__name__})")


def _start_worker(parent: int, supplies: list[Supplies]) -> None:
    _worker_supplies[:] = supplies
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _run_in_worker(batch: Batch, threads: int) -> list[Values]:
    return run_batch(batch, _worker_supplies[0], threads)
