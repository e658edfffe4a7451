"""Times our loader beside DALI's CPU pipelines, and prints one table.

Both read the same JPEGs from the page cache and decode each one every time. The two are interleaved, and each
figure is the median of its rounds. Our clock starts before any batch is prepared; DALI is warmed up first.
Our pipelines are the data layers of the ImageNet and VOC examples.
"""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

import peers
import processes
from dali_loader import BATCH, BOXES

import dbtool

BENCH_DIRECTORY = Path(__file__).resolve().parent
IMAGE_COUNT = 640
# The example that defines it, and the target speed-up.
PIPELINES = {"crop": ("imagenet/resnet18.prototxt", 1.7), "ssd": ("voc/ssd300.prototxt", 2.5)}


def capture_stdout(*command: object) -> str:
    return processes.run_command(*command).stdout


def make_stores(bench: dbtool.Bench, jpegs: list[Path], count: int = IMAGE_COUNT) -> Path:
    """Writes a store for each pipeline, and returns the directory of their images."""
    images, labels = bench.directory / "source/images", bench.directory / "source/labels"
    images.mkdir(parents=True)
    labels.mkdir()
    boxes = "".join(f"0 {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}\n" for x1, y1, x2, y2 in BOXES)
    for i in range(count):
        (images / f"{i}.jpg").symlink_to(jpegs[i % len(jpegs)].resolve())
        (labels / f"{i}.txt").write_text(boxes)
    (images.parent / "classes.txt").write_text("thing\n")
    dbtool.time_command([bench.dbtool, "import", images.parent, bench.directory / "ssd", "--format", "yolo"])
    list_file = images.parent / "list.txt"
    list_file.write_text("".join(f"images/{i}.jpg {i % 2}\n" for i in range(count)))
    dbtool.time_command([bench.dbtool, "import", list_file, bench.directory / "crop", "--format", "list"])
    return images


def write_data_layer(bench: dbtool.Bench, pipeline: str) -> Path:
    first_layer = (
        (BENCH_DIRECTORY.parent / "examples" / PIPELINES[pipeline][0]).read_text().split("\nlayer ")[1]
    )
    net = bench.directory / f"{pipeline}.prototxt"
    net.write_text(f"layer {first_layer}")
    return net


def measure_our_throughput(bench: dbtool.Bench, pipeline: str, batches: int, threads: int) -> float:
    net = write_data_layer(bench, pipeline)
    data = ["--train-data", bench.directory / pipeline, "--batch-size", BATCH, "--cache-size", 0]
    timing = ["--data-only", "--iterations", batches, "--threads", threads, "--json"]
    report = capture_stdout(bench.dbtool.with_name("train"), "time", "--model", net, *data, *timing)
    return float(json.loads(report)["images_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    dbtool.add_common_arguments(parser)
    parser.add_argument("--batches", type=int, default=50, help="in each round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    dali = [peers.install_dali_python(), BENCH_DIRECTORY / "dali_loader.py"]
    with tempfile.TemporaryDirectory(prefix="bench-", dir=args.build) as directory:
        bench = dbtool.Bench(args.build.resolve() / "bin/dbtool", Path(directory), args.rounds)
        images = make_stores(bench, dbtool.find_jpegs(bench, args.photos))
        print("| pipeline | ours, images/s | DALI, images/s | ours is |\n" + "|---" * 4 + "|")
        for pipeline, (_, target) in PIPELINES.items():
            job = pipeline, args.batches, args.threads
            measurements = [
                (measure_our_throughput(bench, *job), float(capture_stdout(*dali, images, *job)))
                for _ in range(args.rounds)
            ]
            ours, theirs = map(statistics.median, zip(*measurements, strict=True))
            comparison = f"{ours / theirs:.2f}x as fast (target: {target:g}x)"
            print(f"| {pipeline} | {ours:.0f} | {theirs:.0f} | {comparison} |", flush=True)


if __name__ == "__main__":
    main()
