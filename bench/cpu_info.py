"""The CPU's features and peak FLOP/s."""

import functools
import os
import re
import shlex
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from processes import run_command


def read_cpuinfo_field(field: str) -> str:
    match = re.search(rf"^{field}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else ""


def has_feature(feature: str) -> bool:
    return feature in read_cpuinfo_field("flags").split()


@functools.cache
def measure_peak_gflops(threads: int, avx2_only: bool, /) -> float:
    """The sum over as many copies of peak.c as there are threads, running at once."""
    width = 64 if has_feature("avx512f") and not avx2_only else 32 if has_feature("avx") else 16
    flags = ["-O2", "-march=native", "-ffp-contract=fast", f"-DVECTOR_BYTES={width}"]
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(threads) as pool:
        program = Path(directory) / "peak"
        run_command(
            *shlex.split(os.environ.get("CC", "cc")), *flags, "-o", program, Path(__file__).parent / "peak.c"
        )
        return sum(float(result.stdout) for result in pool.map(run_command, [program] * threads))
