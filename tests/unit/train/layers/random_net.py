"""A random net under construction, and its solver. random_layers.py adds the layers.

Caffe's backward pass gives wrong gradients for some ways of joining layers. The sets below keep nets to the
ways in which it is right; docs/layers.md lists the others.
"""

import random
from functools import reduce
from operator import mul
from typing import Any, Sequence

# These do not read their top in the backward pass, so the next layer may overwrite it.
BACKWARD_IGNORES_TOP = {
    "Convolution",
    "Deconvolution",
    "InnerProduct",
    "Pooling",
    "BatchNorm",
    "Scale",
    "Bias",
}
BACKWARD_IGNORES_TOP |= {"PReLU", "Embed", "Crop", "Tile", "Im2col", "BatchReindex"}
# These still have what their backward pass needs after overwriting their bottom.
WORKS_IN_PLACE = {"ReLU", "Sigmoid", "TanH", "ELU", "Exp", "PReLU", "Dropout", "BatchNorm", "Scale", "Bias"}
# These do not write a bottom's gradient if propagate_down is false.
OBEYS_PROPAGATE_DOWN = {"Convolution", "Deconvolution", "InnerProduct", "Pooling", "ReLU", "Sigmoid", "TanH"}
OBEYS_PROPAGATE_DOWN |= {"Eltwise", "EuclideanLoss", "SoftmaxWithLoss", "Power", "Crop", "Tile", "Reduction"}
# The gradient of their top may alias another blob's, and Flatten would break that aliasing.
ALIASES_GRADIENT = {"Reshape", "Concat", "Slice", "Parameter", "RNN", "LSTM", "SPP"}
# These may get gradients for frozen blobs, which then count towards clip_gradients.
NEVER_FREEZES = {"Parameter", "RNN", "LSTM"}


def multiply_sizes(sizes: Sequence[int]) -> int:
    return reduce(mul, sizes, 1)


def format_fields(**values: Any) -> str:
    """Text format. None is left out, a dict is a message and a list is repeated."""
    parts = []
    for name, value in values.items():
        if isinstance(value, dict):
            inner = format_fields(**value)
            parts += [f"{name} {{ {inner} }}"] if inner or name == "shape" else []
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            parts += [f"{name} {{ {format_fields(**item)} }}" for item in value]
        elif isinstance(value, list):
            parts += [f"{name}: {value[0]!r}" if len(value) == 1 else f"{name}: {value!r}"] if value else []
        elif value is not None:
            parts.append(f"{name}: {str(value).lower() if isinstance(value, bool) else value}")
    return " ".join(parts)


class Blob:
    def __init__(self, name: str, shape: Sequence[int], producer_type: str, depends_on_params: bool) -> None:
        self.name, self.shape, self.producer_type = name, list(shape), producer_type
        self.depends_on_params = depends_on_params  # It depends on parameters.
        self.is_consumed = self.has_loss_weight = False


