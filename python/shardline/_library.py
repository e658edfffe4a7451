"""Loads the C library, calls it, and owns the objects that it returns."""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._errors import EXCEPTION_BY_STATUS, Error, InvalidError
from ._header import PROTOTYPES, Status, sl_error
from ._values import decode_string


@functools.cache
def get_library() -> ctypes.CDLL:
    name = "shardline.dll" if sys.platform == "win32" else "libshardline.so"
    path = os.environ.get("SHARDLINE_LIBRARY") or str(Path(__file__).with_name(name))
    try:
        library = ctypes.CDLL(path)
        for name, (result, *arguments) in PROTOTYPES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise ImportError(
            f"cannot load {path} ({error}); install the package with pip on this machine, "
            "or set SHARDLINE_LIBRARY to the library of the same version"
        ) from None
    return library


def get_version() -> str:
    """Returns the C library's version."""
    return decode_string(get_library().sl_version())


def call_checked(function: Callable[..., int], *arguments: Any) -> bool:
    """Appends the sl_error argument, and raises an exception on failure. Returns False for SL_END."""
    error = sl_error()
    status = function(*arguments, error)
    if status > Status.END:
        raise EXCEPTION_BY_STATUS.get(status, Error)(error.message.decode(errors="replace"))
    return not status


class OwnedPointer(ctypes.c_void_p):
    """A pointer for the library to fill in, which is released with the last reference to it."""

    def __init__(self, release: Callable[[ctypes.c_void_p], None]) -> None:
        self._release = release

    def __del__(self) -> None:
        if self:
            self._release(self)


class Handle:
    """Owns a writer, loader, net or solver. `with` gives its pointer to one thread of its own process."""

    def __init__(self, kind: str, close: Callable[[ctypes.c_void_p], None]) -> None:
        self.pointer = ctypes.c_void_p()
        self._kind, self._close = kind, close
        self._lock, self._in_use = threading.RLock(), False
        self._process, self._current_process = os.getpid(), os.getpid  # Modules may be gone in __del__.

    @property
    def is_open(self) -> bool:
        return bool(self.pointer) and self._process == self._current_process()

    def __enter__(self) -> ctypes.c_void_p:
        if self._process != self._current_process():
            raise InvalidError(f"this {self._kind} belongs to the parent process; make a new one here")
        self._lock.acquire()
        try:
            if self._in_use:
                raise InvalidError(f"a callback or a signal handler cannot use the running {self._kind}")
            if not self.pointer:
                raise InvalidError(f"the {self._kind} is closed")
        except BaseException:
            self._lock.release()
            raise
        self._in_use = True
        return self.pointer

    def __exit__(self, *exception: object) -> None:
        self._in_use = False
        self._lock.release()

    def __reduce__(self) -> str:
        raise TypeError(f"a {self._kind} cannot be copied or pickled; make a new one where it is needed")

    def close(self) -> None:
        if self.is_open:
            with self as pointer:
                self.pointer = type(pointer)()
                self._close(pointer)

    __del__ = close
