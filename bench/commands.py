"""Times every command on a tiny input, a typical one and ten times that, and prints one table.

Each cell gives seconds, CPU seconds and peak megabytes, from the fastest of its rounds. The tiny column shows
fixed costs. The last is the ratio of the two larger CPU times, which is at most 10 for linear growth.
"""

import argparse
import json
import os
import random
import re
import shutil
import struct
import sys
import tempfile
from pathlib import Path

from table import StreamingTable

from dbtool import Bench, Cost, generate_jpegs, time_command

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests/integration"))
from detection_fixtures import DETECTIONS, DETECTOR, EVALUATION  # noqa: E402

TINY_RECORDS, TINY_IMAGES, CLASSES, BOXES = 100, 8, 10, 3
LENET = "--model lenet.prototxt --train-data digits --test-data digits"
TRAINED = "--model lenet.prototxt --weights lenet_iter_1.caffemodel"
SSD = "--model ssd.prototxt --weights ssd_iter_1.caffemodel"

# `digits` is like MNIST and `boxes` like VOC. {steps} grows with the input.
COMMANDS = {
    "import IDX": "dbtool import idx out",
    "import CIFAR": "dbtool import cifar/data_batch_1.bin out",
    "import COCO": "dbtool import coco out",
    "import VOC": "dbtool import voc out",
    "import YOLO": "dbtool import yolo out",
    "import a tar file": "dbtool import voc.tar out",
    "import class directories": "dbtool import directories out",
    "import words": "dbtool import words.txt out --format words",
    "import a database": "dbtool import lmdb out",
    "convert_imageset": "dbtool convert_imageset --resize_width=64 --resize_height=64 coco/ list.txt out",
    "convert_annoset": "dbtool convert_annoset --encoded coco/ list.txt out",
    "convert_mnist_data": "dbtool convert_mnist_data idx/images-ubyte idx/labels-ubyte out",
    "convert_mnist_siamese_data": "dbtool convert_mnist_siamese_data idx/images-ubyte idx/labels-ubyte out",
    "convert_cifar_data": "dbtool convert_cifar_data cifar out lmdb",
    "compute_image_mean": "dbtool compute_image_mean lmdb out",
    "info": "dbtool info digits",
    "ls": "dbtool ls digits",
    "ls --json": "dbtool ls digits --json",
    "get": "dbtool get boxes 1 out --draw",
    "verify": "dbtool verify digits",
    "verify --deep": "dbtool verify boxes --deep",
    "mean": "dbtool mean digits out",
    "lint": "dbtool lint digits",
    "browse": "dbtool browse boxes out",
    "repair": "dbtool repair digits out",
    "export VOC": "dbtool export boxes out --format voc",
    "export COCO": "dbtool export boxes out --format coco",
    "export LMDB": "dbtool export digits out --format lmdb",
    "split": "dbtool split digits out",
    "merge": "dbtool merge digits digits out",
    "reshard": "dbtool reshard digits out --backend leveldb",
    "train LeNet": "train --solver lenet.solver --train-data digits --out out --max-iter {steps}",
    "train a detector": "train --solver ssd.solver --out out --max-iter {steps}",
    "train test": f"train test {TRAINED} --test-data digits",
    "train test, mAP": f"train test {SSD} --coco-results out",
    "train score": "train score boxes found.json",
    "train time": f"train time {LENET} --iterations {{steps}}",
    "train time --data-only": f"train time {LENET} --data-only --iterations {{steps}}",
    "train predict": f"train predict {SSD} voc/JPEGImages",
    "train extract": f"train extract {TRAINED} --test-data digits --blobs label --out out",
    "train export": f"train export {TRAINED} --test-data digits --out out.onnx",
    "train preview": "train preview --model ssd.prototxt --out out",
    "train summary": f"train summary {LENET}",
    "train device_query": "train device_query",
}
SETUP_COMMANDS = [
    "dbtool import idx digits",
    "dbtool import coco boxes",
    "dbtool export digits lmdb --format lmdb",
    "dbtool export boxes voc --format voc",
    "dbtool export boxes yolo --format yolo",
    "dbtool convert_annoset --encoded coco/ list.txt listed",
    "dbtool export listed directories --format folder",
    "train --solver lenet.solver --train-data digits --max-iter 1",
    "train --solver ssd.solver --max-iter 1",
    f"train test {SSD} --coco-results found.json",
]


