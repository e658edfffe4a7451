"""Runs the programs of a GPU check with timeouts, and logs their output."""

import contextlib
import importlib.util
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO


class Failed(Exception):
    result = "FAILED"


class TimedOut(Failed):
    result = "TIMED OUT"


class Partial(Failed):
    result = "partial"


class Skipped(Failed):
    result = "skipped"


def get_cuda_home() -> Path:
    return Path(os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda")


def build_library_path(bundled: Path | None) -> str:
    """PyTorch's copies of NVIDIA's libraries come first, so that both frameworks use the same ones."""
    packages = importlib.util.find_spec("nvidia")
    roots = (packages.submodule_search_locations if packages else None) or []
    from_packages = [directory for root in roots for directory in sorted(Path(root).glob("*/lib"))]
    directories = [bundled, *from_packages, os.environ.get("LD_LIBRARY_PATH"), get_cuda_home() / "lib64"]
    return os.pathsep.join(str(directory) for directory in directories if directory)


def kill_process_group(process: "subprocess.Popen[Any]") -> None:
    """Kills a session leader and its process group."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    # A process blocked in the driver cannot be killed, and must not delay the table.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(2)


def get_last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()


@dataclass
class Session:
    build: Path
    directory: Path  # For temporary files.
    gpu: int | None  # None in a dry run on the CPU.
    log: TextIO
    environment: dict[str, str]
    deadline: float
    stage_deadline: float = field(init=False, default=0)

    @contextlib.contextmanager
    def limit_stage(self, timeout: float) -> Iterator[None]:
        now = time.monotonic()
        if self.deadline - now < min(timeout, 10):
            raise Skipped("out of time")
        self.stage_deadline = min(now + timeout, self.deadline)
        yield

    def get_remaining_seconds(self) -> float:
        return max(0, self.stage_deadline - time.monotonic())

    def get_device_options(self, precision: str, *extra_options: str) -> list[object]:
        """The options of `train` that choose the device."""
        return [] if self.gpu is None else ["--gpu", self.gpu, "--precision", precision, *extra_options]

    def run_command(self, *command: object, **environment: str) -> tuple[int | None, str, str]:
        """Returns the exit status (None after a timeout), stdout and stderr."""
        argv = list(map(str, command))
        stdout_path, stderr_path = self.directory / "stdout", self.directory / "stderr"
        with stdout_path.open("w") as stdout_file, stderr_path.open("w") as stderr_file:
            process = subprocess.Popen(
                argv,
                env=self.environment | environment,
                stdout=stdout_file,
                stderr=stderr_file,
                start_new_session=True,
            )
        try:
            status = process.wait(self.get_remaining_seconds())
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.returncode is None:
                kill_process_group(process)
        stdout, stderr = stdout_path.read_text(errors="replace"), stderr_path.read_text(errors="replace")
        print(f"$ {shlex.join(argv)}\n{stdout}{stderr}exit status: {status}\n", file=self.log, flush=True)
        return status, stdout, stderr

    def run_program(self, program: str, *arguments: object) -> tuple[str, str]:
        """Returns the stdout and stderr of one of our programs, which must succeed."""
        status, stdout, stderr = self.run_command(self.build / "bin" / program, *arguments)
        if status is None:
            raise TimedOut(f"{program} was stopped")
        if status:
            raise Failed(f"{program} died of signal {-status}" if status < 0 else get_last_line(stderr))
        return stdout, stderr
