"""A net to time, and the files that each framework needs to run it."""

import argparse
import random
import struct
from dataclasses import dataclass
from pathlib import Path

from prototxt import Message, read_training_layers

RECORDS = 10_000
CIFAR_IMAGE = (3, 32, 32)


@dataclass(frozen=True)
class Workload:
    net: Path
    image: tuple[int, ...]  # Channels, height and width, as stored.
    batch: int = 0  # 0 keeps the net's own.

    @staticmethod
    def parse(text: str) -> "Workload":
        path, _, shape = text.rpartition(":")
        workload = Workload(Path(path).resolve(), tuple(map(int, shape.split(","))))
        if len(workload.image) != 3 or not workload.net.is_file():
            raise argparse.ArgumentTypeError(f"'{text}' is not FILE:C,H,W with a file that exists")
        if [layer.get_string("type") for layer in read_training_layers(workload.net)][:1] != ["Data"]:
            raise argparse.ArgumentTypeError(f'{path} must start with a layer {{ type: "Data" }}')
        return workload

    @property
    def data_layer(self) -> Message:
        return read_training_layers(self.net)[0]

    @property
    def input_shape(self) -> tuple[int, ...]:
        crop = self.data_layer.get_child("transform_param").get_int("crop_size")
        batch = self.batch or self.data_layer.get_child("data_param").get_int("batch_size")
        return (batch, self.image[0], crop, crop) if crop else (batch, *self.image)

    def write_net_without_data(self, path: Path) -> Path:
        """The training layers behind an Input layer, so that Caffe's time leaves out its loader."""
        tops = " ".join(f'top: "{top}"' for top in self.data_layer.get_strings("top"))
        dims = " ".join(f"dim: {size}" for size in self.input_shape)
        shapes = f"shape {{ {dims} }} shape {{ dim: {self.input_shape[0]} }}"
        source = f'name: "data" type: "Input" {tops} input_param {{ {shapes} }}'
        path.write_text(
            "".join(f"layer {{ {text} }}\n" for text in [source, *read_training_layers(self.net)[1:]])
        )
        return path

    def write_deploy_net(self, path: Path) -> Path:
        """The layers up to the raw scores and box offsets, with no softmax, priors or suppression."""
        data, *layers = read_training_layers(self.net)
        images, *labels = data.get_strings("top")
        dims = " ".join(f"dim: {size}" for size in self.input_shape)
        kept_layers = [f'name: "{images}" type: "Input" top: "{images}" input_param {{ shape {{ {dims} }} }}']
        removed_blobs = set(labels)
        for layer in layers:
            if layer.get_string("type").endswith(("PriorBox", "Loss")) or removed_blobs & set(
                layer.get_strings("bottom")
            ):
                removed_blobs.update(layer.get_strings("top"))
            else:
                kept_layers.append(str(layer))
        path.write_text("".join(f"layer {{ {text} }}\n" for text in kept_layers))
        return path

    def write_dataset(self, directory: Path, classes: int = 2) -> Path | None:
        """Images for dbtool to import, or None if no format that it reads suits the net.

        Each is its class's pattern with half of the bits cleared at random, so a net can learn them.
        """
        channels, height, width = self.image
        needs_mean = self.data_layer.get_child("transform_param").get_string("mean_file")
        if needs_mean or (channels != 1 and self.image != CIFAR_IMAGE):
            return None
        directory.mkdir()
        rng = random.Random(0)
        labels = bytes(rng.randrange(classes) for _ in range(RECORDS))
        size = channels * height * width
        patterns = [rng.getrandbits(8 * size) for _ in range(classes)]
        is_gray = channels == 1
        with (directory / ("train-images-idx3-ubyte" if is_gray else "data_batch_1.bin")).open(
            "wb"
        ) as images:
            if is_gray:
                images.write(struct.pack(">4I", 0x803, RECORDS, height, width))
                (directory / "train-labels-idx1-ubyte").write_bytes(
                    struct.pack(">2I", 0x801, RECORDS) + labels
                )
            for label in labels:
                pixels = (patterns[label] & rng.getrandbits(8 * size)).to_bytes(size, "big")
                images.write((b"" if is_gray else bytes([label])) + pixels)
        return directory
