"""Translates a Caffe net into PyTorch, with random input and the solver step that `train time` takes."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch_ssd
from prototxt import Message, read_net, read_training_layers
from torch import nn
from torch.nn import functional

Operation = Callable[..., Any]


def get_height_width(settings: Message, name: str, prefix: str, default: int) -> tuple[int, int]:
    sizes = [int(word) for word in settings.get_strings(name)] or [default]
    return settings.get_int(f"{prefix}_h", sizes[0]), settings.get_int(f"{prefix}_w", sizes[-1])


def get_window_options(settings: Message) -> dict[str, tuple[int, int]]:
    return {
        "kernel_size": get_height_width(settings, "kernel_size", "kernel", 1),
        "stride": get_height_width(settings, "stride", "stride", 1),
        "padding": get_height_width(settings, "pad", "pad", 0),
    }


def create_convolution(layer: Message, shape: list[int]) -> Any:
    settings = layer.get_child("convolution_param")
    return (nn.ConvTranspose2d if get_layer_type(layer) == "Deconvolution" else nn.Conv2d)(
        shape[1],
        settings.get_int("num_output"),
        dilation=settings.get_int("dilation", 1),
        groups=settings.get_int("group", 1),
        bias=settings.get_string("bias_term") != "false",
        **get_window_options(settings),
    )


def create_inner_product(layer: Message, shape: list[int]) -> Any:
    settings = layer.get_child("inner_product_param")
    outputs, bias = settings.get_int("num_output"), settings.get_string("bias_term") != "false"
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape[1:]), outputs, bias))


def create_batch_norm(layer: Message, shape: list[int]) -> Any:
    """It also does the work of the Scale layer that follows Caffe's."""
    module = (nn.BatchNorm2d if len(shape) == 4 else nn.BatchNorm1d)(shape[1])
    return module.train(layer.get_child("batch_norm_param").get_string("use_global_stats") != "true")


def create_pooling(layer: Message, _shape: list[int]) -> Any:
    settings = layer.get_child("pooling_param")
    is_average = settings.get_string("pool") == "AVE"
    if settings.get_string("global_pooling") == "true":
        return (nn.AdaptiveAvgPool2d if is_average else nn.AdaptiveMaxPool2d)(1)
    return (nn.AvgPool2d if is_average else nn.MaxPool2d)(ceil_mode=True, **get_window_options(settings))


