"""Stores, the writer and the loader, from Python."""

import gc
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import shardline
from package import needs_library, needs_posix
from programs import SANITIZED, Program
from synthetic import generate_stripes
from training_fixtures import Project

pytestmark = needs_library

IMAGES = np.random.default_rng(0).integers(0, 256, (50, 12, 16, 3), dtype=np.uint8)
PLANES = IMAGES.transpose(0, 3, 1, 2)
BOXES = np.array([[0.125, 0.25, 0.5, 0.75], [0.5, 0, 1, 1]])


def write_store(path: Path, **settings: Any) -> Path:
    with shardline.Writer(path, classes=["cat", "chèvre", "dog"], **settings) as writer:
        for i, image in enumerate(IMAGES):
            writer.add(image, i % 3, source=f"{i}.png")
    return path


@pytest.fixture
def color_store(tmp_path: Path) -> Path:
    return write_store(tmp_path / "couleurs é")


@pytest.fixture
def scenes(tmp_path: Path) -> Path:
    """Record i has the first i boxes."""
    with shardline.Writer(tmp_path / "scenes", classes=["background", "a", "b"], detection=True) as writer:
        for i in range(3):
            writer.add(IMAGES[i], boxes=BOXES[:i], box_labels=[1, 2][:i], difficult=[False, True][:i])
    return tmp_path / "scenes"


def test_an_imported_store_is_a_sequence_of_samples(project: Project) -> None:
    store, expected = shardline.open(project.directory / "store/train"), generate_stripes(100)
    assert len(store) == 100
    assert [sample.label for sample in store] == expected.labels
    assert store[np.int64(7)].image.tobytes() == expected.images[7]
    assert store[-1].image.shape == (8, 8, 1) and store[-1].boxes.shape == (0, 4)
    assert store[-1].key == project.dbtool("ls", "store/train", "--json").json()[-1]["key"]
    for index in 100, -101, 2**64:
        with pytest.raises(IndexError, match="100 records"):
            store[index]


@pytest.mark.parametrize("settings", [{}, {"encoding": "png"}, {"backend": "leveldb"}])
def test_written_samples_read_back_and_verify(dbtool: Program, settings: dict[str, str]) -> None:
    store = shardline.open(write_store(dbtool.directory / "out", **settings))
    assert np.array_equal([sample.image for sample in store], IMAGES)
    assert (store[4].label, store[4].source, store.classes) == (1, "4.png", ["cat", "chèvre", "dog"])
    dbtool("verify", "out")


def test_writer_accepts_strided_arrays_gray_images_and_files(tmp_path: Path) -> None:
    with shardline.Writer(tmp_path / "out") as writer:
        writer.add(IMAGES[0, ::-1, ::2], np.int64(5))
        writer.add(IMAGES[0, :, :, 1])
        writer.add(b"P6 16 12 255\n" + IMAGES[1].tobytes())
    strided, gray, file = shardline.open(tmp_path / "out")
    assert np.array_equal(strided.image, IMAGES[0, ::-1, ::2]) and strided.label == 5
    assert np.array_equal(gray.image, IMAGES[0, :, :, 1:2]) and np.array_equal(file.image, IMAGES[1])


def test_boxes_read_back(scenes: Path) -> None:
    empty, _, full = shardline.open(scenes)
    assert empty.boxes.shape == (0, 4) and np.array_equal(full.boxes, BOXES)
    assert (full.box_labels.tolist(), full.difficult.tolist()) == ([1, 2], [False, True])


def test_invalid_samples_are_rejected_and_writing_continues(tmp_path: Path) -> None:
    invalid_samples: list[dict[str, Any]] = [
        {"image": IMAGES[0] / 255},
        {"image": IMAGES},
        {"image": PLANES[0]},
        {"image": b"not an image"},
        {"label": 2},
        {"label": 2**32},
        {"boxes": BOXES, "box_labels": [1]},
        {"source": "a\0b"},
    ]
    with shardline.Writer(tmp_path / "out", classes=["a", "b"]) as writer:
        for invalid_sample in invalid_samples:
            with pytest.raises(shardline.Error):
                writer.add(**{"image": IMAGES[0], **invalid_sample})
        writer.add(IMAGES[0], 1)
    assert len(shardline.open(tmp_path / "out")) == 1


def test_an_unfinished_writer_leaves_the_old_store(color_store: Path) -> None:
    with pytest.raises(FileExistsError):
        shardline.Writer(color_store)
    with pytest.raises(KeyError), shardline.Writer(color_store, overwrite=True) as writer:
        writer.add(IMAGES[0])
        raise KeyError
    with pytest.warns(UserWarning, match="never closed"):
        shardline.Writer(color_store, overwrite=True).add(IMAGES[0])
    assert len(shardline.open(color_store)) == 50 and os.listdir(color_store.parent) == [color_store.name]


def test_read_errors_raise_exceptions(color_store: Path) -> None:
    with pytest.raises(FileNotFoundError, match="absent"):
        shardline.open(color_store / "absent")
    shard, row = color_store / "shard-00000/data.mdb", PLANES[9, 0, 0].tobytes()
    shard.write_bytes(shard.read_bytes().replace(row, bytes(len(row))))
    with pytest.raises(shardline.CorruptError):
        shardline.open(color_store)[9]
    with pytest.raises(shardline.CorruptError):
        list(shardline.Loader(color_store, 10))


