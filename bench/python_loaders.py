"""Times the Python loader beside torchvision's DataLoader, and beside `train time --data-only`.

Every loader decodes each JPEG every time, from the page cache, except in the column for our cache of decoded
images. A measurement is a whole epoch after a warm-up, so no loader prefetches while another is timed.
torchvision does not antialias, which is its fastest setting.
"""

import functools
import os
import statistics
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import shardline
import torch
from dali_loader import BATCH, BOXES
from loader import PIPELINES, measure_our_throughput, write_data_layer
from table import StreamingTable
from timing import Timer, measure_interleaved
from torchvision import io, tv_tensors
from torchvision.transforms import v2

import dbtool

CORES = len(os.sched_getaffinity(0))
MEAN, STD = [123, 117, 104], [58, 57, 57]
OUR_PIPELINES: dict[str, dict[str, Any]] = {
    "crop": {"random_resized_crop": 224},
    "ssd": {"ssd_augmentation": True, "resize": (300, 300)},
}
FINAL_TRANSFORMS = [
    v2.RandomHorizontalFlip(),
    v2.ToDtype(torch.float32),
    v2.Normalize(MEAN, STD, inplace=True),
]
CROP = v2.Compose([v2.RandomResizedCrop(224, antialias=False), *FINAL_TRANSFORMS])
SSD = v2.Compose(
    [
        v2.RandomPhotometricDistort(),
        v2.RandomZoomOut({tv_tensors.Image: MEAN, "others": 0}),
        v2.RandomIoUCrop(),
        v2.Resize((300, 300), antialias=False),
        *FINAL_TRANSFORMS,
        v2.SanitizeBoundingBoxes(labels_getter=None),
    ]
)


def load_batch(pipeline: str, paths: list[str]) -> tuple[Any, Any]:
    images = [tv_tensors.Image(io.decode_image(path, "RGB")) for path in paths]
    if pipeline == "crop":
        return torch.utils.data.default_collate([(CROP(image), 0) for image in images])  # type: ignore[no-any-return]
    samples = []
    for image in images:
        height, width = image.shape[1:]
        corners = torch.tensor(BOXES) * torch.tensor([width, height, width, height])
        samples.append(
            SSD(image, tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(height, width)))
        )
    augmented, boxes = zip(*samples, strict=True)
    return torch.utils.data.default_collate(augmented), torch.cat(boxes)


def time_epoch(batches: Iterable[Any]) -> float:
    """Returns milliseconds per image, in a loop that takes tensors and reads a pixel of each."""
    count, start_time = 0, time.perf_counter()
    for images, labels in batches:
        images, labels = torch.as_tensor(images), torch.as_tensor(labels)
        count += len(images[:, 0, 0, 0].tolist())
    return 1000 * (time.perf_counter() - start_time) / count


def create_torchvision_timer(pipeline: str, paths: list[str], workers: int) -> Timer:
    order = list(range(min(len(paths), workers * BATCH) or 1))
    collate = functools.partial(load_batch, pipeline)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This DataLoader will create")
        loader = torch.utils.data.DataLoader(
            paths,
            BATCH,
            sampler=order,
            num_workers=workers,
            collate_fn=collate,
            persistent_workers=workers > 0,
        )
        time_epoch(loader)
    order[:] = range(min(len(paths), 10 * CORES * BATCH))
    return lambda: time_epoch(loader)


def compute_throughput(times: list[float]) -> float:
    return 1000 / statistics.median(times)


def create_our_timer(store: Path, warm_up_epochs: int, **settings: Any) -> Timer:
    loader = shardline.Loader(store, BATCH, mirror=True, mean=MEAN, std=STD, **settings)
    for _ in range(warm_up_epochs):
        time_epoch(loader)
    return lambda: time_epoch(loader)


def compare_with_torchvision(bench: dbtool.Bench, images: Path) -> None:
    paths = sorted(map(str, images.iterdir()))
    headings = "pipeline", "ours", "torchvision", "its workers", "ours is (target: 3x)", "ours, once cached"
    table = StreamingTable("A PyTorch loop, in images/s", *headings)
    for pipeline, settings in OUR_PIPELINES.items():
        (workers, theirs), (_, ours), (_, cached) = measure_interleaved(
            bench.rounds,
            {str(n): create_torchvision_timer(pipeline, paths, n) for n in (0, CORES, 2 * CORES)},
            {"decoding": create_our_timer(bench.directory / pipeline, 1, cache_bytes=0, **settings)},
            {"cached": create_our_timer(bench.directory / pipeline, 2, **settings)},
        )
        ratio = f"{compute_throughput(ours) / compute_throughput(theirs):.2f}x as fast"
        table.add_row(
            pipeline,
            f"{compute_throughput(ours):.0f}",
            f"{compute_throughput(theirs):.0f}",
            workers,
            ratio,
            f"{compute_throughput(cached):.0f}",
        )


def compare_with_command(bench: dbtool.Bench) -> None:
    headings = "pipeline", "command", "Python", "share (target: 95%)", "Python, as RGB planes"
    table = StreamingTable("Python and `train time --data-only` on one data layer, in images/s", *headings)
    for pipeline in PIPELINES:
        model, store = write_data_layer(bench, pipeline), bench.directory / pipeline
        native_layout, rgb_planes = (
            shardline.Loader(store, BATCH, model=model, cache_bytes=0, channels_first=convert, rgb=convert)
            for convert in (False, True)
        )
        measurements = [
            (
                1000 / measure_our_throughput(bench, pipeline, len(native_layout), CORES),
                time_epoch(native_layout),
                time_epoch(rgb_planes),
            )
            for _ in range(bench.rounds)
        ]
        command, python, converted = (
            compute_throughput(list(times)) for times in zip(*measurements, strict=True)
        )
        table.add_row(
            pipeline, f"{command:.0f}", f"{python:.0f}", f"{python / command:.1%}", f"{converted:.0f}"
        )
