"""Converts values between Python and C, rejecting those that ctypes would truncate."""

import ctypes
import operator
import os
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError

PathLike = str | os.PathLike[str]
Weights = PathLike | Sequence[PathLike]
Struct = TypeVar("Struct", bound=ctypes.Structure)


def encode_string(text: PathLike) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise InvalidError(f"{text!r} holds a zero byte")
    return encoded


def decode_string(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def join_with_commas(items: Weights) -> str:
    return (
        os.fspath(items) if isinstance(items, str | os.PathLike) else ",".join(map(join_with_commas, items))
    )


def check_integer(name: str, value: SupportsIndex, ctype: Any = ctypes.c_int32) -> int:
    number = operator.index(value)
    if ctype(number).value != number:
        raise InvalidError(f"{name} is out of range: {number}")
    return number


def create_struct(struct_type: type[Struct], **values: Any) -> Struct:
    """Returns a struct that starts with its own size. None leaves a field at zero, which is its default."""
    struct = struct_type(ctypes.sizeof(struct_type))
    for name, value in values.items():
        if value is None:
            continue
        try:
            setattr(struct, name, encode_string(value) if isinstance(value, str | os.PathLike) else value)
        except TypeError:
            raise TypeError(f"{name} cannot be {value!r}") from None
        if isinstance(value, int | np.integer) and getattr(struct, name) != value:
            raise InvalidError(f"{name} is out of range: {value}")
    return struct


class _ArrayInterface:
    __slots__ = ("__array_interface__", "owner")
    __array_interface__: dict[str, Any]
    owner: object


def create_array_view(owner: object, address: int | None, dtype: str, *shape: int) -> NDArray[Any]:
    """An array over the library's memory. It keeps `owner` alive, as do its slices and tensors."""
    if not address:
        return np.zeros(shape, dtype)
    memory = _ArrayInterface()
    memory.owner = owner
    memory.__array_interface__ = {"version": 3, "data": (address, False), "typestr": dtype, "shape": shape}
    return np.asarray(memory)
