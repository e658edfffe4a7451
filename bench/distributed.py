"""Times two single-thread ranks beside one and beside PyTorch's DDP, then trains with each slow-link mode.

The frameworks are interleaved, and each time is the median of its rounds. All traffic stays on this machine.
"""

import argparse
import contextlib
import functools
import json
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median
from typing import Any

import cases
import peers
from compare import TORCH_MODES
from frameworks import BENCH_DIRECTORY, KEEP_FREED_MEMORY, Conditions, Shardline, Torch, format_shape
from processes import CommandFailed, run_command, start_worker
from sections import format_ms, format_speedup, format_target_status
from table import StreamingTable
from timing import Timer, measure_interleaved
from workload import Workload

RANKS = 2
MPIRUN = [cases.ROOT / "tools/mpirun-local", "-n", RANKS]
SCALING_TARGET, DDP_TARGET, MAX_ACCURACY_DROP = 1.8, 2, 0.5
OUR_STEPS, TORCH_STEPS = 40, 10  # Per measurement.
FASHION_MNIST, FASHION_BATCH = Path("/usr/share/datasets/fashion-mnist"), 64
MODES: dict[str, list[object]] = {
    "exact": [],
    "bf16 exchange": ["--exchange", "bf16"],
    "local SGD, 8 steps": ["--local-steps", 8],
}


def run_for_json(*command: object) -> Any:
    return json.loads(run_command(*command, "--threads", 1, "--json").stdout)


@contextlib.contextmanager
def create_ddp_timers(workload: Workload, directory: Path) -> Iterator[dict[str, Timer]]:
    command = [
        peers.install_torch_python(),
        BENCH_DIRECTORY / "torch_ddp.py",
        workload.net,
        format_shape(workload.input_shape),
    ]
    environment = Torch(workload, Conditions(1, 0)).environment | KEEP_FREED_MEMORY
    with ThreadPoolExecutor(RANKS) as pool, contextlib.ExitStack() as stack:
        ranks = [
            stack.enter_context(
                start_worker(
                    *command, directory / "rendezvous", rank, RANKS, GLOO_SOCKET_IFNAME="lo", **environment
                )
            )
            for rank in range(RANKS)
        ]

        def time_mode(mode: str) -> float:
            return float(max(pool.map(lambda send_request: send_request(f"{mode} {TORCH_STEPS}"), ranks)))

        yield {mode: functools.partial(time_mode, mode) for mode in TORCH_MODES}


def create_our_timers(shardline: Shardline) -> dict[str, Timer]:
    command = [shardline.train, "time", *shardline.options, "--iterations", OUR_STEPS]

    def time_step(*argv: object) -> float:
        return float(run_for_json(*argv)["step_ms"])

    def time_independent_runs() -> float:
        with ThreadPoolExecutor(RANKS) as pool:
            return max(pool.map(lambda _: time_step(*command), range(RANKS)))

    return {
        "one rank": lambda: time_step(*command),
        "two runs that exchange nothing": time_independent_runs,
        "two ranks, MPI": lambda: time_step(*MPIRUN, *command),
        "two ranks, threads": lambda: time_step(*command, "--ranks", RANKS),
    }


def compare_speed(options: argparse.Namespace, directory: Path) -> None:
    workload = cases.BY_NAME["cifar10_full"].create_workload(directory)
    ours = create_our_timers(Shardline(options.build.resolve() / "bin", workload, directory))
    with create_ddp_timers(workload, directory) as torch:
        *results, (mode, ddp) = measure_interleaved(
            options.rounds, *({name: ours[name]} for name in ours), torch
        )
    (_, single_rank), *pairs = results
    serial_times = [RANKS * ms for ms in single_rank]
    headings = ["step, ms", "images/s", "against one rank ", "target     ", "against DDP      ", "target   "]
    table = StreamingTable(f"cifar10_full, {workload.batch} images for each rank", " " * 36, *headings)
    table.add_row(
        "one rank",
        format_ms(median(single_rank)),
        f"{1000 * workload.batch / median(single_rank):.0f}",
        *["-"] * 4,
    )
    for name, times in [*pairs, (f"PyTorch DDP, Gloo ({mode})", ddp)]:
        cells = [format_ms(median(times)), f"{1000 * RANKS * workload.batch / median(times):.0f}"]
        for other, target in (serial_times, SCALING_TARGET), (ddp, DDP_TARGET):
            target_status = (
                format_target_status(median(other) / median(times), target)
                if name.startswith("two ranks")
                else "-"
            )
            cells += ["-" if times is ddp else format_speedup(times, other), target_status]
        table.add_row(name, *cells)


def compare_accuracy(options: argparse.Namespace, directory: Path) -> None:
    bin_directory = options.build.resolve() / "bin"
    run_command(bin_directory / "dbtool", "import", options.fashion_mnist, directory / "fashion")
    command = [
        *MPIRUN,
        bin_directory / "train",
        "--solver",
        cases.ROOT / "examples/fashion-mnist/solver.prototxt",
    ]
    command += ["--train-data", directory / "fashion/train", "--test-data", directory / "fashion/test"]
    command += ["--batch-size", FASHION_BATCH // RANKS, "--out", directory / "run"]
    headings = [
        "accuracy, %",
        "by seed".ljust(7 * options.seeds),
        "against exact",
        "target    ",
        "MB sent by a rank",
    ]
    table = StreamingTable(f"Fashion-MNIST on {RANKS} ranks", "mode".ljust(18), *headings)
    means: list[float] = []
    for name, mode in MODES.items():
        reports = [run_for_json(*command, *mode, "--seed", seed + 1) for seed in range(options.seeds)]
        percentages = [100 * report["tests"][0]["accuracy"] for report in reports]
        means.append(mean(percentages))
        gap = means[-1] - means[0]
        target_status = [
            f"{gap:+.2f}",
            f"{MAX_ACCURACY_DROP} {'met' if gap >= -MAX_ACCURACY_DROP else 'MISSED'}",
        ]
        accuracies = f"{means[-1]:.2f}", ", ".join(f"{percentage:.2f}" for percentage in percentages)
        table.add_row(
            name, *accuracies, *(target_status if mode else "--"), f"{reports[0]['bytes_sent'] / 1e6:.0f}"
        )


def main() -> None:
    benchmarks = {"speed": compare_speed, "accuracy": compare_accuracy}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=benchmarks, default=list(benchmarks), help="tables (default: both)")
    add("--build", type=Path, default=cases.ROOT / "build", help="the build directory")
    add("--rounds", type=int, default=7, help="measurements of each framework (default: 7)")
    add("--seeds", type=int, default=2, help="training runs in each mode (default: 2)")
    add("--fashion-mnist", type=Path, default=FASHION_MNIST, help="the directory of its four files")
    options = parser.parse_args()
    if min(options.rounds, options.seeds) < 1:
        parser.error("--rounds and --seeds must be at least 1")
    for name in options.only:
        with tempfile.TemporaryDirectory() as directory:
            try:
                benchmarks[name](options, Path(directory))
            except CommandFailed as failure:
                sys.exit(str(failure))


if __name__ == "__main__":
    main()
