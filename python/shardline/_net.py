"""Nets, as pycaffe presents them."""

import ctypes
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._callbacks import call_with_callbacks
from ._errors import InvalidError
from ._header import sl_network_settings
from ._library import Handle, call_checked, get_library
from ._values import (
    PathLike,
    Weights,
    check_integer,
    create_array_view,
    create_struct,
    decode_string,
    encode_string,
    join_with_commas,
)

TRAIN, TEST = 0, 1

_device: str | None = None
_last_gpu = 0


def set_device(device: int | str) -> None:
    """Sets the device of later nets and solvers: a GPU index, or a name such as "cpu" or "cuda:1"."""
    global _device, _last_gpu
    if isinstance(device, str):
        _device = device
    else:
        _device, _last_gpu = f"cuda:{device}", device


def set_mode_cpu() -> None:
    set_device("cpu")


def set_mode_gpu() -> None:
    set_device(_last_gpu)


def resolve_device(device: str | None) -> str | None:
    return device or _device


class Blob:
    """A net's blob or parameter. Its arrays are views that every pass updates, and keep the net alive."""

    def __init__(self, handle: Handle, network: int, index: int) -> None:
        self._handle, self._network, self._index = handle, network, index
        self._descriptor = get_library().sl_network_array(network, index).contents

    def _create_view(self, function: Callable[..., int]) -> NDArray[np.float32]:
        values = ctypes.c_void_p()
        with self._handle:
            call_checked(function, self._network, self._index, values)
            return create_array_view(self._handle, values.value, "f4", *self.shape)

    @property
    def data(self) -> NDArray[np.float32]:
        return self._create_view(get_library().sl_network_data)

    @data.setter
    def data(self, values: ArrayLike) -> None:
        self.data[...] = values

    @property
    def diff(self) -> NDArray[np.float32]:
        return self._create_view(get_library().sl_network_diff)

    @diff.setter
    def diff(self, values: ArrayLike) -> None:
        self.diff[...] = values

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._descriptor.sizes[: self._descriptor.axes])

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def _get_axis_size(self, axis: int) -> int:
        return self.shape[axis] if axis < len(self.shape) else 1

    @property
    def num(self) -> int:
        return self._get_axis_size(0)

    @property
    def channels(self) -> int:
        return self._get_axis_size(1)

    @property
    def height(self) -> int:
        return self._get_axis_size(2)

    @property
    def width(self) -> int:
        return self._get_axis_size(3)

    def reshape(self, *shape: int) -> None:
        """Resizes an input. Get the net's arrays again afterwards: earlier views are no longer updated."""
        sizes = (ctypes.c_int32 * len(shape))(*(check_integer("a size", size) for size in shape))
        with self._handle:
            call_checked(get_library().sl_network_resize_input, self._network, self._index, sizes, len(sizes))

    def __repr__(self) -> str:
        return f"<shardline.Blob {decode_string(self._descriptor.name)!r} of shape {self.shape}>"


class Net:
    """A Caffe net: `Net(model, TEST)`, `Net(model, weights, TEST)` or `Net(model, TEST, weights=...)`."""

    blobs: dict[str, Blob]
    params: dict[str, list[Blob]]
    """By layer."""
    inputs: list[str]
    outputs: list[str]

    def __init__(
        self,
        model: PathLike,
        *weights_and_phase: Weights | int,
        weights: Weights = (),
        phase: int = TEST,
        level: int = 0,
        stages: Sequence[str] = (),
        data: PathLike | None = None,
        batch_size: int | None = None,
        device: str | None = None,
        precision: str | None = None,
        threads: int | None = None,
        seed: int | None = None,
    ) -> None:
        for argument in weights_and_phase:
            weights, phase = (weights, argument) if isinstance(argument, int) else (argument, phase)
        if phase not in (TRAIN, TEST):
            raise InvalidError(f"the phase must be shardline.TRAIN or shardline.TEST, not {phase!r}")
        settings = create_struct(
            sl_network_settings,
            model=model,
            weights=join_with_commas(weights) if weights else None,
            device=resolve_device(device),
            precision=precision,
            threads=threads,
            training=phase == TRAIN,
            stages=join_with_commas(stages) if stages else None,
            level=level,
            data=data,
            batch_size=batch_size,
            seed=seed,
        )
        handle = Handle("net", get_library().sl_network_close)
        call_with_callbacks(get_library().sl_network_open, settings, handle.pointer)
        self._attach_network(handle, handle.pointer.value or 0)

    def _attach_network(self, handle: Handle, network: int) -> "Net":
        """`handle` owns the network: it is its own, or its solver's."""
        self._handle, self._network = handle, network
        self.blobs, self.params, self.inputs, self.outputs = {}, {}, [], []
        for index in range(get_library().sl_network_array_count(network)):
            blob = Blob(handle, network, index)
            name = decode_string(blob._descriptor.name)
            if blob._descriptor.parameter >= 0:
                self.params.setdefault(name, []).append(blob)
                continue
            self.blobs[name] = blob
            self.inputs += [name] if blob._descriptor.input else []
            self.outputs += [name] if blob._descriptor.output else []
        return self

    def _assign_arrays(self, attribute: str, allowed: list[str], arrays: Mapping[str, ArrayLike]) -> None:
        if arrays and set(arrays) != set(allowed):
            raise InvalidError(f"give the {attribute} of all of {allowed} or of none, not of {list(arrays)}")
        for name, values in arrays.items():
            target = getattr(self.blobs[name], attribute)
            if np.shape(values) != target.shape:
                raise InvalidError(f"'{name}' has the shape {target.shape}, not {np.shape(values)}")
            target[...] = values

    def _call_locked(self, function: Callable[..., int], *arguments: Any) -> None:
        with self._handle:
            call_checked(function, self._network, *arguments)

    def forward(self, blobs: Iterable[str] = (), **inputs: ArrayLike) -> dict[str, NDArray[np.float32]]:
        """Returns the data of the outputs and of `blobs`, which the next pass overwrites."""
        self._assign_arrays("data", self.inputs, inputs)
        self._call_locked(get_library().sl_network_forward, None)
        return {name: self.blobs[name].data for name in (*self.outputs, *blobs)}

    def backward(self, diffs: Iterable[str] = (), **outputs: ArrayLike) -> dict[str, NDArray[np.float32]]:
        """Returns the diffs of the inputs and of `diffs`. All gradients are overwritten, never summed."""
        self._assign_arrays("diff", self.outputs, outputs)
        self._call_locked(get_library().sl_network_backward)
        return {name: self.blobs[name].diff for name in (*self.inputs, *diffs)}

    def reshape(self) -> None:
        """Makes the blobs' shapes follow those of the inputs, as forward() would."""
        self._call_locked(get_library().sl_network_reshape)

    def copy_from(self, weights: Weights) -> None:
        """Loads .caffemodel files, matching layers by name."""
        with self._handle:
            call_with_callbacks(
                get_library().sl_network_load, self._network, encode_string(join_with_commas(weights))
            )

    def save(self, path: PathLike) -> None:
        """Writes a .caffemodel, atomically."""
        with self._handle:
            call_with_callbacks(get_library().sl_network_save, self._network, encode_string(path))
