"""Solvers, as pycaffe presents them."""

import ctypes
import itertools
from collections.abc import Iterator
from typing import Literal

from ._callbacks import PROGRESS_CALLBACK, Progress, call_with_callbacks
from ._errors import InvalidError
from ._header import TO_MAX_ITER, sl_solver_settings
from ._library import Handle, get_library
from ._net import Net, resolve_device
from ._values import (
    PathLike,
    Weights,
    check_integer,
    create_struct,
    decode_string,
    encode_string,
    join_with_commas,
)


def _read_test_results(solver: ctypes.c_void_p, test_index: int) -> Iterator[tuple[str, float]]:
    name, value = ctypes.c_char_p(), ctypes.c_double()
    for result_index in itertools.count():
        if not get_library().sl_solver_test_result(solver, test_index, result_index, name, value):
            return
        yield decode_string(name.value or b""), value.value


class Solver:
    """Trains as a Caffe solver file describes. The keywords override it, as the options of `train` do."""

    def __init__(
        self,
        path: PathLike,
        *,
        weights: Weights = (),
        snapshot: PathLike | None = None,
        model: PathLike | None = None,
        test_model: PathLike | None = None,
        train_data: PathLike | None = None,
        test_data: PathLike | None = None,
        out: PathLike | None = None,
        batch_size: int | None = None,
        num_classes: int | Literal["auto"] | None = None,
        max_iter: int | None = None,
        shuffle: bool = True,
        device: str | None = None,
        precision: str | None = None,
        threads: int | None = None,
        seed: int | None = None,
    ) -> None:
        settings = create_struct(
            sl_solver_settings,
            solver=path,
            weights=join_with_commas(weights) if weights else None,
            snapshot=snapshot,
            device=resolve_device(device),
            precision=precision,
            threads=threads,
            model=model,
            test_model=test_model,
            train_data=train_data,
            test_data=test_data,
            out=out,
            batch_size=batch_size,
            classes=-1 if num_classes == "auto" else num_classes,
            max_iter=max_iter,
            seed=seed,
            no_shuffle=not shuffle,
        )
        self._handle = Handle("solver", get_library().sl_solver_close)
        solver = self._handle.pointer
        call_with_callbacks(get_library().sl_solver_create, settings, solver)
        tests = range(get_library().sl_solver_test_count(solver))
        self.net: Net = self._wrap_network(get_library().sl_solver_network(solver))
        self.test_nets: list[Net] = [
            self._wrap_network(get_library().sl_solver_test_network(solver, i)) for i in tests
        ]
        """They share the parameters of `net`."""

    def _wrap_network(self, network: int) -> Net:
        return Net.__new__(Net)._attach_network(self._handle, network)

    def _train_steps(self, steps: int, progress: Progress | None) -> None:
        with self._handle as solver:
            get_library().sl_set_progress_callback(PROGRESS_CALLBACK, None)
            call_with_callbacks(get_library().sl_solver_train, solver, steps, progress=progress)

    def step(self, steps: int = 1, *, progress: Progress | None = None) -> None:
        """Runs `steps` iterations, even past max_iter, with any scheduled tests and snapshots.

        `progress(done, total)` is called up to ten times a second. Ctrl-C, or an exception from `progress`,
        stops the work after a snapshot, and is then raised here.
        """
        if steps < 0:
            raise InvalidError(f"cannot take {steps} steps")
        self._train_steps(check_integer("steps", steps), progress)

    def solve(self, resume: PathLike | None = None, *, progress: Progress | None = None) -> None:
        """As step(), up to max_iter; then writes a snapshot and tests. `resume` is a .solverstate."""
        if resume is not None:
            self.restore(resume)
        self._train_steps(TO_MAX_ITER, progress)

    def snapshot(self) -> str:
        """Writes a .caffemodel and a .solverstate, and returns the path of the first."""
        with self._handle as solver:
            call_with_callbacks(get_library().sl_solver_save, solver)
            return decode_string(get_library().sl_solver_saved_weights(solver))

    def restore(self, path: PathLike) -> None:
        """Restores the state from a .solverstate."""
        with self._handle as solver:
            call_with_callbacks(get_library().sl_solver_restore, solver, encode_string(path))

    @property
    def iter(self) -> int:
        with self._handle as solver:
            return int(get_library().sl_solver_iteration(solver))

    @property
    def scores(self) -> list[dict[str, float]]:
        """For each test net, the results of its latest test, such as "accuracy", "loss" or "mAP"."""
        with self._handle as solver:
            return [dict(_read_test_results(solver, test_index)) for test_index in range(len(self.test_nets))]
