"""Runs fuzzers in parallel, and prints a line for each. Usage: campaign.py PROGRAM SECONDS [NAME...]

Beside the program, NAME/ keeps the corpus, the log and any input that failed. The next run tries those first.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MEMORY_DIRECTORY = Path("/dev/shm")
# A hang is reported as a timeout, and a huge allocation for a small input as out-of-memory.
LIMITS = ["-timeout=30", "-malloc_limit_mb=256", "-rss_limit_mb=1024"]
ASAN_OPTIONS = "detect_leaks=1:quarantine_size_mb=32"
# A net may legitimately need large blobs, so in its fuzzer large allocations return NULL.
LOW_MEMORY_OPTIONS = ":allocator_may_return_null=1:max_allocation_size_mb=64"
ROW_FORMAT = "{:<10} {:>7} {:>11} {:>6} {:>7}  {}"


def find_last_number(pattern: str, log: str) -> int:
    return int([0, *re.findall(pattern, log)][-1])


def run_fuzzer(program: Path, name: str, max_size: str, seconds: int) -> tuple[bool, str]:
    """Returns whether the fuzzer passed, and its table row."""
    fuzzer_directory = program.parent / name
    corpus, failures, log_path = (
        fuzzer_directory / "corpus",
        fuzzer_directory / "failures",
        fuzzer_directory / "log",
    )
    for directory in corpus, failures:
        directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=MEMORY_DIRECTORY if MEMORY_DIRECTORY.is_dir() else None) as scratch:
        options = [f"-max_total_time={seconds}", f"-max_len={max_size}", f"-dict={scratch}/dictionary"]
        options += [
            f"-artifact_prefix={failures}/",
            "-print_final_stats=1",
            "-len_control=100",
            "-entropic_scale_per_exec_time=1",
        ]
        settings = {
            "SHARDLINE_FUZZER": name,
            "SHARDLINE_FUZZ_DIRECTORY": scratch,
            "ASAN_OPTIONS": ASAN_OPTIONS + (LOW_MEMORY_OPTIONS if name == "net" else ""),
            "UBSAN_OPTIONS": "print_stacktrace=1",
        }
        start_time = time.monotonic()
        with log_path.open("w") as out:
            result = subprocess.run(
                [str(program), *LIMITS, *options, str(corpus), str(failures), f"{scratch}/seeds"],
                env=os.environ | settings,
                stdout=out,
                stderr=subprocess.STDOUT,
            )
        elapsed = time.monotonic() - start_time
    log = log_path.read_text(errors="replace")
    passed = result.returncode == 0 and elapsed >= seconds
    statistics = [
        find_last_number(label + r" *(\d+)", log) for label in ("executed_units:", " cov:", " corp:")
    ]
    return passed, ROW_FORMAT.format(
        name, round(elapsed), *statistics, "clean" if passed else f"FAILED: see {log_path}"
    )


def main(program: Path, seconds: int, names: list[str]) -> int:
    listing = subprocess.run([str(program)], check=True, capture_output=True, text=True).stdout
    max_sizes = dict(line.split() for line in listing.splitlines())
    names = names or list(max_sizes)
    if seconds < 1 or set(names) - set(max_sizes):
        print(f"FUZZ_SECONDS must be positive, and FUZZERS among: {' '.join(max_sizes)}", file=sys.stderr)
        return 2
    print(ROW_FORMAT.format("fuzzer", "seconds", "executions", "edges", "corpus", "result"), flush=True)
    with ThreadPoolExecutor(len(names)) as pool:
        outcomes = list(pool.map(lambda name: run_fuzzer(program, name, max_sizes[name], seconds), names))
    print("\n".join(line for _, line in outcomes))
    return 0 if all(passed for passed, _ in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
