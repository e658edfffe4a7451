"""shardline.h, for ctypes. A test checks that the two match."""

import enum
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any

TO_MAX_ITER = -1
ARRAY_MAX_AXES = 8


class Status(enum.IntEnum):
    OK = 0
    END = enum.auto()
    USAGE = enum.auto()
    INVALID = enum.auto()
    CORRUPT = enum.auto()
    UNSUPPORTED = enum.auto()
    NOT_FOUND = enum.auto()
    EXISTS = enum.auto()
    IO = enum.auto()
    NO_MEMORY = enum.auto()
    INTERRUPTED = enum.auto()
    DIVERGED = enum.auto()


def _expand_fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, ctype) for ctype, names in groups for name in names.split()]


class sl_error(Structure):
    _fields_ = _expand_fields((c_char * 2048, "message"))


class sl_box(Structure):
    _fields_ = _expand_fields((c_int32, "label"), (c_float, "xmin ymin xmax ymax"), (c_int32, "difficult"))


class sl_example(Structure):
    _fields_ = _expand_fields(
        (c_void_p, "key"),
        (c_size_t, "key_size"),
        (c_char_p, "source"),
        (c_int32, "label height width channels"),
        (c_void_p, "pixels floats boxes"),
        (c_size_t, "box_count"),
    )


class sl_writer_settings(Structure):
    _fields_ = _expand_fields(
        (c_size_t, "size"),
        (c_char_p, "backend"),
        (c_uint64, "shard_size"),
        (c_char_p, "encoding"),
        (POINTER(c_char_p), "class_names"),
        (c_size_t, "class_count"),
        (c_bool, "detection overwrite"),
    )


class sl_new_example(Structure):
    _fields_ = _expand_fields(
        (c_size_t, "size"),
        (c_void_p, "pixels"),
        (c_int32, "height width channels"),
        (c_void_p, "file"),
        (c_size_t, "file_size"),
        (c_int32, "label"),
        (POINTER(sl_box), "boxes"),
        (c_size_t, "box_count"),
        (c_char_p, "source"),
    )


class sl_loader_settings(Structure):
    _fields_ = _expand_fields(
        (c_size_t, "size"),
        (c_char_p, "data model"),
        (c_bool, "training shuffle drop_last"),
        (c_int32, "batch_size threads"),
        (c_uint64, "seed"),
        (c_int64, "cache_bytes"),
        (c_int32, "rank ranks"),
        (c_bool, "ssd_augmentation"),
        (c_int32, "resize_height resize_width random_resized_crop crop"),
        (c_bool, "mirror"),
        (c_char_p, "transform"),
        (c_bool, "channels_first rgb"),
        (POINTER(c_float), "mean std"),
        (c_size_t, "mean_count std_count"),
    )


class sl_loader_shape(Structure):
    _fields_ = _expand_fields(
        (c_uint64, "records batches"), (c_int32, "batch_size height width channels most_boxes")
    )


class sl_image_batch(Structure):
    _fields_ = _expand_fields(
        (c_int32, "count"), (c_void_p, "images labels records box_counts boxes difficult")
    )


class sl_network_settings(Structure):
    _fields_ = _expand_fields(
        (c_size_t, "size"),
        (c_char_p, "model weights device"),
        (c_int32, "threads"),
        (c_bool, "training"),
        (c_char_p, "stages"),
        (c_int32, "level"),
        (c_char_p, "data"),
        (c_int32, "batch_size"),
        (c_uint64, "seed"),
        (c_char_p, "precision"),
    )


class sl_array(Structure):
    _fields_ = _expand_fields(
        (c_char_p, "name"),
        (c_int32, "parameter"),
        (c_bool, "input output"),
        (c_int32, "axes"),
        (c_int32 * ARRAY_MAX_AXES, "sizes"),
        (c_size_t, "count"),
    )


class sl_solver_settings(Structure):
    _fields_ = _expand_fields(
        (c_size_t, "size"),
        (c_char_p, "solver weights snapshot device"),
        (c_int32, "threads"),
        (c_char_p, "model test_model train_data test_data out"),
        (c_int32, "batch_size classes max_iter"),
        (c_uint64, "seed"),
        (c_bool, "no_shuffle"),
        (c_char_p, "precision"),
    )


sl_log_sink = CFUNCTYPE(None, c_void_p, c_char_p)
sl_progress_callback = CFUNCTYPE(c_int, c_void_p, c_char_p, c_uint64, c_uint64)

_handle, _out, _err = c_void_p, POINTER(c_void_p), POINTER(sl_error)

# The return type, then the argument types.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "sl_version": (c_char_p,),
    "sl_set_log_sink": (None, sl_log_sink, c_void_p),
    "sl_set_progress_callback": (None, sl_progress_callback, c_void_p),
    "sl_store_open": (c_int, c_char_p, _out, _err),
    "sl_store_close": (None, _handle),
    "sl_store_record_count": (c_uint64, _handle),
    "sl_store_class_count": (c_size_t, _handle),
    "sl_store_class_name": (c_char_p, _handle, c_int32),
    "sl_store_get": (c_int, _handle, c_uint64, _out, _err),
    "sl_example_release": (None, _handle),
    "sl_writer_open": (c_int, c_char_p, POINTER(sl_writer_settings), _out, _err),
    "sl_writer_add": (c_int, _handle, POINTER(sl_new_example), _err),
    "sl_writer_finish": (c_int, _handle, _err),
    "sl_writer_close": (None, _handle),
    "sl_loader_create": (c_int, POINTER(sl_loader_settings), _out, _err),
    "sl_loader_close": (None, _handle),
    "sl_loader_describe": (POINTER(sl_loader_shape), _handle),
    "sl_loader_store": (_handle, _handle),
    "sl_loader_start_epoch": (c_int, _handle, c_uint64, _err),
    "sl_loader_take": (c_int, _handle, _out, _err),
    "sl_image_batch_release": (None, _handle),
    "sl_network_open": (c_int, POINTER(sl_network_settings), _out, _err),
    "sl_network_close": (None, _handle),
    "sl_network_array_count": (c_size_t, _handle),
    "sl_network_array": (POINTER(sl_array), _handle, c_size_t),
    "sl_network_data": (c_int, _handle, c_size_t, _out, _err),
    "sl_network_diff": (c_int, _handle, c_size_t, _out, _err),
    "sl_network_forward": (c_int, _handle, POINTER(c_float), _err),
    "sl_network_backward": (c_int, _handle, _err),
    "sl_network_resize_input": (c_int, _handle, c_size_t, POINTER(c_int32), c_int32, _err),
    "sl_network_reshape": (c_int, _handle, _err),
    "sl_network_load": (c_int, _handle, c_char_p, _err),
    "sl_network_save": (c_int, _handle, c_char_p, _err),
    "sl_solver_create": (c_int, POINTER(sl_solver_settings), _out, _err),
    "sl_solver_close": (None, _handle),
    "sl_solver_train": (c_int, _handle, c_int, _err),
    "sl_solver_iteration": (c_int, _handle),
    "sl_solver_save": (c_int, _handle, _err),
    "sl_solver_saved_weights": (c_char_p, _handle),
    "sl_solver_restore": (c_int, _handle, c_char_p, _err),
    "sl_solver_network": (_handle, _handle),
    "sl_solver_test_count": (c_size_t, _handle),
    "sl_solver_test_network": (_handle, _handle, c_size_t),
    "sl_solver_test_result": (c_bool, _handle, c_size_t, c_size_t, POINTER(c_char_p), POINTER(c_double)),
}
