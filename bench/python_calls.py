"""Times single calls of the Python package, tiny and large, beside the command that does the same work."""

import functools
import json
import logging
import random
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import shardline
from loader import BENCH_DIRECTORY, capture_stdout
from table import StreamingTable
from timing import Timer, measure_median_ms

import dbtool

SECONDS = 0.5
TINY_RECORDS, SIDE = 20000, 28
BATCH_SIZES = 1, 640  # The example's is 64.
NET = BENCH_DIRECTORY.parent / "examples/fashion-mnist/net.prototxt"
Row = tuple[str, Timer, str, Timer]


def run_train_time(bench: dbtool.Bench, field: str, model: Path, store: Path, *options: object) -> float:
    train = bench.dbtool.with_name("train")
    report = capture_stdout(train, "time", "--model", model, "--train-data", store, "--json", *options)
    return float(json.loads(report)[field])


def create_read_row(bench: dbtool.Bench, name: str, path: Path) -> Row:
    store, model = shardline.open(path), bench.directory / "plain.prototxt"
    crop = "" if name == "28x28" else "transform_param { resize_param { height: 375 width: 500 } }"

    def time_command() -> float:
        model.write_text(f'layer {{ name: "d" type: "Data" top: "d" top: "l" {crop} }}')
        options = ["--data-only", "--threads", 1, "--cache-size", 0, "--batch-size", 8, "--iterations", 50]
        return 1000 / run_train_time(bench, "images_per_second", model, path, *options)

    time_python = functools.partial(measure_median_ms, lambda: store[random.randrange(len(store))], SECONDS)
    return f"store[i], {name}", time_python, "train time --data-only, one thread", time_command


def create_write_row(bench: dbtool.Bench, name: str, images: Sequence[Any], source: Path) -> Row:
    def time_python() -> float:
        bench.run_clean(["true"])  # Removes the previous output, as for the command.
        start_time = time.perf_counter()
        with shardline.Writer(bench.out) as writer:
            for image in images:
                writer.add(image, 1)
        return 1000 * (time.perf_counter() - start_time) / len(images)

    def time_command() -> float:
        return 1000 * bench.run_clean([bench.dbtool, "import", source, bench.out]).wall / len(images)

    return f"writer.add, {name}", time_python, "dbtool import", time_command


def create_training_rows(bench: dbtool.Bench, store: Path, batch_size: int) -> list[Row]:
    settings = bench.directory / "solver.prototxt"
    settings.write_text(f'net: "{NET}" base_lr: 1e-6 lr_policy: "fixed" momentum: 0.9 max_iter: 1')
    net = shardline.Net(NET, shardline.TRAIN, data=store, batch_size=batch_size)
    solver = shardline.Solver(
        settings, train_data=store, batch_size=batch_size, out=bench.directory, device="cpu"
    )
    options = ["--batch-size", batch_size, "--iterations", max(5, 500 // batch_size)]
    calls: list[tuple[str, Callable[[], object], str]] = [
        ("net.forward", net.forward, "forward_ms"),
        ("solver.step", solver.step, "step_ms"),
    ]
    return [
        (
            f"{name}, batch of {batch_size}",
            functools.partial(measure_median_ms, call, SECONDS),
            f"train time's {field}",
            functools.partial(run_train_time, bench, field, NET, store, *options),
        )
        for name, call, field in calls
    ]


def time_calls(bench: dbtool.Bench, jpeg_directory: Path) -> None:
    shardline.set_logger(logging.getLogger("shardline"))
    idx, tiny = dbtool.write_idx(bench.directory / "idx", TINY_RECORDS, SIDE), bench.directory / "tiny"
    dbtool.time_command([bench.dbtool, "import", idx, tiny])
    rows = [
        create_read_row(bench, "28x28", tiny),
        create_read_row(bench, "JPEG image", bench.directory / "crop"),
        create_write_row(bench, "28x28", [sample.image for sample in shardline.open(tiny)], idx),
        create_write_row(
            bench,
            "JPEG image",
            [path.read_bytes() for path in jpeg_directory.iterdir()],
            jpeg_directory.parent / "list.txt",
        ),
        *(row for batch_size in BATCH_SIZES for row in create_training_rows(bench, tiny, batch_size)),
    ]
    table = StreamingTable("Single calls", "call".ljust(26), "Python, µs", "command, µs", "command".ljust(34))
    for name, python, command_name, command in rows:
        measurements = [(python(), command()) for _ in range(bench.rounds)]
        ours, theirs = (1000 * statistics.median(side) for side in zip(*measurements, strict=True))
        table.add_row(name, f"{ours:.1f}", f"{theirs:.1f}", command_name)
