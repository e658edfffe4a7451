"""An exception for each failing status. Where Python has one with that meaning, it is a base class too."""

from ._header import Status


class Error(Exception):
    """Any failure in Shardline."""


class InvalidError(Error, ValueError):
    """An argument or a file that is malformed, inconsistent or past a limit."""


class CorruptError(Error):
    """Stored data that is corrupt or truncated."""


class UnsupportedError(Error, NotImplementedError):
    """Valid input that needs a feature that Shardline or this machine lacks."""


class FileError(Error, OSError):
    """Reading or writing failed."""


class NotFoundError(FileError, FileNotFoundError):
    """A path does not exist."""


class ExistsError(FileError, FileExistsError):
    """A path already exists."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has too little memory."""


class DivergedError(Error, FloatingPointError):
    """Training reached a value that is not finite."""


EXCEPTION_BY_STATUS: dict[int, type[Error]] = {
    Status.USAGE: InvalidError,
    Status.INVALID: InvalidError,
    Status.CORRUPT: CorruptError,
    Status.UNSUPPORTED: UnsupportedError,
    Status.NOT_FOUND: NotFoundError,
    Status.EXISTS: ExistsError,
    Status.IO: FileError,
    Status.NO_MEMORY: OutOfMemoryError,
    Status.DIVERGED: DivergedError,
}
