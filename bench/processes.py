"""Runs the benchmarked programs."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterator


class CommandFailed(Exception):
    pass


def run_command(*command: object, **environment: str) -> subprocess.CompletedProcess[str]:
    argv = list(map(str, command))
    result = subprocess.run(argv, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode:
        raise CommandFailed(f"{' '.join(argv)} failed:\n{result.stderr[-2000:]}")
    return result


def run_with_peak_rss(*command: object, **environment: str) -> tuple[str, float]:
    """Returns stdout and the peak RSS in MB. A direct child would inherit this process's peak."""
    result = run_command("/usr/bin/time", "--format", "\n%M", *command, **environment)
    return result.stdout, int(result.stderr.split()[-1]) * 1024 / 1e6


@contextlib.contextmanager
def start_worker(*command: object, **environment: str) -> Iterator[Callable[[str], float]]:
    """Yields a function that requests one measurement from a program running timing.serve_requests()."""
    argv, pipe = list(map(str, command)), subprocess.PIPE
    with subprocess.Popen(argv, env=os.environ | environment, stdin=pipe, stdout=pipe, text=True) as process:

        def send_request(request: str) -> float:
            assert process.stdin and process.stdout
            print(request, file=process.stdin, flush=True)
            if not (response := process.stdout.readline()):
                raise CommandFailed(f"{' '.join(argv)} failed; its message is above")
            return float(response)

        yield send_request
