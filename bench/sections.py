"""The benchmark's tables: which nets each has, and how one row is measured."""

import argparse
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import cases
import cpu_info
import peers
from frameworks import Caffe, Conditions, Shardline, Torch, start_inference_peers
from processes import run_with_peak_rss
from timing import measure_interleaved, select_near_best
from workload import Workload

AVX2_TARGET, BF16_TARGET, THREADS_TARGET, MEMORY_TARGET = 1.5, 1.3, 1.8, 2


@dataclass(frozen=True)
class Job:
    """The inputs for measuring one row."""

    workload: Workload
    target: float
    directory: Path
    options: argparse.Namespace

    @property
    def conditions(self) -> Conditions:
        return Conditions(self.options.threads, self.options.seconds)

    def create_shardline(self, forward_only: bool = False) -> Shardline:
        return Shardline(self.options.build.resolve() / "bin", self.workload, self.directory, forward_only)


@dataclass(frozen=True)
class Section:
    title: str
    nets: list[cases.Case]
    headings: list[str]
    measure: Callable[[Job], list[str]]
    legend: str
    skip_reason: str = ""  # Why it cannot run on this processor.


def format_ms(ms: float) -> str:
    return f"{ms:.2f}" if ms < 100 else f"{ms:.0f}"


def format_target_status(ratio: float, target: float) -> str:
    return f"{target:g}x {'met' if ratio >= target else 'MISSED'}"


def format_speedup(ours: list[float], theirs: list[float]) -> str:
    """The ratio of the medians, and its range over single rounds."""
    rounds = [their_ms / our_ms for our_ms, their_ms in zip(ours, theirs, strict=True)]
    return f"{median(theirs) / median(ours):.2f}x ({min(rounds):.2f}-{max(rounds):.2f})"


def compare_with_torch(job: Job, conditions: Conditions, target: float) -> list[str]:
    shardline, options = job.create_shardline(), job.options
    with Torch(job.workload, conditions).create_timers(options.torch_modes, options.stock_malloc) as torch:
        (_, ours), (mode, theirs) = measure_interleaved(
            options.rounds, shardline.create_timers(conditions), torch
        )
    floor_ms = shardline.flops / 1e6 / cpu_info.measure_peak_gflops(conditions.threads, conditions.avx2_only)
    return [
        format_ms(median(ours)),
        f"{format_ms(median(theirs))} ({mode})",
        format_speedup(ours, theirs),
        format_target_status(median(theirs) / median(ours), target),
        f"{shardline.flops / 1e9:.1f}",
        f"{floor_ms / median(ours):.0%} / {floor_ms / median(theirs):.0%}",
    ]


def measure_training(job: Job) -> list[str]:
    return compare_with_torch(job, job.conditions, job.target)


def measure_avx2(job: Job) -> list[str]:
    return compare_with_torch(job, replace(job.conditions, avx2_only=True), AVX2_TARGET)


def get_avx2_skip_reason() -> str:
    if cpu_info.has_feature("avx512f"):
        return ""
    if cpu_info.has_feature("avx2"):
        return (
            f"This processor lacks AVX-512, so the training table is this one. The target is {AVX2_TARGET}x."
        )
    return "Not measurable here: this processor lacks AVX2."


def measure_bf16(job: Job) -> list[str]:
    return compare_with_torch(job, replace(job.conditions, precision="bf16"), BF16_TARGET)


def measure_caffe(job: Job) -> list[str]:
    shardline, conditions, peaks = job.create_shardline(), job.conditions, []

    def time_full_run() -> float:
        ms, peak = shardline.time_full_run(conditions)
        peaks.append(peak)
        return ms

    mode_groups = [
        shardline.create_timers(conditions),
        {"run": time_full_run},
        Caffe(job.workload, job.directory).create_timers(conditions),
    ]
    (_, ours), (_, runs), (threads, theirs) = measure_interleaved(job.options.rounds, *mode_groups)
    full_run_cells = (
        [f"{median(ours) / median(runs):.0%}", f"{max(peaks):.0f}"] if shardline.dataset else ["-", "-"]
    )
    return [
        format_ms(median(ours)),
        f"{format_ms(median(theirs))} ({threads})",
        format_speedup(ours, theirs),
        *full_run_cells,
    ]


@functools.cache
def measure_torch_import_megabytes() -> float:
    return run_with_peak_rss(peers.install_torch_python(), "-c", "import torch")[1]


