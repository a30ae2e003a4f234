"""The `spikecli` process: signals, last messages and exit statuses.

It imports almost nothing before `main` runs, so that a Ctrl-C during start-up is handled too.
"""

import _thread
import gc
import io
import os
import signal
import sys
from types import FrameType

_INTERRUPTED = 130
_RETRY_SECONDS = 0.05
_received: list[int] = []


def main() -> None:
    try:
        _handle_signals()
        gc.set_threshold(200_000)  # imports and large grids make many objects, and few cycles
        if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks ± must not end the run
            sys.stdout.reconfigure(errors="backslashreplace")
        _run_command()
    except BaseException as error:
        # A library that is interrupted while it loads may raise another error instead.
        if not (_received or isinstance(error, KeyboardInterrupt)):
            raise
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print(
            "Interrupted. The same command resumes from the points that are done.", file=sys.stderr
        )
        sys.exit(_INTERRUPTED)
    finally:  # Python's own shutdown would print a traceback
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _run_command() -> None:
    from spikecli.cli.commands import app
    from spikecli.errors import InputError, RunError

    try:
        try:
            app(prog_name="spikecli")
        finally:
            _flush_output()
    except (InputError, RunError, OSError, MemoryError) as error:
        if _received:
            raise
        message = str(error)
        if isinstance(error, MemoryError):
            message = f"out of memory ({error})" if message else "out of memory"
        if not isinstance(error, InputError):
            message += ". Once that is mended, the same command resumes."
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _flush_output() -> None:
    """Flush standard output now, so that Python's own attempt at exit cannot fail."""
    try:
        print(end="", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # `| head` has all that it wants
            raise


def _handle_signals() -> None:
    def interrupt(number: int, frame: FrameType | None) -> None:
        _received.append(number)
        raise KeyboardInterrupt

    def unraisable(report: "sys.UnraisableHookArgs") -> None:
        """An interrupt that lands in a finalizer would be printed and lost, so it is sent again."""
        if isinstance(report.exc_value, KeyboardInterrupt):
            import threading

            threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, [signal.SIGTERM]).start()
        elif not _received:
            sys.__unraisablehook__(report)

    sys.unraisablehook = unraisable
    signal.signal(signal.SIGTERM, interrupt)  # a queue's stop is a Ctrl-C
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is for a job in the background
        signal.signal(signal.SIGINT, interrupt)
