"""Gives a deploy net random weights, and saves it for the inference peers.

    torch_export.py NET.prototxt N,C,H,W

NET.onnx and NET.caffemodel hold the same weights, and NET.npz an input with PyTorch's outputs for it.
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy
import torch
from prototxt import read_training_layers
from torch import nn
from torch_net import Translation, get_layer_type

# Field numbers in Caffe's schema.
NET_LAYER, LAYER_NAME, LAYER_BLOB, BLOB_DATA, BLOB_SHAPE, SHAPE_DIM = 100, 1, 7, 5, 7, 1


def encode_varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + encode_varint(number >> 7)


def encode_field(number: int, content: bytes) -> bytes:
    return encode_varint(number << 3 | 2) + encode_varint(len(content)) + content


def encode_blob(values: Any) -> bytes:
    shape = encode_field(SHAPE_DIM, b"".join(map(encode_varint, values.shape)))
    return encode_field(
        LAYER_BLOB,
        encode_field(BLOB_SHAPE, shape) + encode_field(BLOB_DATA, values.detach().numpy().tobytes()),
    )


def encode_caffemodel(translation: Translation) -> bytes:
    layers = []
    for i, step in enumerate(translation.steps):
        kind = get_layer_type(step.layer)
        module = translation.steps[i - 1].operation if kind == "Scale" else step.operation
        if kind == "BatchNorm":
            blobs = [module.running_mean, module.running_var, torch.ones(1)]
        else:
            blobs = list(module.parameters()) if isinstance(module, nn.Module) else []
        name = encode_field(LAYER_NAME, step.layer.get_string("name").encode())
        layers.append(encode_field(NET_LAYER, name + b"".join(map(encode_blob, blobs))))
    return b"".join(layers)


class DeployModel(nn.Module):  # type: ignore[misc]
    def __init__(self, net: Path, images: Any) -> None:
        super().__init__()
        layers = read_training_layers(net)
        self.input = layers[0].get_string("top")
        self.translation = Translation(layers, {self.input: torch.cat([images, images])})
        self.layers = self.translation.modules
        # These keep the activations' magnitude constant across layers, so that denormals slow no peer.
        for module in self.layers:
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight)

    def forward(self, images: Any) -> Any:
        values = self.translation.forward({self.input: images})
        return tuple(values[name] for name in self.translation.outputs)


def main(path: str, shape: str) -> None:
    torch.manual_seed(0)
    net, images = Path(path), torch.rand(*map(int, shape.split(",")))
    model = DeployModel(net, images).eval()
    names = model.translation.outputs
    numpy.savez(net.with_suffix(".npz"), input=images, **dict(zip(names, model(images), strict=True)))
    net.with_suffix(".caffemodel").write_bytes(encode_caffemodel(model.translation))
    warnings.simplefilter("ignore", DeprecationWarning)
    onnx = str(net.with_suffix(".onnx"))
    torch.onnx.export(model, (images,), onnx, input_names=["input"], output_names=names, dynamo=False)


if __name__ == "__main__":
    with torch.no_grad():
        main(*sys.argv[1:])
