"""Measures Shardline beside PyTorch, OpenCV, ONNX Runtime and Caffe, and prints a table for each section.

The frameworks are interleaved over several rounds, and each time is the median of its rounds. The first run
also waits for torch.compile, whose results are cached in the peers' directory.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cases
import cpu_info
from processes import CommandFailed
from sections import SECTIONS, Job, Section
from table import StreamingTable
from workload import Workload

TORCH_MODES = ["eager", "channels-last", "compile"]


def parse_custom_net(text: str) -> cases.Case:
    workload = Workload.parse(text)
    return cases.Case(workload.net.stem, workload.net, workload.input_shape[0], workload.image)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "own",
        nargs="*",
        type=parse_custom_net,
        metavar="NET.prototxt:C,H,W",
        help="nets to run instead of ours",
    )
    add("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="sections (default: all)")
    add("--nets", nargs="+", choices=cases.BY_NAME, metavar="NAME", help="keep only these nets' rows")
    add("--batch-size", type=int, help="override every net's batch size")
    add("--build", type=Path, default=cases.ROOT / "build", help="the build directory")
    add("--rounds", type=int, default=3, help="measurements of each framework (default: 3)")
    add("--seconds", type=float, default=1, help="seconds per measurement, two steps or more (default: 1)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: one for each core")
    add("--torch-modes", nargs="+", choices=TORCH_MODES, default=TORCH_MODES, help="default: all")
    add("--stock-malloc", action="store_true", help="time PyTorch without telling glibc to keep freed memory")
    options = parser.parse_args()
    if min(options.rounds, options.threads, 1 if options.batch_size is None else options.batch_size) < 1:
        parser.error("--rounds, --threads and --batch-size must be at least 1")
    if not any(select_nets(name, options) for name in options.only):
        parser.error("those sections have none of those nets")
    return options


def select_nets(section: str, options: argparse.Namespace) -> list[cases.Case]:
    nets = SECTIONS[section].nets
    if options.own:
        nets = [] if section == "untuned" else options.own
    nets = [case for case in nets if not options.nets or case.name in options.nets]
    batch = options.batch_size or (1 if section == "inference" else None)
    return [replace(case, batch=batch or case.batch) for case in nets]


def print_section(section: Section, nets: list[cases.Case], options: argparse.Namespace) -> bool:
    """Returns whether every row could be measured."""
    if section.skip_reason:
        print(f"\n## {section.title}\n\n{section.skip_reason}", flush=True)
        return True
    width = max(len(case.name) for case in nets)
    table, complete = StreamingTable(section.title, "net".ljust(width), "batch", *section.headings), True
    for case in nets:
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary)
            try:
                cells = section.measure(Job(case.create_workload(directory), case.target, directory, options))
            except CommandFailed as failure:
                print(failure, file=sys.stderr)
                cells, complete = ["failed"] * len(section.headings), False
        table.add_row(case.name, str(case.batch), *cells)
    if section.legend:
        print(f"\n{section.legend}", flush=True)
    return complete


def print_environment(options: argparse.Namespace) -> None:
    features = [feature for feature in ("avx2", "avx512f", "avx512_bf16") if cpu_info.has_feature(feature)]
    print(f"{cpu_info.read_cpuinfo_field('model name')} ({', '.join(features)}), threads: {options.threads}")
    print(f"Measured float32 peak: {cpu_info.measure_peak_gflops(options.threads, False):.0f} GFLOP/s")
    if cpu_info.has_feature("avx512f"):
        print(f"Limited to AVX2: {cpu_info.measure_peak_gflops(options.threads, True):.0f} GFLOP/s")
    malloc = "at its defaults" if options.stock_malloc else "keeping freed memory"
    print(f"PyTorch is timed with glibc's malloc {malloc}.", flush=True)


def main() -> None:
    options = parse_options()
    # These would restrict the peers' OpenBLAS to kernels for another processor.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    print_environment(options)
    selected = [(SECTIONS[name], select_nets(name, options)) for name in options.only]
    complete = [print_section(section, nets, options) for section, nets in selected if nets]
    sys.exit(0 if all(complete) else "Some rows failed; their messages are above")


if __name__ == "__main__":
    main()
