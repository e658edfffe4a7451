"""Prints the images per second of one DALI pipeline on the CPU. loader.py runs it with DALI's Python.

DALI's SSD pipeline has no expansion and only resizes linearly, which is less work than SSD300's recipe.
"""

import sys
import time
from pathlib import Path
from typing import Any

BATCH, WARM_UP_BATCHES = 32, 5
BOXES = [(0.1, 0.1, 0.5, 0.6), (0.4, 0.3, 0.9, 0.9), (0.6, 0.1, 0.8, 0.4)]


def build_ssd_graph(fn: Any, file: Any) -> Any:
    boxes = fn.constant(fdata=[value for box in BOXES for value in box], shape=[len(BOXES), 4])
    corner, size, _ = fn.random_bbox_crop(
        boxes,
        bbox_layout="xyXY",
        scaling=[0.3, 1],
        aspect_ratio=[0.5, 2],
        thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
        num_attempts=50,
    )
    crop = fn.decoders.image_slice(file, corner, size, device="cpu")
    ranges = {
        "brightness": [0.875, 1.125],
        "contrast": [0.5, 1.5],
        "saturation": [0.5, 1.5],
        "hue": [-18, 18],
    }
    color_jitter = {name: fn.random.uniform(range=bounds) for name, bounds in ranges.items()}
    return fn.color_twist(fn.resize(crop, size=[300, 300], antialias=False), **color_jitter)


def build_crop_graph(fn: Any, file: Any) -> Any:
    return fn.resize(fn.decoders.image_random_crop(file, device="cpu"), size=[224, 224], antialias=False)


def measure_throughput(directory: Path, name: str, batches: int, threads: int) -> float:
    from nvidia.dali import Pipeline, fn  # Here, so that any Python can read the constants above.

    pipeline = Pipeline(batch_size=BATCH, num_threads=threads, device_id=None)
    with pipeline:
        file, _ = fn.readers.file(files=sorted(map(str, directory.iterdir())), random_shuffle=True)
        image = {"crop": build_crop_graph, "ssd": build_ssd_graph}[name](fn, file)
        pipeline.set_outputs(
            fn.crop_mirror_normalize(image, mean=[123, 117, 104], mirror=fn.random.coin_flip())
        )
    pipeline.build()
    for _ in range(WARM_UP_BATCHES):
        pipeline.run()
    start_time = time.perf_counter()
    for _ in range(batches):
        pipeline.run()
    return batches * BATCH / (time.perf_counter() - start_time)


if __name__ == "__main__":
    print(measure_throughput(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4])))