def write_records(records: int) -> None:
    rng = random.Random(0)
    for directory in ("idx", "cifar"):
        Path(directory).mkdir()
    with Path("idx/images-ubyte").open("wb") as image_file:
        image_file.write(struct.pack(">4I", 0x803, records, 28, 28))
        image_file.writelines(rng.randbytes(28 * 28) for _ in range(records))
    labels = bytes(i % CLASSES for i in range(records))
    Path("idx/labels-ubyte").write_bytes(struct.pack(">2I", 0x801, records) + labels)
    for name, count in (("data_batch_1.bin", records // 6), ("test_batch.bin", CLASSES)):
        with Path("cifar", name).open("wb") as batch:
            batch.writelines(bytes([i % CLASSES]) + rng.randbytes(3072) for i in range(count))
    lines = (" ".join(f"w{rng.randrange(records // 6)}" for _ in range(10)) for _ in range(records))
    Path("words.txt").write_text("\n".join(lines))


def write_images(images: list[Path], count: int) -> None:
    rng = random.Random(0)
    Path("coco").mkdir()
    for i in range(count):
        os.link(images[i % len(images)], f"coco/{i}.jpg")
    boxes = ([rng.randrange(10, 180) for _ in range(4)] for _ in range(count * BOXES))
    annotations = {
        "images": [{"id": i, "file_name": f"{i}.jpg"} for i in range(count)],
        "annotations": [
            {"id": i + 1, "image_id": i // BOXES, "category_id": 1 + i % 2, "bbox": box}
            for i, box in enumerate(boxes)
        ],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
    }
    Path("coco/instances_train.json").write_text(json.dumps(annotations))
    Path("list.txt").write_text("".join(f"{i}.jpg {i % CLASSES}\n" for i in range(count)))


def write_nets() -> None:
    lenet = (ROOT / "bench/nets/lenet.prototxt").read_text()
    Path("lenet.prototxt").write_text(re.sub(r"include \{[^}]*\}", "", lenet))  # One net for both phases.
    Path("ssd.prototxt").write_text(DETECTOR + DETECTIONS + EVALUATION)
    for net in ("lenet", "ssd"):
        Path(f"{net}.solver").write_text(
            f'net: "{net}.prototxt" base_lr: 0.0001 lr_policy: "fixed" snapshot_prefix: "{net}"'
        )


def build_argv(command: str, build: Path, steps: int = 1) -> list[object]:
    program, *arguments = command.format(steps=steps).split()
    return [build / "bin" / program, *arguments]


def prepare_inputs(directory: Path, build: Path, images: list[Path], records: int, image_count: int) -> None:
    directory.mkdir()
    os.chdir(directory)
    write_records(records)
    write_images(images, image_count)
    write_nets()
    for command in SETUP_COMMANDS:
        time_command(build_argv(command, build))
    shutil.make_archive("voc", "tar", "voc")


def measure_command(bench: Bench, command: list[object]) -> tuple[Cost, float]:
    """Returns the cost and peak RSS in MB. A child inherits its parent's peak, so `time` measures it."""
    os.chdir(bench.directory)
    costs = [bench.run_clean(["time", "--format=%M", "--output=peak", *command]) for _ in range(bench.rounds)]
    return min(costs, key=lambda cost: cost.wall), int(Path("peak").read_text()) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="it also holds the data")
    parser.add_argument("--records", type=int, default=60_000, help="small images in the typical input")
    parser.add_argument("--photos", type=int, default=200, help="JPEG images in the typical input")
    parser.add_argument("--steps", type=int, default=50, help="training steps in the typical run")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", default="", help="a regular expression that selects commands")
    args = parser.parse_args()
    build = args.build.resolve()
    sizes = {
        "tiny": (TINY_RECORDS, TINY_IMAGES, 1),
        "typical": (args.records, args.photos, args.steps),
        "ten times": (10 * args.records, 10 * args.photos, 10 * args.steps),
    }
    with tempfile.TemporaryDirectory(prefix="bench-", dir=build) as name:
        images = generate_jpegs(Bench(build / "bin/dbtool", Path(name), 1))
        for size, (records, image_count, _) in sizes.items():
            prepare_inputs(Path(name, size), build, images, records, image_count)
        title = (
            f"Typical: {args.records} records, {args.photos} images, {args.steps} steps; s (CPU s), peak MB"
        )
        table = StreamingTable(title, "command".ljust(26), *(size.ljust(22) for size in sizes), "growth")
        for job, command in COMMANDS.items():
            if not re.search(args.only, job):
                continue
            costs = [
                measure_command(
                    Bench(build / "bin/dbtool", Path(name, size), args.rounds),
                    build_argv(command, build, steps),
                )
                for size, (_, _, steps) in sizes.items()
            ]
            cells = (f"{cost}, {peak:.0f}" for cost, peak in costs)
            table.add_row(job, *cells, f"{costs[2][0].cpu / costs[1][0].cpu:.1f}")
        os.chdir(ROOT)


if __name__ == "__main__":
    main()
