"""Writing a store."""

import ctypes
import warnings
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from ._callbacks import call_with_callbacks
from ._errors import InvalidError
from ._header import sl_box, sl_new_example, sl_writer_settings
from ._library import Handle, call_checked, get_library
from ._values import PathLike, check_integer, create_struct, encode_string


def _create_box_array(boxes: ArrayLike, labels: ArrayLike, difficult: ArrayLike) -> "ctypes.Array[sl_box]":
    corners, classes = np.asarray(boxes, np.float32), np.asarray(labels)
    if not corners.size and not classes.size:
        return (sl_box * 0)()
    if classes.ndim != 1 or corners.shape != (len(classes), 4):
        raise InvalidError(
            f"boxes and box_labels need the shapes (n, 4) and (n,), not {corners.shape} and {classes.shape}"
        )
    flags = np.broadcast_to(np.asarray(difficult, np.bool_), classes.shape)
    rows = zip(classes.tolist(), corners.tolist(), flags.tolist(), strict=True)
    structs = [sl_box(check_integer("a box's label", label), *box, flag) for label, box, flag in rows]
    return (sl_box * len(structs))(*structs)


class Writer:
    """Writes a store, committed when the writer is closed. An exception in a `with` block discards it."""

    def __init__(
        self,
        path: PathLike,
        *,
        classes: Sequence[str] = (),
        detection: bool = False,
        encoding: Literal["raw", "jpg", "png"] = "raw",
        backend: Literal["lmdb", "leveldb"] = "lmdb",
        shard_size: int | None = None,
        overwrite: bool = False,
    ) -> None:
        self._path = path
        self._handle = Handle("writer", get_library().sl_writer_close)
        settings = create_struct(
            sl_writer_settings,
            backend=backend,
            shard_size=shard_size,
            encoding=encoding,
            class_names=(ctypes.c_char_p * len(classes))(*map(encode_string, classes)),
            class_count=len(classes),
            detection=detection,
            overwrite=overwrite,
        )
        call_with_callbacks(get_library().sl_writer_open, encode_string(path), settings, self._handle.pointer)

    def add(
        self,
        image: ArrayLike | bytes,
        label: SupportsIndex = 0,
        *,
        boxes: ArrayLike = (),
        box_labels: ArrayLike = (),
        difficult: ArrayLike = False,
        source: PathLike | None = None,
    ) -> None:
        """Takes what a Sample holds. `image` may also be (height, width), or the bytes of an image file.

        A sample that raises InvalidError is skipped, and writing may continue.
        """
        content: dict[str, Any]
        if isinstance(image, bytes | bytearray):
            array = np.frombuffer(image, np.uint8)
            content = {"file": array.ctypes.data, "file_size": array.size}
        else:
            array = np.ascontiguousarray(image)
            if array.dtype != np.uint8 or array.ndim not in (2, 3):
                raise InvalidError(
                    "an image must be uint8 of shape (height, width) or (height, width, channels), "
                    f"not {array.dtype} of shape {array.shape}"
                )
            height, width, channels = np.atleast_3d(array).shape
            content = {"pixels": array.ctypes.data, "height": height, "width": width, "channels": channels}
        if rows := _create_box_array(boxes, box_labels, difficult):
            content |= {"boxes": rows, "box_count": len(rows)}
        example = create_struct(sl_new_example, label=check_integer("label", label), source=source, **content)
        with self._handle as writer:
            call_checked(get_library().sl_writer_add, writer, example)

    def close(self) -> None:
        """Makes the store durable and moves it into place."""
        if self._handle.is_open:
            try:
                with self._handle as writer:
                    call_with_callbacks(get_library().sl_writer_finish, writer)
            finally:
                self._handle.close()

    def discard(self) -> None:
        """Discards the added samples, and leaves the path unchanged."""
        self._handle.close()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        if exception_type:
            self.discard()
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_handle") and self._handle.is_open:
            warnings.warn(f"{self._path} was not written: its writer was never closed", stacklevel=1)
