"""Jobs of several ranks, and the weights that they end with."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest
from programs import SANITIZED, Program, Result
from test_comm import MPIRUN, needs_mpi
from training_fixtures import Project

GLOBAL_BATCH = 12
# Open MPI leaks, and pauses for a second between the signals that end a job.
LAUNCH = ("env", "ASAN_OPTIONS=detect_leaks=0", MPIRUN)
QUICK_LAUNCH = (*LAUNCH, "--mca", "odls_base_sigkill_timeout", 0)


@dataclass(frozen=True)
class Job:
    ranks: int
    mpi: bool = False

    def __str__(self) -> str:
        return f"{self.ranks}-{'processes' if self.mpi else 'threads'}"

    def get_program(self, train: Program) -> Program:
        return replace(train, launcher=(*QUICK_LAUNCH, "-n", self.ranks)) if self.mpi else train

    @property
    def options(self) -> list[object]:
        return [] if self.mpi or self.ranks == 1 else ["--ranks", self.ranks]

    def run(self, train: Program, *args: object, **popen: Any) -> Result:
        return self.get_program(train)(*args, *self.options, **popen)

    def run_solver(self, project: Project, *args: object, batch: int = GLOBAL_BATCH, **popen: Any) -> Result:
        """Trains with the current solver.prototxt, into a directory named after this job."""
        options = ["--batch-size", batch // self.ranks, "--out", self, "--json"]
        return self.run(project.train, "--solver", "solver.prototxt", *options, *args, **popen)


SINGLE_RANK = Job(1)


def parametrize_jobs(threads: list[int], processes: list[int]) -> pytest.MarkDecorator:
    """Runs a test for each job. Under the sanitizers, only for the last of each kind."""
    selection = slice(-1 if SANITIZED else 0, None)
    cases: list[Any] = [Job(ranks) for ranks in threads[selection]]
    cases += [pytest.param(Job(ranks, mpi=True), marks=needs_mpi) for ranks in processes[selection]]
    return pytest.mark.parametrize("job", cases, ids=str)


def read_varint(message: bytes, offset: int) -> tuple[int, int]:
    """Returns the value and its end offset."""
    end = next(i for i in range(offset, len(message)) if message[i] < 128) + 1
    return sum((byte & 127) << 7 * i for i, byte in enumerate(message[offset:end])), end


def find_nested_fields(message: bytes, path: tuple[int, ...]) -> Iterator[bytes]:
    """Yields the contents of the protobuf fields at this path of field numbers."""
    offset = 0
    while offset < len(message):
        tag, offset = read_varint(message, offset)
        if tag & 7 in (1, 5):
            offset += 8 if tag & 7 == 1 else 4
            continue
        size, offset = read_varint(message, offset)
        if tag & 7 == 2:
            content, offset = message[offset : offset + size], offset + size
            if tag >> 3 == path[0]:
                yield from find_nested_fields(content, path[1:]) if path[1:] else [content]


def read_weights(caffemodel: Path) -> list[float]:
    layer, blobs, data = 100, 7, 5
    packed = b"".join(find_nested_fields(caffemodel.read_bytes(), (layer, blobs, data)))
    return list(struct.unpack(f"<{len(packed) // 4}f", packed))


def compute_max_weight_difference(project: Project, first: Result, second: Result) -> float:
    """Returns the maximum absolute difference between two runs' final weights."""
    paths = {project.directory / run.json()["weights"] for run in (first, second)}
    first_weights, second_weights = map(read_weights, paths)
    return max(abs(a - b) for a, b in zip(first_weights, second_weights, strict=True))