def test_samples_outlive_a_closed_store(color_store: Path) -> None:
    with shardline.open(color_store) as store, ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda i: store[i].image[3], range(50)))
    assert np.array_equal(rows, IMAGES[:, 3])
    with pytest.raises(ValueError, match="closed"):
        store[0]


def test_a_store_pickles_for_workers(color_store: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(color_store.parent)
    store = shardline.open(color_store.name)
    monkeypatch.chdir(color_store)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert np.array_equal(pool.apply(shardline.Store.__getitem__, (store, 3)).image, IMAGES[3])


def test_epoch_yields_each_record_once_in_pytorch_layout(color_store: Path) -> None:
    loader = shardline.Loader(shardline.open(color_store), 16, mean=[1, 2, 3], std=2)
    batches = list(loader)
    assert len(loader) == 4 and [len(batch.images) for batch in batches] == [16, 16, 16, 2]
    assert sorted(np.concatenate([batch.records for batch in batches])) == list(range(50))
    for batch in batches:
        images, labels = batch
        assert np.array_equal(images, (PLANES[batch.records] - np.reshape([1, 2, 3], (3, 1, 1))) / 2)
        assert np.array_equal(labels, batch.records % 3) and labels.dtype == np.int64
        assert images.flags.c_contiguous and images.flags.writeable and not images.flags.owndata


def test_each_loop_is_the_next_epoch_and_can_be_repeated(color_store: Path) -> None:
    loader = shardline.Loader(color_store, 10, random_resized_crop=8, mirror=True, seed=3)
    stale_iterator = iter(loader)
    first, second = next(stale_iterator), next(iter(loader))
    with pytest.raises(ValueError, match="later loop"):
        next(stale_iterator)
    loader.epoch = 1
    assert np.array_equal(next(iter(loader)).images, second.images)
    assert first.images.shape == (10, 3, 8, 8) and not np.array_equal(first.records, second.records)


def test_ranks_partition_an_epoch(color_store: Path) -> None:
    loaders = [shardline.Loader(color_store, 5, rank=rank, ranks=2) for rank in range(2)]
    assert sorted(i for loader in loaders for batch in loader for i in batch.records) == list(range(50))


def test_slices_of_batches_outlive_later_batches_and_the_loader(color_store: Path) -> None:
    with shardline.Loader(color_store, 2, training=False, channels_first=False) as loader:
        kept = [images[:, 5] for images, _ in loader]
        for images, _ in loader:
            images[...] = -1
        unfinished = iter(loader)
    gc.collect()
    assert np.array_equal(np.concatenate(kept), IMAGES[:, 5])
    with pytest.raises(ValueError, match="closed"):
        next(unfinished)


@pytest.mark.skipif(SANITIZED, reason="the sanitizer holds on to freed memory")
@needs_posix
def test_dropped_batches_are_released(color_store: Path) -> None:
    loader = shardline.Loader(color_store, 50, resize=(100, 100))

    def measure_rss_after_epochs(epochs: int) -> float:
        for _ in range(epochs):
            next(iter(loader))
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6

    before = measure_rss_after_epochs(10)
    assert measure_rss_after_epochs(30) - before < 60  # 180 if they leaked.


def test_detection_batches_pad_their_boxes(scenes: Path) -> None:
    (batch,) = shardline.Loader(scenes, 3, training=False, resize=(6, 8))
    assert batch.images.shape == (3, 3, 6, 8) and batch.box_counts.tolist() == [0, 1, 2]
    assert batch.labels.tolist() == [[-1, -1], [1, -1], [1, 2]] and batch.difficult[2].tolist() == [
        False,
        True,
    ]
    assert np.allclose(batch.boxes[2], BOXES)


def test_a_loader_follows_a_models_data_layer(project: Project) -> None:
    batch = next(iter(shardline.Loader(model=project.directory / "net.prototxt", training=False)))
    pixels = np.frombuffer(b"".join(generate_stripes(30, seed=1).images[:8]), np.uint8).reshape(8, 1, 8, 8)
    assert np.allclose(batch.images, pixels[..., :7, :7] * 0.004)


@pytest.mark.parametrize(
    "settings", [{"batch_size": 2**32 + 1}, {"seed": -1}, {"crop": 99}, {"transform": "?"}, {"mean": [1, 2]}]
)
def test_invalid_loader_settings_are_rejected(color_store: Path, settings: dict[str, Any]) -> None:
    with pytest.raises(shardline.InvalidError):
        shardline.Loader(color_store, **settings)


def run_in_forked_child(child_function: Callable[[], None]) -> bool:
    child = multiprocessing.get_context("fork").Process(target=child_function, daemon=True)
    child.start()
    child.join(60)
    return child.exitcode == 0


@needs_posix
@pytest.mark.skipif(SANITIZED, reason="a fork can catch the sanitizer's allocator locked")
def test_forked_child_reads_the_store_without_affecting_parent_handles(
    color_store: Path, tmp_path: Path
) -> None:
    store, loader = shardline.open(color_store), shardline.Loader(color_store, 5)
    writer, batches = shardline.Writer(tmp_path / "out"), iter(loader)
    writer.add(IMAGES[0])

    def child_function() -> None:
        assert np.array_equal(store[2].image, IMAGES[2])
        with pytest.raises(ValueError, match="parent process"):
            next(batches)
        loader.close()
        writer.discard()

    assert run_in_forked_child(child_function)
    writer.close()
    assert len(list(batches)) == 10 and len(shardline.open(tmp_path / "out")) == 1