def measure_memory(job: Job) -> list[str]:
    _, ours = job.create_shardline().time_step(job.conditions)
    torch = Torch(job.workload, job.conditions)
    runs = {mode: torch.time_isolated_step(mode) for mode in job.options.torch_modes}
    fast = select_near_best({mode: ms for mode, (ms, _) in runs.items()})
    theirs, mode = min(((runs[mode][1], mode) for mode in fast), default=(float("nan"), "failed"))
    return [
        f"{ours:.0f}",
        f"{theirs:.0f} ({mode})",
        f"{theirs / ours:.2f}x",
        format_target_status(theirs / ours, MEMORY_TARGET),
        f"{measure_torch_import_megabytes():.0f}",
        ", ".join(f"{mode} {peak:.0f} in {format_ms(ms)} ms" for mode, (ms, peak) in runs.items()),
    ]


def measure_thread_scaling(job: Job) -> list[str]:
    shardline = job.create_shardline()
    mode_groups = [shardline.create_timers(replace(job.conditions, threads=count)) for count in (1, 2)]
    (_, one_thread), (_, two_threads) = measure_interleaved(job.options.rounds, *mode_groups)
    ratio = median(one_thread) / median(two_threads)
    return [
        format_ms(median(one_thread)),
        format_ms(median(two_threads)),
        format_speedup(two_threads, one_thread),
        format_target_status(ratio, THREADS_TARGET),
    ]


def measure_inference(job: Job) -> list[str]:
    net = job.workload.write_deploy_net(job.directory / "deploy.prototxt")
    job = replace(job, workload=Workload(net, job.workload.input_shape[1:], job.workload.input_shape[0]))
    shardline = job.create_shardline(forward_only=True)
    with start_inference_peers(job.workload, job.conditions) as mode_groups:
        (_, ours), *peer_results = measure_interleaved(
            job.options.rounds, shardline.create_timers(job.conditions), *mode_groups
        )
    cells = [
        cell
        for _, theirs in peer_results
        for cell in (format_ms(median(theirs)), format_speedup(ours, theirs))
    ]
    is_fastest = all(median(theirs) > median(ours) for _, theirs in peer_results)
    return [format_ms(median(ours)), *cells, "ahead: met" if is_fastest else "ahead: MISSED"]


RATIO, TARGET = "speed-up (range) ", "target       "
TORCH_HEADINGS = ["ours ms", "PyTorch ms (mode)    ", RATIO, TARGET, "GFLOP", "ceiling: ours / PyTorch"]
TRAINING_LEGEND = """\
A step is forward, backward and update. PyTorch is in its best mode, with its input in memory; we read ours
from a store on the three small nets. "Ceiling" is the FLOPs of direct convolution over the time and the
float32 peak, so Winograd or bf16 can pass 100%."""

SECTIONS = {
    "training": Section(
        "A float32 training step",
        cases.MAIN + cases.CLASSIC,
        TORCH_HEADINGS,
        measure_training,
        TRAINING_LEGEND,
    ),
    "untuned": Section(
        "The same, on nets that no kernel was tuned on", cases.UNTUNED, TORCH_HEADINGS, measure_training, ""
    ),
    "avx2": Section(
        "Both frameworks limited to AVX2",
        cases.MAIN,
        TORCH_HEADINGS,
        measure_avx2,
        "",
        get_avx2_skip_reason(),
    ),
    "bf16": Section(
        "bf16, beside PyTorch's autocast",
        cases.MAIN,
        TORCH_HEADINGS,
        measure_bf16,
        "",
        ""
        if cpu_info.has_feature("avx512_bf16")
        else "Not measurable here: this processor lacks avx512_bf16.",
    ),
    "inference": Section(
        "A forward pass",
        [cases.MOBILENET_SSD, cases.RESNET18],
        ["ours ms", "OpenCV ms", RATIO, "ONNX Runtime ms", RATIO, TARGET],
        measure_inference,
        "Every framework stops at the raw scores and box offsets, and BatchNorm uses stored statistics.",
    ),
    "memory": Section(
        "Peak resident memory in training",
        [cases.RESNET18, cases.SSD300],
        ["ours MB", "PyTorch MB (mode)   ", "ratio ", TARGET, "bare import MB", "each mode's MB"],
        measure_memory,
        "Each figure is from a process of its own, libraries included, with glibc's default malloc.\n"
        "PyTorch is in its lowest-memory mode that takes at most a quarter longer than its fastest.",
    ),
    "threads": Section(
        "Two threads against one",
        cases.MAIN,
        ["one, ms", "two, ms", RATIO, TARGET],
        measure_thread_scaling,
        "",
    ),
    "caffe": Section(
        "Beside Caffe, and whole runs",
        cases.SMALL,
        ["ours ms", "Caffe ms       ", RATIO + "   ", "run/step", "peak MB"],
        measure_caffe,
        'Caffe is at its better thread count, without input or update. "Run/step" is the rate of a whole\n'
        "`train` run, from start-up to the snapshot, over the rate of steps alone. The peak is that run's.",
    ),
}
