"""Bare Caffe databases, written by the databases' own libraries."""

import struct
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import pytest

Box = tuple[int, float, float, float, float]


def encode_varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + encode_varint(number >> 7)


def encode_field(number: int, value: int | float | bytes) -> bytes:
    if isinstance(value, bytes):
        return encode_varint(number << 3 | 2) + encode_varint(len(value)) + value
    if isinstance(value, float):
        return encode_varint(number << 3 | 5) + struct.pack("<f", value)
    return encode_varint(number << 3) + encode_varint(value)


def create_gray_png(gray_level: int, width: int = 37, height: int = 23) -> bytes:
    rows = (b"\0" + bytes([gray_level % 256] * width)) * height
    chunks = [
        b"IHDR" + struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def create_raw_datum(pixels: bytes, label: int) -> bytes:
    return (
        encode_field(1, 1)
        + encode_field(2, 1)
        + encode_field(3, len(pixels))
        + encode_field(4, pixels)
        + encode_field(5, label)
    )


def create_encoded_datum(image: bytes, label: int) -> bytes:
    """Without sizes, as stock Caffe writes it."""
    return encode_field(4, image) + encode_field(5, label) + encode_field(7, 1)


def create_annotated_datum(image: bytes, boxes: Sequence[Box]) -> bytes:
    record = encode_field(1, create_encoded_datum(image, -1)) + encode_field(2, 0)
    for label, *corners in boxes:
        bbox = b"".join(encode_field(number, float(corner)) for number, corner in enumerate(corners, 1))
        record += encode_field(
            3, encode_field(1, label) + encode_field(2, encode_field(1, 0) + encode_field(2, bbox))
        )
    return record


def write_labelmap(path: Path, names: Sequence[str]) -> Path:
    quoted = ("".join(f"\\{byte:03o}" for byte in name.encode()) for name in names)
    path.write_text(
        "".join(f'item {{ name: "{name}" label: {index} }}\n' for index, name in enumerate(quoted))
    )
    return path


def write_database(directory: Path, records: Iterable[tuple[bytes, bytes]], backend: str = "lmdb") -> Path:
    """In several transactions, or several tables and a log, as Caffe's converters leave them."""
    items = list(records)
    if backend == "leveldb":
        plyvel = pytest.importorskip("plyvel")
        with closing(
            plyvel.DB(str(directory), create_if_missing=True, write_buffer_size=64 << 10)
        ) as database:
            for key, value in items:
                database.put(key, value)
        return directory
    with pytest.importorskip("lmdb").open(str(directory), map_size=1 << 26, sync=False) as environment:
        for start in range(0, len(items), 100):
            with environment.begin(write=True) as transaction:
                for key, value in items[start : start + 100]:
                    transaction.put(key, value)
    return directory


def read_database(directory: Path) -> list[tuple[bytes, bytes]]:
    if (directory / "CURRENT").exists():
        with closing(pytest.importorskip("plyvel").DB(str(directory))) as database:
            return list(database)
    with pytest.importorskip("lmdb").open(str(directory), readonly=True, lock=False) as environment:
        return list(environment.begin().cursor())


def read_store(directory: Path) -> list[tuple[bytes, bytes]]:
    return [record for shard in sorted(directory.glob("shard-?????")) for record in read_database(shard)]
