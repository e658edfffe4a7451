"""Times dbtool beside Caffe's convert_imageset, a plain copy and xxhsum, and prints one table.

The two commands of a row are interleaved, with their inputs in the page cache, and each figure is the median
of its rounds. Caffe's times include its start-up, and so do ours.
"""

import argparse
import os
import random
import resource
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import peers

Command = Sequence[object]
IMAGE_WIDTH, IMAGE_HEIGHT, DISTINCT_IMAGES = 500, 375, 20


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.3f} ({self.cpu:.3f})"


def time_command(command: Command, max_open_files: int | None = None) -> Cost:
    def set_file_limit() -> None:
        if max_open_files:
            resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))

    before, start_time = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    argv = list(map(str, command))
    result = subprocess.run(
        argv, capture_output=True, preexec_fn=set_file_limit if max_open_files else None, check=False
    )
    wall, after = time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode:
        sys.exit(f"{' '.join(argv)} failed:\n{result.stderr.decode(errors='replace')}")
    return Cost(wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


@dataclass(frozen=True)
class Bench:
    dbtool: Path
    directory: Path
    rounds: int

    @property
    def out(self) -> Path:
        return self.directory / "out"

    def run_clean(self, command: Command) -> Cost:
        """Removes the previous output and flushes pending writes first."""
        if self.out.is_dir():
            shutil.rmtree(self.out)
        self.out.unlink(missing_ok=True)
        os.sync()
        return time_command(command)

    def compare_commands(
        self, job: str, our_command: Command, peer: str, peer_command: Command, target: float, rounds: int = 1
    ) -> None:
        """`target` is the minimum speed-up."""
        measurements = [
            (self.run_clean([self.dbtool, *our_command]), self.run_clean(peer_command))
            for _ in range(self.rounds * rounds)
        ]
        our_cost, peer_cost = (
            Cost(statistics.median(cost.wall for cost in side), statistics.median(cost.cpu for cost in side))
            for side in zip(*measurements, strict=True)
        )
        if target > 1:
            comparison = f"{peer_cost.wall / our_cost.wall:.2f}x as fast (target: {target:g}x)"
        else:
            comparison = f"{our_cost.wall / peer_cost.wall:.2f}x as long (target: {1 / target:g}x)"
        print(f"| {job} | {our_cost} | {peer} | {peer_cost} | {comparison} |", flush=True)


def generate_jpegs(bench: Bench) -> list[Path]:
    """Upscaled noise, at a resolution that gives JPEGs of about 85 KB."""
    rng, width, height = random.Random(0), 68, 51
    directory = bench.directory / "noise"
    for i in range(DISTINCT_IMAGES):
        (directory / str(i % 2)).mkdir(parents=True, exist_ok=True)
        header = f"P6 {width} {height} 255\n".encode()
        (directory / f"{i % 2}/{i}.ppm").write_bytes(header + rng.randbytes(3 * width * height))
    size = f"{IMAGE_WIDTH}x{IMAGE_HEIGHT}"
    store = bench.directory / "synthetic"
    time_command([bench.dbtool, "import", directory, store, "--resize", size, "--encode", "jpg"])
    images = [bench.directory / f"{i}.jpg" for i in range(DISTINCT_IMAGES)]
    for i, image in enumerate(images):
        time_command([bench.dbtool, "get", store, i, image])
    return images


def find_jpegs(bench: Bench, directory: Path | None) -> list[Path]:
    images = sorted(directory.rglob("*.[jJ][pP]*[gG]")) if directory else generate_jpegs(bench)
    if not images:
        sys.exit(f"{directory} holds no JPEGs")
    return images


def compare_jpeg_import(bench: Bench, images: list[Path], count: int) -> None:
    root, list_file = bench.directory / "photos", bench.directory / "photos.txt"
    root.mkdir()
    for i in range(count):
        shutil.copyfile(images[i % len(images)], root / f"{i}.jpg")
    list_file.write_text("".join(f"{i}.jpg {i % 10}\n" for i in range(count)))
    kilobytes = statistics.mean(image.stat().st_size for image in images[:count]) / 1000
    tool = peers.install_caffe().with_name("convert_imageset")
    for job, flags in [
        ("stored as JPEG", ["--encoded"]),  # With --encode_type, Caffe 1.0 would encode each file again.
        ("resized to 256", ["--resize_width=256", "--resize_height=256"]),
    ]:
        argv = [*flags, f"{root}/", list_file, bench.out]
        bench.compare_commands(
            f"{count} images of {kilobytes:.0f} KB, {job}", [tool.name, *argv], tool.name, [tool, *argv], 4
        )


def write_idx(directory: Path, count: int, side: int) -> Path:
    directory.mkdir()
    rng = random.Random(0)
    with (directory / "train-images-idx3-ubyte").open("wb") as images:
        images.write(struct.pack(">4I", 0x803, count, side, side))
        for _ in range(count // 1000):
            images.write(rng.randbytes(1000 * side * side))
    (directory / "train-labels-idx1-ubyte").write_bytes(
        struct.pack(">2I", 0x801, count) + bytes(range(10)) * (count // 10)
    )
    return directory


def write_cifar(directory: Path) -> Path:
    directory.mkdir()
    rng = random.Random(0)
    for batch in range(1, 6):
        records = (bytes([i % 10]) + rng.randbytes(3072) for i in range(10_000))
        (directory / f"data_batch_{batch}.bin").write_bytes(b"".join(records))
    return directory


def compare_with_copying(bench: Bench) -> None:
    copy = 'cp -r --reflink=never "$1" "$2" && sync "$2"/*'
    for job, source in [
        ("60,000 MNIST images", write_idx(bench.directory / "mnist", 60_000, 28)),
        ("50,000 CIFAR images", write_cifar(bench.directory / "cifar")),
    ]:
        theirs = ["sh", "-c", copy, "sh", source, bench.out]
        bench.compare_commands(job, ["import", source, bench.out], "cp and sync", theirs, 1 / 1.5, rounds=2)
    store = bench.directory / "store"
    time_command([bench.dbtool, "import", bench.directory / "cifar", store])
    files = [path for path in store.rglob("*") if path.is_file()]
    bench.compare_commands(
        "verify CIFAR", ["verify", store], "xxhsum -H3", ["xxhsum", "-H3", *files], 1 / 1.5, rounds=3
    )


def measure_scaling(bench: Bench) -> None:
    records = 10_000_000
    source = write_idx(bench.directory / "many", records, 4)
    print("\n| 10 million records | shards | import s | import MB | info s | get s | verify s |", flush=True)
    print("|---" * 7 + "|")
    for name, size in [("default shards", "2GB"), ("256 descriptors", "240KB")]:
        store, report = bench.directory / size, bench.directory / "peak"
        # A child inherits its parent's peak RSS, so a small parent must measure it.
        time_prefix = ["time", "--format=%M", f"--output={report}"]
        seconds = time_command(
            [*time_prefix, bench.dbtool, "import", source, store, "--shard-size", size], 256
        ).wall
        commands: list[Command] = [
            ["info", store],
            ["get", store, records - 1, bench.directory / "last.png"],
            ["verify", store],
        ]
        times = " | ".join(f"{time_command([bench.dbtool, *command], 256).wall:.3f}" for command in commands)
        shards = len(list(store.glob("*.idx")))
        print(
            f"| {name} | {shards} | {seconds:.1f} | {int(report.read_text()) / 1000:.0f} | {times} |",
            flush=True,
        )
        shutil.rmtree(store)
    print("\nTargets: import under 1000 MB; info and get under 0.1 s; 2,000 shards with 256 descriptors.")


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "photos", type=Path, nargs="?", help="a directory of JPEGs to use in place of generated ones"
    )
    parser.add_argument(
        "--build", type=Path, default=Path("build"), help="the build directory, which also holds the data"
    )
    parser.add_argument("--rounds", type=int, default=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--count", type=int, default=600, help="how many images to import")
    parser.add_argument("--scale", action="store_true", help="measure 10 million records instead")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bench-", dir=args.build) as directory:
        bench = Bench(args.build.resolve() / "bin/dbtool", Path(directory), args.rounds)
        if args.scale:
            measure_scaling(bench)
            return
        images = find_jpegs(bench, args.photos)
        print("| job | ours s (CPU s) | peer | peer s (CPU s) | ours is |\n" + "|---" * 5 + "|")
        compare_jpeg_import(bench, images, args.count)
        compare_with_copying(bench)


if __name__ == "__main__":
    main()
