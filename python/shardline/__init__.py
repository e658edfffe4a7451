"""Image stores, a data loader, and Caffe nets and solvers: a thin layer over the C library."""

from typing import TYPE_CHECKING

from . import _library
from ._callbacks import set_logger
from ._errors import (
    CorruptError,
    DivergedError,
    Error,
    ExistsError,
    FileError,
    InvalidError,
    NotFoundError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._loader import Batch, Loader
from ._net import TEST, TRAIN, Blob, Net, set_device, set_mode_cpu, set_mode_gpu
from ._solver import Solver
from ._store import Sample, Store, open
from ._writer import Writer

# pycaffe's names. The solver file's `type` always decides.
get_solver = SGDSolver = Solver

if TYPE_CHECKING:
    __version__: str
else:

    def __getattr__(name):
        """Leaves the library unloaded until it is needed."""
        if name != "__version__":
            raise AttributeError(f"module 'shardline' has no attribute {name!r}")
        return _library.get_version()


__all__ = [
    "TEST",
    "TRAIN",
    "Batch",
    "Blob",
    "CorruptError",
    "DivergedError",
    "Error",
    "ExistsError",
    "FileError",
    "InvalidError",
    "Loader",
    "Net",
    "NotFoundError",
    "OutOfMemoryError",
    "SGDSolver",
    "Sample",
    "Solver",
    "Store",
    "UnsupportedError",
    "Writer",
    "get_solver",
    "open",
    "set_device",
    "set_logger",
    "set_mode_cpu",
    "set_mode_gpu",
]