def create_lrn(layer: Message, _shape: list[int]) -> Any:
    settings = layer.get_child("lrn_param")
    size = settings.get_int("local_size", 5)
    alpha, beta = settings.get_float("alpha", 1), settings.get_float("beta", 0.75)
    if settings.get_string("norm_region") != "WITHIN_CHANNEL":
        return nn.LocalResponseNorm(size, alpha, beta, settings.get_float("k", 1))

    def normalize_within_channel(images: Any) -> Any:
        mean_square = functional.avg_pool2d(images.square(), size, stride=1, padding=size // 2)
        return images * mean_square.mul(alpha).add(1).pow(-beta)

    return normalize_within_channel


def create_permute(layer: Message, _shape: list[int]) -> Any:
    order = [int(word) for word in layer.get_child("permute_param").get_strings("order")]
    return lambda values: values.permute(order)


def create_concat(layer: Message, _shape: list[int]) -> Any:
    axis = layer.get_child("concat_param").get_int("axis", 1)
    return lambda *parts: torch.cat(parts, axis)


def compute_softmax_loss(scores: Any, labels: Any) -> Any:
    return functional.cross_entropy(scores.flatten(1), labels)


def compute_euclidean_loss(values: Any, targets: Any) -> Any:
    return functional.mse_loss(values, targets, reduction="sum") / (2 * len(values))


LAYER_FACTORIES: dict[str, Callable[[Message, list[int]], Any]] = {
    "Convolution": create_convolution,
    "Deconvolution": create_convolution,
    "InnerProduct": create_inner_product,
    "Pooling": create_pooling,
    "LRN": create_lrn,
    "ReLU": lambda layer, _: nn.ReLU(inplace=layer.get_string("top") == layer.get_string("bottom")),
    "ReLU6": lambda layer, _: nn.ReLU6(inplace=layer.get_string("top") == layer.get_string("bottom")),
    "Sigmoid": lambda *_: nn.Sigmoid(),
    "Dropout": lambda layer, _: nn.Dropout(layer.get_child("dropout_param").get_float("dropout_ratio", 0.5)),
    "BatchNorm": create_batch_norm,
    "Scale": lambda *_: nn.Identity(),
    "Eltwise": lambda *_: torch.add,
    "Concat": create_concat,
    "Flatten": lambda *_: nn.Flatten(),
    "Permute": create_permute,
    "Normalize": lambda _, shape: torch_ssd.Normalize(shape[1]),
    "PriorBox": lambda layer, _: functools.partial(
        torch_ssd.compute_prior_boxes, layer.get_child("prior_box_param")
    ),
    "MultiBoxLoss": lambda layer, _: functools.partial(
        torch_ssd.compute_multibox_loss, layer.get_child("multibox_loss_param")
    ),
    "SoftmaxWithLoss": lambda *_: compute_softmax_loss,
    "EuclideanLoss": lambda *_: compute_euclidean_loss,
}


def get_layer_type(layer: Message) -> str:
    """The layer's type, as the present syntax spells it."""
    type_name = layer.get_string("type")
    return next((kind for kind in LAYER_FACTORIES if kind.upper() == type_name.replace("_", "")), type_name)


def generate_inputs(net: Path, shape: tuple[int, ...], layout: Any) -> dict[str, Any]:
    definition, first = read_net(net), read_training_layers(net)[0]
    images = torch.rand(shape).to(memory_format=layout)
    images.requires_grad_(definition.get_string("force_backward") == "true")
    if definition.get_string("input"):
        return {definition.get_string("input"): images}
    labels = (
        torch_ssd.generate_ground_truth(shape[0])
        if get_layer_type(first) == "AnnotatedData"
        else torch.arange(shape[0]) % 2
    )
    return dict(zip(first.get_strings("top"), (images, labels), strict=True))


@dataclass
class Step:
    layer: Message
    operation: Any
    bottoms: list[str]
    top: str
    dead_blobs: list[str] = field(default_factory=list)


def freeze_parameters(module: Any, layer: Message) -> None:
    for values, rule in zip(module.parameters(), layer.get_children("param"), strict=False):
        values.requires_grad_(rule.get_float("lr_mult", 1) != 0)


class Translation:
    """Holds no more tensors, and makes no more, than a module written by hand would."""

    def __init__(self, layers: list[Message], inputs: dict[str, Any]) -> None:
        self.steps: list[Step] = []
        self.constants: dict[str, Any] = {}
        # Two samples suffice for shape inference, and are the minimum for batch normalization.
        blobs = {name: values[:2] for name, values in inputs.items()}
        for layer in layers:
            if get_layer_type(layer) not in ("Data", "AnnotatedData", "Input", "Accuracy"):
                self.add_layer(layer, blobs)
        self.losses = [step.top for step in self.steps if get_layer_type(step.layer).endswith("Loss")]
        self.modules = nn.ModuleList(s.operation for s in self.steps if isinstance(s.operation, nn.Module))
        last_steps = {name: step for step in self.steps for name in [*step.bottoms, step.top]}
        self.outputs = [name for name, step in last_steps.items() if name == step.top]
        for name in last_steps.keys() - self.outputs:
            last_steps[name].dead_blobs.append(name)
        self.make_sums_in_place()

    def add_layer(self, layer: Message, blobs: dict[str, Any]) -> None:
        kind, bottoms, top = (
            get_layer_type(layer),
            layer.get_strings("bottom"),
            layer.get_string("top", layer.get_string("name")),
        )
        if kind not in LAYER_FACTORIES:
            raise ValueError(f"{__file__} cannot translate a {kind} layer")
        operation = LAYER_FACTORIES[kind](layer, list(blobs[bottoms[0]].shape))
        if kind == "Scale":
            if not self.steps or get_layer_type(self.steps[-1].layer) != "BatchNorm":
                raise ValueError(f"{__file__} translates a Scale layer only right after a BatchNorm")
            freeze_parameters(self.steps[-1].operation, layer)
        elif kind != "BatchNorm" and isinstance(operation, nn.Module):
            freeze_parameters(operation, layer)
        blobs[top] = operation(*(blobs[name] for name in bottoms))
        if kind == "PriorBox" or all(name in self.constants for name in bottoms):
            self.constants[top] = blobs[top]
        else:
            self.steps.append(Step(layer, operation, bottoms, top))

    def make_sums_in_place(self) -> None:
        """A residual sum overwrites the normalised branch, which the backward pass does not need."""
        for previous, step in zip(self.steps, self.steps[1:], strict=False):
            kinds = get_layer_type(previous.layer), get_layer_type(step.layer)
            if kinds == ("Scale", "Eltwise") and previous.top in step.dead_blobs:
                step.bottoms.sort(key=previous.top.__ne__)
                step.operation = torch.Tensor.add_

    def forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        values = self.constants | inputs
        for step in self.steps:
            values[step.top] = step.operation(*[values[name] for name in step.bottoms])
            for name in step.dead_blobs:
                del values[name]
        return values

    def compute_loss(self, inputs: dict[str, Any]) -> Any:
        values = self.forward(inputs)
        if not self.losses:
            return values[self.steps[-1].top].sum()
        return sum([values[name] for name in self.losses[1:]], values[self.losses[0]])


class Trainer:
    def __init__(self, net: Path, shape: tuple[int, ...], channels_last: bool, device: str = "cpu") -> None:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        with torch.device(device), torch.no_grad():
            self.inputs = generate_inputs(net, shape, layout)
            translation = Translation(read_training_layers(net), self.inputs)
        self.compute_loss: Operation = translation.compute_loss
        modules = translation.modules.to(memory_format=layout)
        self.parameters = [values for values in modules.parameters() if values.requires_grad]
        # A learning rate of 0 costs the same arithmetic, and no net can diverge at it.
        self.optimizer = torch.optim.SGD(self.parameters, lr=0, momentum=0.9, weight_decay=5e-4, fused=True)

    def step(self) -> None:
        self.optimizer.zero_grad(set_to_none=True)
        for values in self.inputs.values():
            values.grad = None
        self.compute_loss(self.inputs).backward()
        self.optimizer.step()
