"""Tiny datasets that tests generate."""

import random
import struct
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Samples:
    """Square grayscale images, one byte per pixel."""

    side: int
    images: list[bytes]
    labels: list[int]

    def encode_idx_images(self) -> bytes:
        return struct.pack(">4I", 0x803, len(self.images), self.side, self.side) + b"".join(self.images)

    def encode_idx_labels(self) -> bytes:
        return struct.pack(">2I", 0x801, len(self.labels)) + bytes(self.labels)

    def write_idx(self, directory: Path, split: str = "train") -> Path:
        """Writes both files under MNIST's names (its test split is "t10k"), and returns `directory`."""
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"{split}-images-idx3-ubyte").write_bytes(self.encode_idx_images())
        (directory / f"{split}-labels-idx1-ubyte").write_bytes(self.encode_idx_labels())
        return directory


def generate_stripes(count: int, side: int = 8, classes: int = 4, seed: int = 0) -> Samples:
    """Noise with one brighter row, which the label chooses, so a small net learns it in a few steps."""
    rng = random.Random(seed)
    labels = [rng.randrange(classes) for _ in range(count)]
    images = [
        bytes(rng.randrange(128) + 127 * (index // side == label % side) for index in range(side * side))
        for label in labels
    ]
    return Samples(side, images, labels)
