"""Keeps the main thread free for Ctrl-C, and for showing progress, while native work goes on."""

import atexit
import contextvars
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from ferry import _native

QUIET_COMPILE_SECONDS = 2
QUIET_RUN_SECONDS = 10  # A training loop has its own display.

_T = TypeVar("_T")
_CLEAR_LINE = "\r\033[K"
_POLL_SECONDS = 0.25  # A signal that lands on another thread does not end a wait.

_abandoned: list[threading.Thread] = []


def is_interrupted() -> bool:
    """For exit handlers: whether the process is ending by Ctrl-C."""
    return isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)


@atexit.register
def _await_abandoned() -> None:
    """An ordinary exit runs LLVM's destructors, so cancelled work must have ended by then."""
    if not is_interrupted():
        for thread in _abandoned:
            thread.join()


def _wait(done: Any, progress: "_native.ProgressHandle", quiet_seconds: float) -> None:
    start, has_shown = time.monotonic(), False
    try:
        while not done.acquire(timeout=_POLL_SECONDS):
            seconds = time.monotonic() - start
            if seconds >= quiet_seconds and sys.stderr is not None and sys.stderr.isatty():
                has_shown = True
                line = f"ferry: {seconds:.0f} s: {_native.describe_progress(progress)}"
                print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)
    finally:
        if has_shown:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def watched(work: Callable[[], _T], quiet_seconds: float) -> _T:
    """Does `work` on a thread of its own.

    If a signal's handler raises, the work is cancelled and left to end by itself, so it must hold
    all that it uses.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    progress, done = _native.make_progress(), threading.Lock()
    results: list[_T] = []
    errors: list[BaseException] = []

    def serve() -> None:
        try:
            _native.attach_progress(progress)
            results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            done.release()

    done.acquire()
    context = contextvars.copy_context()
    thread = threading.Thread(target=context.run, args=(serve,), name="ferry-work", daemon=True)
    try:
        try:
            thread.start()
        except RuntimeError:  # No more threads, or the interpreter is ending.
            return work()
        _wait(done, progress, quiet_seconds)
    except BaseException:
        _native.cancel_progress(progress)
        _abandoned[:] = [it for it in (*_abandoned, thread) if it.is_alive()]
        raise
    if errors:
        raise errors.pop()
    return results.pop()
