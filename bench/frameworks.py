"""Sets up each framework for a net, and times its steps."""

import contextlib
import functools
import json
import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import peers
from processes import run_command, run_with_peak_rss, start_worker
from timing import Timer, estimate_step_count
from workload import Workload

BENCH_DIRECTORY = Path(__file__).resolve().parent
SOLVER = 'display: 100 lr_policy: "fixed" base_lr: 1e-5 momentum: 0.9 weight_decay: 5e-4'
AVX2_LIMITS = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
# By default glibc returns large tensors to the system, and PyTorch faults their pages in again at every step.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
ESTIMATED_FLOPS_PER_MS = 1e8  # Only sets the length of our first measurement.


@dataclass(frozen=True)
class Conditions:
    """Settings that all frameworks share."""

    threads: int
    seconds: float  # Per measurement.
    precision: str = "fp32"
    avx2_only: bool = False


def format_shape(sizes: tuple[int, ...]) -> str:
    return ",".join(map(str, sizes))


class Shardline:
    def __init__(
        self, bin_directory: Path, workload: Workload, directory: Path, forward_only: bool = False
    ) -> None:
        self.train, self.directory = bin_directory / "train", directory
        self.options: list[object] = ["--model", workload.net, "--batch-size", workload.input_shape[0]]
        self.dataset = None if forward_only else workload.write_dataset(directory / "dataset")
        if self.dataset:
            run_command(bin_directory / "dbtool", "import", self.dataset, directory / "store")
            self.options += ["--train-data", directory / "store"]
        else:
            self.options += ["--shape", format_shape(workload.image)]
        layers = json.loads(run_command(self.train, "summary", *self.options, "--json").stdout)["layers"]
        forward = [layer["flops"] for layer in layers if layer["flops"]]
        # Each GEMM has two gradients, but the first layer needs none for its input.
        self.flops: float = sum(forward) if forward_only else 3 * sum(forward) - sum(forward[:1])
        self.time_options = ["--phase", "TEST", "--forward-only"] if forward_only else []
        self.latest_ms: dict[Conditions, float] = {}

    def get_step_count(self, conditions: Conditions) -> int:
        estimated_ms = max(1.0, self.flops / ESTIMATED_FLOPS_PER_MS / conditions.threads)
        return estimate_step_count(conditions.seconds, self.latest_ms.get(conditions, estimated_ms))

    def get_options(self, conditions: Conditions) -> list[object]:
        device = ["--backend", "avx2" if conditions.avx2_only else "cpu"]
        return [*self.options, *device, "--threads", conditions.threads, "--precision", conditions.precision]

    def time_step(self, conditions: Conditions) -> tuple[float, float]:
        """Returns milliseconds and peak megabytes."""
        options = [*self.get_options(conditions), *self.time_options, "--json"]
        report, peak = run_with_peak_rss(
            self.train, "time", *options, "--iterations", self.get_step_count(conditions)
        )
        self.latest_ms[conditions] = float(json.loads(report)["step_ms"])
        return self.latest_ms[conditions], peak

    def create_timers(self, conditions: Conditions) -> dict[str, Timer]:
        return {"ours": lambda: self.time_step(conditions)[0]}

    def time_full_run(self, conditions: Conditions) -> tuple[float, float]:
        """Milliseconds for each iteration from start-up to the snapshot, and peak megabytes."""
        if not self.dataset:
            return math.nan, math.nan
        steps, solver = 4 * self.get_step_count(conditions), self.directory / "solver.prototxt"
        solver.write_text(f"max_iter: {steps} {SOLVER}")
        options = [*self.get_options(conditions), "--out", self.directory / "run"]
        start = time.perf_counter()
        _, peak = run_with_peak_rss(self.train, "--solver", solver, *options)
        return 1000 * (time.perf_counter() - start) / steps, peak


class Caffe:
    def __init__(self, workload: Workload, directory: Path) -> None:
        self.program = peers.install_caffe()
        self.net = workload.write_net_without_data(directory / "caffe.prototxt")
        self.latest_ms = math.inf
        self.time_step(1, 0)

    def time_step(self, threads: int, seconds: float) -> float:
        command = [
            self.program,
            "time",
            "-model",
            self.net,
            "-iterations",
            estimate_step_count(seconds, self.latest_ms),
        ]
        limits = {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "OPENBLAS", "MKL")}
        log = run_command(*command, **limits).stderr
        self.latest_ms = float(re.findall(r"Average Forward-Backward: (\S+) ms", log)[0])
        return self.latest_ms

    def create_timers(self, conditions: Conditions) -> dict[str, Timer]:
        counts = sorted({1, conditions.threads})
        return {
            f"{count} thr.": functools.partial(self.time_step, count, conditions.seconds) for count in counts
        }


class Torch:
    def __init__(self, workload: Workload, conditions: Conditions) -> None:
        self.seconds = conditions.seconds
        arguments = [
            workload.net,
            format_shape(workload.input_shape),
            conditions.threads,
            conditions.precision,
        ]
        self.command = [peers.install_torch_python(), BENCH_DIRECTORY / "torch_step.py", *arguments]
        cache = peers.PEERS_DIRECTORY / ("inductor-avx2" if conditions.avx2_only else "inductor")
        self.environment = {"TORCHINDUCTOR_CACHE_DIR": str(cache), "OMP_NUM_THREADS": str(conditions.threads)}
        if conditions.avx2_only:
            self.environment |= AVX2_LIMITS

    @contextlib.contextmanager
    def create_timers(self, modes: list[str], stock_malloc: bool) -> Iterator[dict[str, Timer]]:
        with start_worker(
            *self.command, **self.environment, **({} if stock_malloc else KEEP_FREED_MEMORY)
        ) as send_request:
            yield {mode: functools.partial(send_request, f"{mode} {self.seconds}") for mode in modes}

    def time_isolated_step(self, mode: str) -> tuple[float, float]:
        """Milliseconds and peak megabytes, in a process that runs no other mode."""
        stdout, peak = run_with_peak_rss(*self.command, f"{mode} {self.seconds}", **self.environment)
        return float(stdout), peak


@contextlib.contextmanager
def start_inference_peers(workload: Workload, conditions: Conditions) -> Iterator[list[dict[str, Timer]]]:
    """OpenCV and ONNX Runtime, each in a process of its own."""
    python, net = peers.install_inference_python(), workload.net
    run_command(python, BENCH_DIRECTORY / "torch_export.py", net, format_shape(workload.input_shape))
    command = [python, BENCH_DIRECTORY / "inference_step.py", net, conditions.threads]
    with contextlib.ExitStack() as stack:
        workers = {peer: stack.enter_context(start_worker(*command)) for peer in ("opencv", "onnxruntime")}
        yield [
            {peer: functools.partial(send_request, f"{peer} {conditions.seconds}")}
            for peer, send_request in workers.items()
        ]