class RandomNet(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.case_seed = seed
        self.force_backward = self.sample_bool(0.5)
        self.phase = self.choice(["TRAIN", "TRAIN", "TEST"])
        self.iter_size = self.choice([1, 1, 2, 3])
        self.clips_gradients = self.sample_bool(0.3)
        self.lines: list[str] = []
        self.blobs: list[Blob] = []  # Those that later layers may read.

    def sample_bool(self, probability: float) -> bool:
        return self.random() < probability

    def sample_optional(self, *choices: Any) -> Any:
        """One of the choices or, about half of the time, None for the default."""
        return self.choice(choices) if self.sample_bool(0.55) else None

    def sample_float(self, low: float, high: float) -> Any:
        return self.sample_optional(round(self.uniform(low, high), 2))

    def sample_engine(self) -> Any:
        return "CAFFE" if self.sample_bool(0.1) else None

    def sample_axis_setting(self, axis: int, blob: Blob, default: "int | None" = 1) -> "int | None":
        if axis == default and self.sample_bool(0.6):
            return None
        return axis - len(blob.shape) if self.sample_bool(0.3) else axis

    def sample_factors(self, count: int, axes: int) -> "list[int]":
        shape, prime = [1] * axes, 2
        while count > 1:
            if count % prime:
                prime += 1
            else:
                count //= prime
                shape[min(self.sample(range(axes), min(axes, 2)), key=shape.__getitem__)] *= prime
        return shape

    def sample_param_specs(self, layer_type: str, count: int) -> "list[dict[str, Any]]":
        may_freeze = not (self.clips_gradients and (self.force_backward or layer_type in NEVER_FREEZES))
        rates = [0.5, 2, 0] if may_freeze else [0.5, 2]
        return [
            dict(lr_mult=self.sample_optional(*rates), decay_mult=self.sample_optional(0, 3))
            for _ in range(count)
        ]

    def add_layer(
        self, layer_type: str, bottoms: "list[Blob]", *shapes: Sequence[int], blobs: int = 0, **settings: Any
    ) -> "list[Blob]":
        """Appends a layer with that many parameter blobs and a top of each shape."""
        name = f"l{len(self.lines)}"
        names = settings.pop("top", [name + "abcd"[index] for index in range(len(shapes))])
        depends_on_params = blobs > 0 or any(bottom.depends_on_params for bottom in bottoms)
        if layer_type in WORKS_IN_PLACE and self.may_overwrite(bottoms) and self.sample_bool(0.7):
            names = [bottoms[0].name]
            self.blobs.remove(bottoms[0])
        elif (
            layer_type in OBEYS_PROPAGATE_DOWN and "propagate_down" not in settings and self.sample_bool(0.08)
        ):
            settings["propagate_down"] = [
                bottom.depends_on_params and self.sample_bool(0.4) for bottom in bottoms
            ]
        if blobs and "param" not in settings and self.sample_bool(0.4):
            settings["param"] = self.sample_param_specs(layer_type, self.randint(1, blobs))
        tops = [
            Blob(names[index], shape, layer_type, depends_on_params) for index, shape in enumerate(shapes)
        ]
        may_have_loss_weight = (
            layer_type in BACKWARD_IGNORES_TOP and names == [name + "a"] and "loss_weight" not in settings
        )
        if may_have_loss_weight and self.sample_bool(0.08):
            settings["loss_weight"] = self.choice([0.05, -0.1])
            tops[0].has_loss_weight = True
        for bottom in bottoms:
            bottom.is_consumed = True
        self.blobs += tops
        text = format_fields(
            name=[name], type=[layer_type], bottom=[blob.name for blob in bottoms], top=names, **settings
        )
        self.lines.append(f"layer {{ {text} }}".replace("True", "true").replace("False", "false"))
        return tops

    def may_overwrite(self, bottoms: "list[Blob]") -> bool:
        first = bottoms[0]
        return first.producer_type in BACKWARD_IGNORES_TOP and not (
            first.is_consumed or first.has_loss_weight or first in bottoms[1:]
        )

    def retire_blobs(self, *blobs: Blob) -> None:
        """Keeps later layers from reading these."""
        for blob in blobs:
            self.blobs.remove(blob)

    def add_integer_input(self, shape: Sequence[int], limit: int) -> Blob:
        """An input of integers below the limit, which its name gives."""
        name = f"below{limit}_{len(self.lines)}"
        (blob,) = self.add_layer(
            "Input", [], shape, top=[name], input_param=dict(shape=dict(dim=list(shape)))
        )
        self.retire_blobs(blob)
        return blob

    def add_input(self, shape: Sequence[int]) -> Blob:
        return self.add_layer("Input", [], shape, input_param=dict(shape=dict(dim=list(shape))))[0]

    def add_source(self, shape: Sequence[int]) -> Blob:
        # Parameter's gradient does not add up over passes.
        if self.iter_size == 1 and self.sample_bool(0.3):
            settings = dict(shape=dict(dim=list(shape)))
            return self.add_layer("Parameter", [], shape, blobs=1, parameter_param=settings)[0]
        return self.add_input(shape)

    def add_reshape(self, blob: Blob, shape: Sequence[int]) -> Blob:
        return self.add_layer("Reshape", [blob], shape, reshape_param=dict(shape=dict(dim=list(shape))))[0]

    def pick_blob(self, min_axes: int = 1, max_axes: int = 6) -> Blob:
        """A blob with that many axes, usually a recent one."""
        usable = [blob for blob in self.blobs if 1 < multiply_sizes(blob.shape) <= 700]
        blob = usable[-1] if self.sample_bool(0.65) else self.choice(usable)
        if min_axes <= len(blob.shape) <= max_axes:
            return blob
        return self.add_reshape(
            blob, self.sample_factors(multiply_sizes(blob.shape), self.randint(min_axes, min(max_axes, 5)))
        )

    def get_blob_with_shape(self, shape: Sequence[int]) -> Blob:
        """A blob of that shape: one that is there, a projection of one, or a new source."""
        same = [blob for blob in self.blobs if blob.shape == list(shape)]
        if same and self.sample_bool(0.8 if len(same) > 1 else 0.2):
            return self.choice(same)
        count = multiply_sizes(shape)
        if count > 40 or not shape or self.sample_bool(0.5):
            return self.add_source(shape)
        settings = dict(num_output=count, axis=0)
        (flat,) = self.add_layer(
            "InnerProduct", [self.pick_blob()], [count], blobs=2, inner_product_param=settings
        )
        return self.add_reshape(flat, shape)

    def add_losses_to_unconsumed_blobs(self) -> None:
        """Gives each value that no layer reads a gradient of its own."""
        for blob in [blob for blob in self.blobs if not blob.is_consumed]:
            settings = dict(loss_weight=self.choice([1, 0.5, -0.3]), eltwise_param=dict(operation="PROD"))
            self.add_layer(
                "Eltwise", [blob, self.add_input(blob.shape)], blob.shape, propagate_down=None, **settings
            )

    def format_solver(self) -> str:
        method = self.choice(["SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"])
        policies: dict[str, dict[str, Any]] = {
            "fixed": {},
            "step": dict(gamma=0.5, stepsize=self.randint(1, 3)),
            "exp": dict(gamma=0.8),
            "inv": dict(gamma=0.3, power=0.75),
            "multistep": dict(gamma=0.4, stepvalue=sorted(self.sample(range(1, 6), 2))),
            "poly": dict(power=self.choice([0.5, 2])),
            "sigmoid": dict(gamma=self.choice([-0.7, 0.7]), stepsize=2),
        }
        policy = self.choice(sorted(policies))
        return format_fields(
            type=[method],
            base_lr=self.choice([0.1, 0.3] if method == "AdaDelta" else [0.005, 0.02]),
            max_iter=self.randint(5, 9),
            lr_policy=[policy],
            momentum=None if method in ("AdaGrad", "RMSProp") else self.choice([0, 0.5, 0.9]),
            momentum2=self.sample_optional(0.9) if method == "Adam" else None,
            rms_decay=self.sample_optional(0.8) if method == "RMSProp" else None,
            delta=None if method in ("SGD", "Nesterov") else self.choice([None, 1e-3, 1e-2, 1e-2]),
            weight_decay=self.sample_optional(0.05, 0.3),
            regularization_type=self.sample_optional(["L1"], ["L2"]),
            clip_gradients=self.choice([0.5, 3, 20]) if self.clips_gradients else None,
            iter_size=self.iter_size,
            **policies[policy],
        )

    def format_case(self) -> str:
        state = dict(phase=self.phase, level=2, stage=["on"])
        head = format_fields(
            name=[f"seed {self.case_seed}"], force_backward=self.force_backward or None, state=state
        )
        return "\n".join([head, *self.lines, "#! " + self.format_solver()])
