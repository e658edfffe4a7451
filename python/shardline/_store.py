"""Reading a store."""

import ctypes
import operator
import os
from collections.abc import Iterator
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ._callbacks import call_with_callbacks
from ._errors import InvalidError
from ._header import sl_box, sl_example
from ._library import OwnedPointer, call_checked, get_library
from ._values import PathLike, create_array_view, decode_string, encode_string

_BOX_WORDS = ctypes.sizeof(sl_box) // 4


class Sample(NamedTuple):
    """One record, decoded. The caller owns its arrays, which outlive the store."""

    image: NDArray[Any]
    """(height, width, channels) of uint8, grayscale or RGB. A record of float_data gives float32."""
    label: int
    """-1 in a record of boxes."""
    boxes: NDArray[np.float32]
    """(boxes, 4): xmin, ymin, xmax and ymax, in fractions of the width and height."""
    box_labels: NDArray[np.int64]
    difficult: NDArray[np.bool_]
    key: str
    source: str
    """The file that it came from, or an empty string."""


def get_class_names(store: ctypes.c_void_p) -> list[str]:
    labels = range(get_library().sl_store_class_count(store))
    return [decode_string(get_library().sl_store_class_name(store, label) or b"") for label in labels]


class Store:
    """A sequence of samples. Threads may share it, and other processes may inherit or unpickle it."""

    def __init__(self, path: PathLike) -> None:
        self.path: str = os.path.abspath(path)
        store = OwnedPointer(get_library().sl_store_close)
        call_with_callbacks(get_library().sl_store_open, encode_string(path), store)
        self._store: OwnedPointer | None = store
        self._count: int = get_library().sl_store_record_count(store)
        self.classes: list[str] = get_class_names(store)
        """Names by label. A bare Caffe database has none."""

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: SupportsIndex) -> Sample:
        store, index = self._store, operator.index(index)
        if store is None:
            raise InvalidError(f"{self.path} is closed")
        if not -self._count <= index < self._count:
            raise IndexError(f"{self.path} has {self._count} records, so none is number {index}")
        owner = OwnedPointer(get_library().sl_example_release)
        call_checked(get_library().sl_store_get, store, index % self._count, owner)
        example = sl_example.from_address(owner.value or 0)
        pixels, dtype = (example.pixels, "u1") if example.pixels else (example.floats, "f4")
        boxes = create_array_view(owner, example.boxes, "i4", example.box_count, _BOX_WORDS)
        return Sample(
            image=create_array_view(owner, pixels, dtype, example.height, example.width, example.channels),
            label=example.label,
            boxes=boxes[:, 1:5].copy().view(np.float32),
            box_labels=boxes[:, 0].astype(np.int64),
            difficult=boxes[:, 5].astype(np.bool_),
            key=decode_string(ctypes.string_at(example.key, example.key_size)),
            source=decode_string(example.source),
        )

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(self._count))

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.path,)

    def __repr__(self) -> str:
        return f"<shardline.Store {self.path!r}: {self._count} records>"

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the files, as soon as no thread is reading."""
        self._store = None


def open(path: PathLike) -> Store:
    """Opens a store, or a bare Caffe LMDB or LevelDB, for reading."""
    return Store(path)
