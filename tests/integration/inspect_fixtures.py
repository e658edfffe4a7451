"""Small images and bare Caffe databases for the tests of get, mean, lint and browse."""

import random
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

import pytest
from databases import encode_field

Box = tuple[int, float, float, float, float]


def create_noise_ppm(width: int, height: int, seed: int) -> bytes:
    """Returns a PPM file of random pixels."""
    return b"P6 %d %d 255\n" % (width, height) + random.Random(seed).randbytes(3 * width * height)


def create_encoded_record(file: bytes, label: int = 0) -> bytes:
    """A Datum without a shape, as stock Caffe writes it."""
    return encode_field(4, file) + encode_field(5, label) + encode_field(7, 1)


def create_annotated_record(file: bytes, *boxes: Box) -> bytes:
    record = encode_field(1, create_encoded_record(file, -1)) + encode_field(2, 0)
    for label, *corners in boxes:
        box = b"".join(
            encode_field(field_number, float(value)) for field_number, value in enumerate(corners, 1)
        )
        record += encode_field(
            3, encode_field(1, label) + encode_field(2, encode_field(1, 0) + encode_field(2, box))
        )
    return record


def write_lmdb(path: Path, records: Iterable[bytes], name: bytes = b"a.ppm") -> None:
    lmdb = pytest.importorskip("lmdb")
    with lmdb.open(str(path), map_size=1 << 26, sync=False) as database, database.begin(write=True) as batch:
        for index, record in enumerate(records):
            batch.put(b"%08d_%s" % (index, name), record)


def decode_png_rows(file: bytes) -> list[bytes]:
    """The rows of an 8-bit RGB PNG."""
    width, height = struct.unpack(">2I", file[16:24])
    packed, offset = b"", 8
    while offset < len(file):
        size = int.from_bytes(file[offset : offset + 4], "big")
        packed += file[offset + 8 : offset + 8 + size] if file[offset + 4 : offset + 8] == b"IDAT" else b""
        offset += size + 12
    data, stride = zlib.decompress(packed), 3 * width + 1
    rows = [bytes(stride + 2)]
    for start in range(0, height * stride, stride):
        row, above = bytearray(3) + data[start + 1 : start + stride], rows[-1]
        for x in range(3, len(row)):
            left, up, corner = row[x - 3], above[x], above[x - 3]
            paeth = min((abs(left + up - corner - v), i, v) for i, v in enumerate((left, up, corner)))[2]
            row[x] = (row[x] + (0, left, up, (left + up) // 2, paeth)[data[start]]) % 256
        rows.append(bytes(row))
    return [row[3:] for row in rows[1:]]
