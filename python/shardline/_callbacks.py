"""The log, progress and Ctrl-C. Exceptions cannot unwind through C, so callbacks defer theirs."""

import atexit
import logging
import signal
import threading
from collections.abc import Callable
from typing import Any

from ._errors import Error
from ._header import sl_log_sink, sl_progress_callback
from ._library import call_checked, get_library

Progress = Callable[[int, int], object]

# Signals whose handlers commonly raise.
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)]


class _CallState(threading.local):
    exceptions: list[BaseException] | None = None
    progress: Progress | None = None


_call_state = _CallState()
_logger: logging.Logger | None = None


def _run_callback(function: Callable[..., object], *arguments: object) -> None:
    try:
        function(*arguments)
    except BaseException as error:
        if _call_state.exceptions is None:
            raise
        _call_state.exceptions.append(error)


def _forward_log_line(context: object, line: bytes) -> None:
    if logger := _logger:
        _run_callback(logger.info, "%s", line.decode(errors="replace"))


def _report_progress(context: object, task: bytes, done: int, total: int) -> bool:
    if _call_state.progress and not _call_state.exceptions:
        _run_callback(_call_state.progress, done, total)
    return bool(_call_state.exceptions)


_LOG_SINK, PROGRESS_CALLBACK = sl_log_sink(_forward_log_line), sl_progress_callback(_report_progress)


def set_logger(logger: logging.Logger | None) -> None:
    """Sends each line of the library's log to `logger`, at level INFO. None sends it to stderr again."""
    global _logger
    _logger = logger
    get_library().sl_set_log_sink(_LOG_SINK if logger else sl_log_sink(), None)


@atexit.register
def _stop_logging() -> None:
    if _logger:
        set_logger(None)


def call_with_callbacks(
    function: Callable[..., int], *arguments: Any, progress: Progress | None = None
) -> None:
    """As call_checked(). Also wraps signal handlers: Python runs them on callback entry, before `try`."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    handlers: dict[int, Any] = {
        n: installed for n in _SIGNALS if in_main_thread and callable(installed := signal.getsignal(n))
    }
    outer_state = _call_state.exceptions, _call_state.progress
    exceptions: list[BaseException] = []
    _call_state.exceptions, _call_state.progress = exceptions, progress
    try:
        for signal_number in handlers:
            signal.signal(
                signal_number,
                lambda signal_number, frame: _run_callback(handlers[signal_number], signal_number, frame),
            )
        call_checked(function, *arguments)
    except Error:
        if not exceptions:
            raise
    finally:
        _call_state.exceptions, _call_state.progress = outer_state
        for signal_number, handler in handlers.items():
            signal.signal(signal_number, handler)
    if exceptions:
        del exceptions[1:]
        raise exceptions.pop()
