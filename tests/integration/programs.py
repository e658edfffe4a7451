"""Runs dbtool and train as a user does.

SHARDLINE_BUILD names the build directory, SHARDLINE_RUNNER a command prefix (such as wine), and
SHARDLINE_SUFFIX the executable suffix (such as .exe). With a runner, SHARDLINE_NATIVE_BUILD may
name a build for this system.
"""

import json
import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("SHARDLINE_BUILD", "build")
RUNNER = shlex.split(os.environ.get("SHARDLINE_RUNNER", ""))
NATIVE_BUILD = os.environ.get("SHARDLINE_NATIVE_BUILD")
SUFFIX = os.environ.get("SHARDLINE_SUFFIX", "")
SANITIZED = bool(os.environ.get("SANITIZE"))  # make exports its command line

TIMEOUT_SECONDS = 300
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")


@dataclass(frozen=True)
class Result:
    status: int
    output: bytes
    stderr: str

    @property
    def stdout(self) -> str:
        return self.output.decode()

    def json(self) -> Any:
        return json.loads(self.output)


def wait_for_exit(process: "subprocess.Popen[bytes]", status: int | None = 0) -> Result:
    """Waits for a program. A hang, a signal, a sanitizer's report or another status fails the test."""
    with process:
        try:
            output, log = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
    result = Result(process.returncode, output or b"", (log or b"").decode(errors="replace"))
    failure_message = f"{process.args!r} ended with status {result.status}:\n{result.stderr}"
    assert not SANITIZER_REPORT.search(result.stderr), failure_message
    assert result.status in ((0, 1, 2) if status is None else (status,)), failure_message
    return result


@dataclass(frozen=True)
class Program:
    name: str
    directory: Path
    native: bool = False
    launcher: tuple[object, ...] = ()  # A command that starts it, such as mpirun.

    def start(self, *args: object, **popen: Any) -> "subprocess.Popen[bytes]":
        """For a test that acts while the program runs; pass the process to wait_for_exit() afterwards."""
        program = [*RUNNER, BUILD / "bin" / (self.name + SUFFIX)]
        if self.native and NATIVE_BUILD:
            program = [ROOT / NATIVE_BUILD / "bin" / self.name]
        command = list(map(str, [*self.launcher, *program, *args]))
        settings: dict[str, Any] = {
            "cwd": self.directory,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "bufsize": 0,
        }
        return subprocess.Popen(command, **(settings | popen))

    def __call__(self, *args: object, status: int | None = 0, **popen: Any) -> Result:
        """Runs to completion. A status of None accepts any normal exit; other keywords go to Popen."""
        return wait_for_exit(self.start(*args, **popen), status)

    def expect_error(self, *args: object, status: int = 1, **popen: Any) -> str:
        """Runs a command that must fail, and returns its error message."""
        _, marker, message = self(*args, status=status, **popen).stderr.rpartition(f"{self.name}: error: ")
        assert marker, message
        return message
