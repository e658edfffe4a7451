"""The loader."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._callbacks import call_with_callbacks
from ._errors import InvalidError
from ._header import sl_image_batch, sl_loader_settings
from ._library import Handle, OwnedPointer, call_checked, get_library
from ._store import Store, get_class_names
from ._values import PathLike, check_integer, create_array_view, create_struct


@dataclass(frozen=True, eq=False)
class Batch:
    """Arrays over the memory that the loader's threads wrote. The caller may keep and modify them.

    It unpacks as `images, labels`.
    """

    images: NDArray[np.float32]
    labels: NDArray[np.int64]
    """(n,) or, for detection, (n, max boxes) with -1 after an image's last."""
    records: NDArray[np.int64]
    """(n,) indices into the store."""
    boxes: NDArray[np.float32]
    """(n, max boxes, 4): xmin, ymin, xmax and ymax, in fractions of the image."""
    box_counts: NDArray[np.int32]
    difficult: NDArray[np.bool_]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter((self.images, self.labels))


def _create_float_fields(name: str, values: ArrayLike) -> dict[str, Any]:
    floats = np.ravel(values).tolist()
    return {name: (ctypes.c_float * len(floats))(*floats), f"{name}_count": len(floats)}


class Loader:
    """Batches that threads decode and augment ahead of time. Each loop over it is the next epoch."""

    def __init__(
        self,
        data: PathLike | Store | None = None,
        batch_size: int | None = None,
        *,
        model: PathLike | None = None,
        training: bool = True,
        shuffle: bool | None = None,
        drop_last: bool = False,
        ssd_augmentation: bool = False,
        resize: tuple[int, int] | None = None,
        random_resized_crop: int | None = None,
        crop: int | None = None,
        mirror: bool = False,
        transform: str | None = None,
        mean: ArrayLike = (),
        std: ArrayLike = (),
        channels_first: bool = True,
        rgb: bool | None = None,
        seed: int | None = None,
        threads: int | None = None,
        cache_bytes: int | None = None,
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        """By default, training shuffles, and channels are RGB unless `model` names a net to follow."""
        height, width = resize or (None, None)
        settings = create_struct(
            sl_loader_settings,
            data=data.path if isinstance(data, Store) else data,
            model=model,
            training=training,
            shuffle=training if shuffle is None else shuffle,
            drop_last=drop_last,
            batch_size=batch_size,
            threads=threads,
            seed=seed,
            cache_bytes=-1 if cache_bytes == 0 else cache_bytes,
            rank=rank,
            ranks=ranks,
            ssd_augmentation=ssd_augmentation,
            resize_height=height,
            resize_width=width,
            random_resized_crop=random_resized_crop,
            crop=crop,
            mirror=mirror,
            transform=transform,
            channels_first=channels_first,
            rgb=model is None if rgb is None else rgb,
            **_create_float_fields("mean", mean),
            **_create_float_fields("std", std),
        )
        self._handle = Handle("loader", get_library().sl_loader_close)
        call_with_callbacks(get_library().sl_loader_create, settings, self._handle.pointer)
        shape = get_library().sl_loader_describe(self._handle.pointer).contents
        self._batch_count: int = shape.batches
        self._max_boxes: int = shape.most_boxes
        self._iterator_count = 0
        self.batch_size: int = shape.batch_size
        self.image_shape: tuple[int, int, int] = (
            (shape.channels, shape.height, shape.width)
            if channels_first
            else (shape.height, shape.width, shape.channels)
        )
        self.classes: list[str] = get_class_names(get_library().sl_loader_store(self._handle.pointer))
        self.epoch: int = 0
        """The epoch of the next loop. Set it to resume."""

    def __len__(self) -> int:
        """Returns the number of batches in an epoch."""
        return self._batch_count

    def __iter__(self) -> Iterator[Batch]:
        with self._handle as loader:
            call_checked(
                get_library().sl_loader_start_epoch,
                loader,
                check_integer("epoch", self.epoch, ctypes.c_uint64),
            )
            self.epoch += 1
            iterator_id = self._iterator_count = self._iterator_count + 1
        return iter(lambda: self._take_batch(iterator_id), None)

    def _take_batch(self, iterator_id: int) -> Batch | None:
        owner = OwnedPointer(get_library().sl_image_batch_release)
        with self._handle as loader:
            if iterator_id != self._iterator_count:
                raise InvalidError("a later loop over this loader ended this one; give each its own loader")
            if not call_checked(get_library().sl_loader_take, loader, owner):
                return None
        batch = sl_image_batch.from_address(owner.value or 0)
        count, max_boxes = batch.count, self._max_boxes
        return Batch(
            images=create_array_view(owner, batch.images, "f4", count, *self.image_shape),
            labels=create_array_view(
                owner, batch.labels, "i8", *((count, max_boxes) if max_boxes else (count,))
            ),
            records=create_array_view(owner, batch.records, "i8", count),
            boxes=create_array_view(owner, batch.boxes, "f4", count, max_boxes, 4),
            box_counts=create_array_view(owner, batch.box_counts, "i4", count),
            difficult=create_array_view(owner, batch.difficult, "b1", count, max_boxes),
        )

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the threads. Batches that are held keep their values."""
        self._handle.close()
