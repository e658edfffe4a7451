"""Composes Fashion-MNIST's garments into images, with labels in YOLO's format."""

import argparse
import gzip
import random
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

NAMES = ["t-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]
SIDE, GARMENT_SIDE, MIN_VISIBLE_INTENSITY = 224, 28, 24


@dataclass(frozen=True)
class Square:
    left: int
    top: int
    side: int

    def intersects(self, other: "Square") -> bool:
        intersects_in_x = -self.side < self.left - other.left < other.side
        return intersects_in_x and -self.side < self.top - other.top < other.side


def read_garments(directory: Path, prefix: str) -> list[tuple[int, bytes]]:
    labels = gzip.decompress((directory / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
    pixels = gzip.decompress((directory / f"{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
    size = GARMENT_SIDE**2
    return [(label, pixels[i * size : (i + 1) * size]) for i, label in enumerate(labels)]


def sample_positions(rng: random.Random) -> list[Square]:
    positions: list[Square] = []
    for _ in range(12):
        side = rng.randint(36, 110)
        position = Square(rng.randint(0, SIDE - side), rng.randint(0, SIDE - side), side)
        if not any(map(position.intersects, positions)):
            positions.append(position)
    return positions


def paste_garment(garment: bytes, position: Square, scene: list[bytearray]) -> list[float]:
    """Returns the center and size of the visible pixels, as fractions of the scene."""
    source_indices = [i * GARMENT_SIDE // position.side for i in range(position.side)]
    rows = [garment[y * GARMENT_SIDE : (y + 1) * GARMENT_SIDE] for y in range(GARMENT_SIDE)]
    resized_rows = [bytes(map(row.__getitem__, source_indices)) for row in rows]
    for y, source in enumerate(source_indices):
        scene[position.top + y][position.left : position.left + position.side] = resized_rows[source]
    xs = [
        x for x, column in enumerate(zip(*resized_rows, strict=True)) if max(column) >= MIN_VISIBLE_INTENSITY
    ]
    ys = [y for y, source in enumerate(source_indices) if max(rows[source]) >= MIN_VISIBLE_INTENSITY]
    width, height = xs[-1] + 1 - xs[0], ys[-1] + 1 - ys[0]
    box = position.left + xs[0] + width / 2, position.top + ys[0] + height / 2, width, height
    return [value / SIDE for value in box]


def encode_gray_png(rows: list[bytearray]) -> bytes:
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", SIDE, SIDE, 8, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows), 1),
        b"IEND",
    ]
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def write_split(garments: list[tuple[int, bytes]], output_directory: Path, split: str, count: int) -> None:
    rng = random.Random(split)
    for kind in ("images", "labels"):
        (output_directory / kind / split).mkdir(parents=True, exist_ok=True)
    for index in range(count):
        scene, lines = [bytearray(SIDE) for _ in range(SIDE)], ""
        for position in sample_positions(rng):
            label, garment = rng.choice(garments)
            lines += (
                " ".join([str(label), *(f"{value:.5f}" for value in paste_garment(garment, position, scene))])
                + "\n"
            )
        (output_directory / f"images/{split}/{index:04}.png").write_bytes(encode_gray_png(scene))
        (output_directory / f"labels/{split}/{index:04}.txt").write_text(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the directory of Fashion-MNIST's four .gz files")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    write_split(read_garments(args.source, "train"), args.out, "train", 3000)
    write_split(read_garments(args.source, "t10k"), args.out, "test", 300)
    (args.out / "data.yaml").write_text(f"train: images/train\ntest: images/test\nnames: {NAMES}\n")


if __name__ == "__main__":
    main()
