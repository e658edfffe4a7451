"""Makes a random net from a seed. Each function here appends a layer, with settings that suit its bottoms."""

from typing import Any, Callable

from random_net import ALIASES_GRADIENT, Blob, RandomNet, format_fields, multiply_sizes

LayerGenerator = Callable[[RandomNet], Any]
GENERATORS: "list[LayerGenerator]" = []
NO_FORCE_BACKWARD_GENERATORS: "list[LayerGenerator]" = []  # Caffe aborts on these under force_backward.


def register_generator(
    weight: int = 1, group: "list[LayerGenerator]" = GENERATORS
) -> "Callable[[LayerGenerator], LayerGenerator]":
    def register(function: LayerGenerator) -> LayerGenerator:
        group.extend([function] * weight)
        return function

    return register


def add_elementwise(net: RandomNet, layer_type: str, x: Blob, **settings: Any) -> Blob:
    return net.add_layer(layer_type, [x], x.shape, **settings)[0]


@register_generator(6)
def add_activation(net: RandomNet) -> None:
    choices: dict[str, dict[str, Any]] = {
        "ReLU": dict(relu_param=dict(negative_slope=net.sample_float(0, 0.5), engine=net.sample_engine())),
        "Sigmoid": dict(sigmoid_param=dict(engine=net.sample_engine())),
        "TanH": dict(tanh_param=dict(engine=net.sample_engine())),
        "ELU": dict(elu_param=dict(alpha=net.sample_float(0, 2))),
        "Exp": dict(
            exp_param=dict(
                base=net.sample_float(0.5, 3), scale=net.sample_float(-1, 1), shift=net.sample_float(-1, 1)
            )
        ),
        "Power": dict(
            power_param=dict(
                power=net.sample_optional(0, 2, 3),
                scale=net.sample_float(-1, 1),
                shift=net.sample_float(-1, 1),
            )
        ),
        "AbsVal": {},
        "BNLL": {},
    }
    layer_type = net.choice([*choices, "ReLU", "ReLU"])
    add_elementwise(net, layer_type, net.pick_blob(), **choices[layer_type])


@register_generator(2)
def add_positive_domain_function(net: RandomNet) -> None:
    x = add_elementwise(net, "Sigmoid", net.pick_blob())
    affine = dict(scale=net.sample_float(0.2, 2), shift=net.sample_float(0, 1))
    if net.sample_bool(0.5):
        add_elementwise(net, "Log", x, log_param=dict(base=net.sample_optional(0.5, 2, 10), **affine))
    else:
        add_elementwise(net, "Power", x, power_param=dict(power=net.choice([-1, -0.5, 0.5, 1.7]), **affine))


@register_generator()
def add_dropout(net: RandomNet) -> None:
    """Only where it draws no random numbers."""
    phase = net.sample_optional("TRAIN", "TEST")
    ratio = net.sample_float(0.1, 0.9) if (phase or net.phase) == "TEST" else 0
    add_elementwise(net, "Dropout", net.pick_blob(), phase=phase, dropout_param=dict(dropout_ratio=ratio))


@register_generator()
def add_prelu(net: RandomNet) -> None:
    add_elementwise(
        net, "PReLU", net.pick_blob(2, 4), blobs=1, prelu_param=dict(channel_shared=net.sample_optional(True))
    )


@register_generator()
def add_softmax(net: RandomNet) -> None:
    x = net.pick_blob()
    axis = net.sample_axis_setting(net.randrange(len(x.shape)), x)
    add_elementwise(net, "Softmax", x, softmax_param=dict(axis=axis, engine=net.sample_engine()))


def can_accumulate_scale_gradient(net: RandomNet, x: Blob, axis: int) -> bool:
    """The gradient of Caffe's factors adds up over passes only if an earlier axis has several entries."""
    return net.iter_size == 1 or multiply_sizes(x.shape[:axis]) > 1


@register_generator(2)
def add_batch_norm(net: RandomNet) -> None:
    use_global_stats, fraction, eps = (
        net.sample_optional(True, False),
        net.sample_float(0.1, 0.9),
        net.sample_optional(0.01, 0.3),
    )
    x = net.pick_blob(2)
    # A tiny eps magnifies rounding. For two values Caffe's cancels exactly, so perturbing would not show it.
    eps = eps or (0.01 if multiply_sizes(x.shape) == 2 * x.shape[1] else None)
    settings = dict(use_global_stats=use_global_stats, moving_average_fraction=fraction, eps=eps)
    x = add_elementwise(net, "BatchNorm", x, blobs=3, param=None, batch_norm_param=settings)
    if net.sample_bool(0.5) and can_accumulate_scale_gradient(net, x, 1):
        x = add_elementwise(net, "Scale", x, blobs=2, scale_param=dict(bias_term=True))
    if net.sample_bool(0.4):
        add_elementwise(net, "ReLU", x)


@register_generator()
def add_lrn(net: RandomNet) -> None:
    settings = dict(
        local_size=net.sample_optional(1, 3, 7),
        alpha=net.sample_float(0.1, 2),
        beta=net.sample_float(0.2, 1.2),
    )
    settings.update(
        k=net.sample_float(0.5, 2),
        norm_region=net.sample_optional("WITHIN_CHANNEL"),
        engine=net.sample_engine(),
    )
    add_elementwise(net, "LRN", net.pick_blob(4, 4), lrn_param=settings)


@register_generator()
def add_mvn(net: RandomNet) -> None:
    settings = dict(normalize_variance=net.sample_optional(False), across_channels=net.sample_optional(True))
    x = net.pick_blob(2, 4)
    net.add_layer(
        "MVN", [x], (x.shape + [1, 1])[:4], mvn_param=dict(eps=net.sample_optional(1e-4, 0.1), **settings)
    )


@register_generator(3)
def add_scale_or_bias(net: RandomNet) -> None:
    x, layer_type = net.pick_blob(), net.choice(["Scale", "Bias"])
    axis = net.randrange(len(x.shape))
    span = net.randint(0, len(x.shape) - axis)
    shape = x.shape[axis : axis + span]
    settings = dict(
        axis=net.sample_axis_setting(axis, x),
        bias_term=net.sample_optional(True) if layer_type == "Scale" else None,
    )
    from_bottom = net.sample_bool(0.4) or (
        layer_type == "Scale" and not can_accumulate_scale_gradient(net, x, axis)
    )
    if not from_bottom:
        settings["num_axes"] = -1 if axis + span == len(x.shape) and net.sample_bool(0.5) else span
    bottoms = [x, net.get_blob_with_shape(shape)] if from_bottom else [x]
    blobs = (not from_bottom) + bool(settings["bias_term"])
    net.add_layer(layer_type, bottoms, x.shape, blobs=blobs, **{layer_type.lower() + "_param": settings})


def format_window(net: RandomNet, listed: bool, **sizes: "list[int]") -> "dict[str, Any]":
    """Each of kernel, stride, pad and dilation as one number, a list, or height and width."""
    settings: dict[str, Any] = {}
    for name, values in sizes.items():
        field = "kernel_size" if name == "kernel" else name
        if len(set(values)) == 1 and net.sample_bool(0.8):
            is_default = name != "kernel" and values[0] == (name != "pad")
            settings[field] = None if is_default else values[0]
        elif len(values) == 2 and name != "dilation" and (not listed or net.sample_bool(0.5)):
            settings[name + "_h"], settings[name + "_w"] = values
        else:
            settings[field] = values
    return settings


def sample_sizes(net: RandomNet, axes: int, *choices: int) -> "list[int]":
    return (
        [net.choice(choices)] * axes if net.sample_bool(0.5) else [net.choice(choices) for _ in range(axes)]
    )


def sample_window(net: RandomNet, sizes: "list[int]", inverse: bool) -> "tuple[dict[str, Any], list[int]]":
    """The settings of a convolution over those sizes, and the sizes that it yields."""
    while True:
        kernel, stride = (
            sample_sizes(net, len(sizes), 1, 2, 3, 3, 5),
            sample_sizes(net, len(sizes), 1, 1, 2, 3),
        )
        pad, dilation = sample_sizes(net, len(sizes), 0, 0, 1, 2), sample_sizes(net, len(sizes), 1, 1, 1, 2)
        result = []
        for i, size in enumerate(sizes):
            excess = dilation[i] * (kernel[i] - 1) + 1 - 2 * pad[i]
            result.append((size - 1) * stride[i] + excess if inverse else (size - excess) // stride[i] + 1)
        if (
            min(result) > 0
            and multiply_sizes(result) <= 2 * multiply_sizes(sizes) + 30
            and multiply_sizes(kernel) <= 27
        ):
            return format_window(net, True, kernel=kernel, stride=stride, pad=pad, dilation=dilation), result


def add_with_shared_params(
    net: RandomNet, layer_type: str, x: Blob, shape: "list[int]", blobs: int, **settings: Any
) -> None:
    """Adds the layer and sometimes a second that shares its parameters."""
    if net.sample_bool(0.25):
        settings["param"] = net.sample_param_specs(layer_type, net.randint(1, blobs))
        for index, spec in enumerate(settings["param"]):
            spec.update(name=[f"p{len(net.lines)}_{index}"], share_mode=net.sample_optional("PERMISSIVE"))
        x.is_consumed = True
        net.add_layer(layer_type, [net.get_blob_with_shape(x.shape)], shape, blobs=blobs, **settings)
    net.add_layer(layer_type, [x], shape, blobs=blobs, **settings)


@register_generator(8)
def add_convolution(net: RandomNet) -> None:
    layer_type = net.choice(["Convolution"] * 4 + ["Deconvolution"] * 2 + ["Im2col"])
    x = net.pick_blob(4, 4) if net.sample_bool(0.6) else net.pick_blob(2)
    axes = len(x.shape)
    axis = 1 if axes > 2 and net.sample_bool(0.75) else net.randrange(axes - 1)
    settings, sizes = sample_window(net, x.shape[axis + 1 :], layer_type == "Deconvolution")
    settings.update(axis=net.sample_axis_setting(axis, x), force_nd_im2col=net.sample_bool(0.1) or None)
    channels = x.shape[axis]
    if layer_type == "Im2col":
        kernel = settings.get("kernel_size") or [settings["kernel_h"], settings["kernel_w"]]
        channels *= multiply_sizes(kernel) if isinstance(kernel, list) else kernel ** len(sizes)
        net.add_layer(layer_type, [x], x.shape[:axis] + [channels] + sizes, convolution_param=settings)
        return
    group = net.sample_optional(*[count for count in range(1, 9) if channels % count == 0])
    outputs = (group or 1) * net.choice([1, 2, 3] if group else [1, 2, 3, 5, 9])
    settings.update(
        num_output=outputs,
        group=group,
        bias_term=net.sample_optional(False, True),
        engine=net.sample_engine(),
    )
    shape, blobs = x.shape[:axis] + [outputs] + sizes, 1 + (settings["bias_term"] is not False)
    if net.sample_bool(0.1):
        net.add_layer(
            layer_type,
            [x, net.get_blob_with_shape(x.shape)],
            shape,
            shape,
            blobs=blobs,
            convolution_param=settings,
        )
    else:
        add_with_shared_params(net, layer_type, x, shape, blobs, convolution_param=settings)


def compute_pooled_sizes(
    sizes: "list[int]", kernel: "list[int]", stride: "list[int]", pad: "list[int]"
) -> "list[int]":
    """Holds a 0 if a window would miss the input."""
    result = []
    for i, size in enumerate(sizes):
        last = -((kernel[i] - size - 2 * pad[i]) // stride[i])
        last -= any(pad) and last * stride[i] >= size + pad[i]
        fits = pad[i] < kernel[i] and last >= 0 and last * stride[i] < size + pad[i]
        result.append(last + 1 if fits else 0)
    return result


@register_generator(4)
def add_pooling(net: RandomNet) -> None:
    x, sizes = net.pick_blob(4, 4), [0]
    while not all(sizes):
        kernel, stride = sample_sizes(net, 2, 1, 2, 3, 4), sample_sizes(net, 2, 1, 2, 3)
        pad = sample_sizes(net, 2, 0, 0, 1, 2)
        sizes = compute_pooled_sizes(x.shape[2:], kernel, stride, pad)
    settings = format_window(net, False, kernel=kernel, stride=stride, pad=pad)
    if net.sample_bool(0.15):
        settings, sizes = dict(global_pooling=True), [1, 1]
    settings.update(pool=net.sample_optional("MAX", "AVE", "AVE", "AVE"), engine=net.sample_engine())
    has_mask = settings["pool"] != "AVE" and net.sample_bool(0.3)
    tops = net.add_layer("Pooling", [x], *[x.shape[:2] + sizes] * (1 + has_mask), pooling_param=settings)
    net.retire_blobs(*tops[1:])


@register_generator()
def add_spp(net: RandomNet) -> None:
    x, height, count = net.pick_blob(4, 4), 0, 0
    for bins in [1, 2, 4][: net.randint(1, 3)]:
        kernel = [-(-size // bins) for size in x.shape[2:]]
        pad = [(kernel[i] * bins - x.shape[2 + i] + 1) // 2 for i in (0, 1)]
        level = multiply_sizes(compute_pooled_sizes(x.shape[2:], kernel, kernel, pad))
        if not level:
            break
        height, count = height + 1, count + level
    shape = x.shape[:2] + [1, 1] if height == 1 else [x.shape[0], x.shape[1] * count]
    settings = dict(pyramid_height=height, pool=net.sample_optional("AVE"), engine=net.sample_engine())
    net.add_layer("SPP", [x], shape, spp_param=settings)


@register_generator(3)
def add_inner_product(net: RandomNet) -> None:
    x, outputs, bias = net.pick_blob(), net.randint(1, 12), net.sample_optional(False, True)
    axis = net.randrange(len(x.shape))
    settings = dict(
        num_output=outputs,
        axis=net.sample_axis_setting(axis, x),
        transpose=net.sample_optional(True),
        bias_term=bias,
    )
    shape = x.shape[:axis] + [outputs]
    add_with_shared_params(
        net, "InnerProduct", x, shape, 1 + (bias is not False), inner_product_param=settings
    )


@register_generator(2, NO_FORCE_BACKWARD_GENERATORS)
def add_embed(net: RandomNet) -> None:
    vocabulary_size, outputs, bias = net.randint(1, 7), net.randint(1, 6), net.sample_optional(False)
    x = net.add_integer_input(net.sample_factors(net.choice([4, 6, 12]), net.randint(1, 4)), vocabulary_size)
    settings = dict(num_output=outputs, input_dim=vocabulary_size, bias_term=bias)
    net.add_layer("Embed", [x], x.shape + [outputs], blobs=1 + (bias is None), embed_param=settings)


@register_generator(3)
def add_recurrent(net: RandomNet) -> None:
    x, layer_type, width = net.pick_blob(3, 4), net.choice(["RNN", "LSTM"]), net.randint(1, 5)
    while x.shape[0] > 6:
        x = net.get_blob_with_shape([net.randint(1, 4), net.randint(1, 3), net.randint(1, 4)])
    streams, static, exposed = x.shape[1], net.sample_bool(0.4), net.sample_optional(True, False)
    bottoms = [x, net.add_integer_input(x.shape[:2], 2)]
    bottoms += (
        [net.get_blob_with_shape([streams, *net.sample_factors(6, net.randint(1, 3))])] if static else []
    )
    states = [[1, streams, width]] * (0 if not exposed else 1 if layer_type == "RNN" else 2)
    bottoms += [net.get_blob_with_shape(shape) for shape in states]
    blobs = static + (5 if layer_type == "RNN" else 3)
    settings = dict(num_output=width, expose_hidden=exposed)
    net.add_layer(layer_type, bottoms, x.shape[:2] + [width], *states, blobs=blobs, recurrent_param=settings)


@register_generator()
def add_lstm_unit(net: RandomNet) -> None:
    streams, width = net.randint(1, 3), net.randint(1, 4)
    cell = [1, streams, width]
    bottoms = [
        net.get_blob_with_shape(cell),
        net.get_blob_with_shape([1, streams, 4 * width]),
        net.add_integer_input([1, streams], 2),
    ]
    net.add_layer("LSTMUnit", bottoms, cell, cell)


@register_generator(3)
def add_eltwise(net: RandomNet) -> None:
    x, operation = net.pick_blob(), net.sample_optional("PROD", "MAX", "MAX", "PROD", "SUM")
    bottoms = [x] + [net.get_blob_with_shape(x.shape) for _ in range(net.choice([1, 1, 2, 3]))]
    coefficients = (
        net.sample_optional([net.choice([-1, 0.5, 1, 2]) for _ in bottoms]) if operation is None else None
    )
    stable = net.sample_optional(False) if operation == "PROD" else None
    settings = dict(operation=operation, coeff=coefficients, stable_prod_grad=stable)
    net.add_layer("Eltwise", bottoms, x.shape, eltwise_param=settings)


def replace_axis_size(shape: "list[int]", axis: int, size: int) -> "list[int]":
    return shape[:axis] + [size] + shape[axis + 1 :]


@register_generator(2)
def add_concat(net: RandomNet) -> None:
    x = net.pick_blob()
    axis = net.randrange(len(x.shape))
    sizes = [net.choice([1, 2, x.shape[axis]]) for _ in range(net.choice([0, 1, 1, 1, 2]))]
    bottoms = [x] + [net.get_blob_with_shape(replace_axis_size(x.shape, axis, size)) for size in sizes]
    net.shuffle(bottoms)
    settings = dict(concat_dim=axis) if net.sample_bool(0.2) else dict(axis=net.sample_axis_setting(axis, x))
    net.add_layer(
        "Concat", bottoms, replace_axis_size(x.shape, axis, x.shape[axis] + sum(sizes)), concat_param=settings
    )


@register_generator(2)
def add_slice(net: RandomNet) -> None:
    x = net.pick_blob()
    axis = net.randrange(len(x.shape))
    size = x.shape[axis]
    count = min(size, net.randint(2, 3))
    even = size % count == 0 and net.sample_bool(0.6)
    points = (
        list(range(0, size, size // count))[1:] if even else sorted(net.sample(range(1, size), count - 1))
    )
    edges = [0, *points, size]
    settings = dict(slice_dim=axis) if net.sample_bool(0.2) else dict(axis=net.sample_axis_setting(axis, x))
    shapes = [replace_axis_size(x.shape, axis, edges[i + 1] - edges[i]) for i in range(count)]
    net.add_layer("Slice", [x], *shapes, slice_param=dict(slice_point=None if even else points, **settings))


@register_generator()
def add_split(net: RandomNet) -> None:
    x = net.pick_blob()
    tops = net.add_layer("Split", [x], *[x.shape] * net.randint(1, 3))
    if len(tops) > 1 and net.sample_bool(0.6):
        net.add_layer("Silence", tops[1:])


@register_generator()
def add_tile(net: RandomNet) -> None:
    x, tiles = net.pick_blob(), net.randint(1, 3)
    axis = net.randrange(len(x.shape))
    shape = replace_axis_size(x.shape, axis, x.shape[axis] * tiles)
    net.add_layer("Tile", [x], shape, tile_param=dict(axis=net.sample_axis_setting(axis, x), tiles=tiles))


@register_generator(2)
def add_crop(net: RandomNet) -> None:
    x = net.pick_blob()
    axis = net.randrange(len(x.shape))
    sizes = [net.randint((size + 1) // 2, size) for size in x.shape[axis:]]
    offsets = [net.randint(0, x.shape[axis + i] - size) for i, size in enumerate(sizes)]
    settings = dict(
        axis=net.sample_axis_setting(axis, x, 2), offset=net.choice([None, min(offsets), offsets, offsets])
    )
    net.add_layer(
        "Crop", [x, net.get_blob_with_shape([1] * axis + sizes)], x.shape[:axis] + sizes, crop_param=settings
    )


@register_generator()
def add_flatten(net: RandomNet) -> None:
    x = net.pick_blob()
    if x.producer_type in ALIASES_GRADIENT:
        x = add_elementwise(net, "TanH", x)
    first = net.randrange(len(x.shape))
    last = net.randrange(first, len(x.shape))
    shape = x.shape[:first] + [multiply_sizes(x.shape[first : last + 1])] + x.shape[last + 1 :]
    settings = dict(
        axis=net.sample_axis_setting(first, x), end_axis=net.sample_axis_setting(last, x, len(x.shape) - 1)
    )
    net.add_layer("Flatten", [x], shape, flatten_param=settings)


@register_generator()
def add_reshape(net: RandomNet) -> None:
    x = net.pick_blob(1, 5)
    axes = len(x.shape)
    first = net.randint(0, axes)
    end = net.randint(first, axes)
    sizes = net.sample_factors(multiply_sizes(x.shape[first:end]), net.randint(1, 3))
    dims = [0 if x.shape[first + i : first + i + 1] == [size] else size for i, size in enumerate(sizes)]
    if net.sample_bool(0.5):
        dims[net.randrange(len(dims))] = -1
    axis = net.choice([first or None, first - axes - 1])
    settings = dict(shape=dict(dim=dims), axis=axis, num_axes=None if end == axes else end - first)
    net.add_layer("Reshape", [x], x.shape[:first] + sizes + x.shape[end:], reshape_param=settings)


@register_generator(2)
def add_reduction(net: RandomNet) -> None:
    x, operation = net.pick_blob(), net.choice([None, "ASUM", "SUMSQ", "MEAN"])
    axis = net.randrange(len(x.shape))
    settings = dict(
        operation=operation, axis=net.sample_axis_setting(axis, x, 0), coeff=net.sample_float(-0.5, 0.5)
    )
    net.add_layer("Reduction", [x], x.shape[:axis], reduction_param=settings)


@register_generator(2, NO_FORCE_BACKWARD_GENERATORS)
def add_batch_reindex(net: RandomNet) -> None:
    x, count = net.pick_blob(), net.randint(1, 4)
    net.add_layer(
        "BatchReindex", [x, net.add_integer_input([count], x.shape[0])], replace_axis_size(x.shape, 0, count)
    )


@register_generator(2, NO_FORCE_BACKWARD_GENERATORS)
def add_threshold(net: RandomNet) -> None:
    top = add_elementwise(
        net, "Threshold", net.pick_blob(), threshold_param=dict(threshold=net.sample_float(-0.5, 0.5))
    )
    if top.depends_on_params:
        net.retire_blobs(top)


@register_generator(2, NO_FORCE_BACKWARD_GENERATORS)
def add_argmax(net: RandomNet) -> None:
    x = net.pick_blob()
    axis = net.sample_optional(net.randrange(len(x.shape)))
    choices = multiply_sizes(x.shape[1:]) if axis is None else x.shape[axis]
    settings = dict(
        top_k=net.sample_optional(net.randint(1, min(choices, 4))), out_max_val=net.sample_optional(True)
    )
    settings["axis"] = None if axis is None else net.sample_axis_setting(axis, x, None)
    net.retire_blobs(*net.add_layer("ArgMax", [x], [], argmax_param=settings))


def sample_scores_and_labels(net: RandomNet) -> "tuple[Blob, Blob, int, int | None]":
    """Scores, their labels, the number of classes, and the setting that names their axis."""
    x = net.pick_blob(2)
    axis = 1 if net.sample_bool(0.6) else net.randrange(len(x.shape))
    rest = x.shape[:axis] + x.shape[axis + 1 :]
    shape = net.choice([rest, replace_axis_size(x.shape, axis, 1), [multiply_sizes(rest)]])
    # Loss layers need as many labels as scores on the first axis.
    labels = net.add_integer_input(
        shape if shape[0] == x.shape[0] else replace_axis_size(x.shape, axis, 1), x.shape[axis]
    )
    return x, labels, x.shape[axis], net.sample_axis_setting(axis, x)


@register_generator(2, NO_FORCE_BACKWARD_GENERATORS)
def add_accuracy(net: RandomNet) -> None:
    x, labels, count, axis = sample_scores_and_labels(net)
    settings = dict(
        top_k=net.sample_optional(net.randint(1, count)), axis=axis, ignore_label=net.sample_optional(0, 1)
    )
    net.retire_blobs(
        *net.add_layer("Accuracy", [x, labels], *[[]] * net.randint(1, 2), accuracy_param=settings)
    )


def add_loss(net: RandomNet, layer_type: str, bottoms: "list[Blob]", tops: int = 1, **settings: Any) -> None:
    weight = net.sample_optional(0.3, 2, -0.5) if tops == 1 else [net.choice([1, 0.4]), 0]
    net.retire_blobs(*net.add_layer(layer_type, bottoms, *[[]] * tops, loss_weight=weight, **settings))


def sample_normalization(net: RandomNet) -> "dict[str, Any]":
    mode = net.sample_optional("FULL", "VALID", "BATCH_SIZE", "NONE")
    return dict(
        ignore_label=net.sample_optional(0, 1), normalization=mode, normalize=net.sample_optional(True, False)
    )


def sample_loss_inputs(net: RandomNet) -> "tuple[Blob, Blob, int, int | None]":
    while True:
        x, labels, count, axis = sample_scores_and_labels(net)
        if labels.shape[0] == x.shape[0]:
            return x, labels, count, axis


@register_generator(2)
def add_softmax_loss(net: RandomNet) -> None:
    x, labels, _, axis = sample_loss_inputs(net)
    settings = dict(softmax_param=dict(axis=axis), loss_param=sample_normalization(net))
    add_loss(net, "SoftmaxWithLoss", [x, labels], **settings)


@register_generator(2, NO_FORCE_BACKWARD_GENERATORS)
def add_infogain_loss(net: RandomNet) -> None:
    x, labels, count, axis = sample_loss_inputs(net)
    if count < 30:
        gains = net.add_input(net.choice([[1, 1, count, count], [count, count]]))
        settings = dict(
            infogain_loss_param=dict(axis=axis), loss_param=dict(sample_normalization(net), normalize=None)
        )
        add_loss(net, "InfogainLoss", [x, labels, gains], net.choice([1, 1, 2]), **settings)


@register_generator()
def add_sigmoid_loss(net: RandomNet) -> None:
    x = net.pick_blob()
    soft = net.sample_bool(0.4)
    targets = net.add_input(x.shape) if soft else net.add_integer_input(x.shape, 2)
    add_loss(net, "SigmoidCrossEntropyLoss", [x, targets], loss_param=sample_normalization(net))


@register_generator()
def add_euclidean_loss(net: RandomNet) -> None:
    x = net.pick_blob(1, 4)
    other = net.get_blob_with_shape(net.choice([x.shape, [x.shape[0], multiply_sizes(x.shape[1:])]]))
    add_loss(net, "EuclideanLoss", [x, other])


@register_generator()
def add_hinge_loss(net: RandomNet) -> None:
    x = net.pick_blob(2, 4)
    labels = net.add_integer_input(x.shape[:1], multiply_sizes(x.shape[1:]))
    add_loss(net, "HingeLoss", [x, labels], hinge_loss_param=dict(norm=net.sample_optional("L2")))


@register_generator()
def add_logistic_loss(net: RandomNet) -> None:
    """Not after Sigmoid: Caffe's rounds to 0 below about -37, and the logarithm would show that."""
    x = add_elementwise(net, "Softmax", net.pick_blob(2, 4))
    add_loss(
        net, "MultinomialLogisticLoss", [x, net.add_integer_input(x.shape[:1], multiply_sizes(x.shape[1:]))]
    )


@register_generator()
def add_contrastive_loss(net: RandomNet) -> None:
    shape = [net.randint(1, 6), net.randint(1, 4)] + [1] * net.randint(0, 2)
    bottoms = [
        net.get_blob_with_shape(shape),
        net.get_blob_with_shape(shape),
        net.add_integer_input(shape[:1], 2),
    ]
    settings = dict(margin=net.sample_float(0.5, 3), legacy_version=net.sample_optional(True))
    add_loss(net, "ContrastiveLoss", bottoms, contrastive_loss_param=settings)


def add_selector(net: RandomNet, count: int) -> Blob:
    ones = [1] * net.randint(0, 3)
    last = net.add_input([1, *ones])  # Never 0: Caffe crashes if nothing is selected.
    parts = [net.add_integer_input([count - 1, *ones], 2), last] if count > 1 else [last]
    return net.add_layer("Concat", parts, [count, *ones], concat_param=dict(axis=0))[0]


@register_generator(3, NO_FORCE_BACKWARD_GENERATORS)
def add_filtered_loss(net: RandomNet) -> None:
    """Caffe's blobs shrink after a Filter, so this branch ends in a loss and is closed to other layers."""
    x, width = net.pick_blob(2, 4), net.randint(2, 4)
    rows, layer_type = (
        x.shape[0],
        net.choice(["EuclideanLoss", "SoftmaxWithLoss", "HingeLoss", "Accuracy", None]),
    )
    targets = (
        net.get_blob_with_shape([rows, width])
        if layer_type in ("EuclideanLoss", None)
        else net.add_integer_input([rows], width)
    )
    selector, first = add_selector(net, rows), len(net.blobs)
    if layer_type in ("EuclideanLoss", None):
        x, targets = net.add_layer("Filter", [x, targets, selector], x.shape, targets.shape)
    else:  # Caffe would ask a shared Filter for the labels' gradient.
        (x,) = net.add_layer(
            "Filter", [x, selector], x.shape, propagate_down=net.sample_optional([x.depends_on_params, False])
        )
        (targets,) = net.add_layer("Filter", [targets, selector], targets.shape)
    if layer_type:
        x = add_elementwise(net, net.choice(["Sigmoid", "ReLU", "Softmax"]), x)
        settings = dict(inner_product_param=dict(num_output=width), loss_weight=None)
        bottoms = [*net.add_layer("InnerProduct", [x], [rows, width], blobs=2, **settings), targets]
        net.add_layer(
            layer_type,
            bottoms,
            [],
            loss_param=sample_normalization(net) if layer_type == "SoftmaxWithLoss" else None,
        )
    net.retire_blobs(*net.blobs[first:])


@register_generator()
def add_dummy_data(net: RandomNet) -> None:
    x = net.pick_blob()
    settings: dict[str, Any] = dict(shape=dict(dim=x.shape))
    if len(x.shape) == 4 and net.sample_bool(0.5):
        settings = {name: x.shape[i] for i, name in enumerate(["num", "channels", "height", "width"])}
    settings["data_filler"] = dict(value=net.sample_float(-2, 2))
    net.add_layer(
        "Eltwise", [x, *net.add_layer("DummyData", [], x.shape, dummy_data_param=settings)], x.shape
    )


@register_generator()
def add_layer_with_state_rules(net: RandomNet) -> None:
    """A layer that the net's state may leave out. It works in place, so the rest holds either way."""
    x = add_elementwise(net, "Bias", net.pick_blob(), blobs=1, bias_param=dict(axis=0))
    rule = dict(phase=net.choice(["TRAIN", "TEST"]), min_level=net.randint(1, 3), max_level=net.randint(1, 3))
    rule.update(stage=[net.choice(["on", "off"])], not_stage=[net.choice(["on", "off"])])
    rules = [{name: rule[name] for name in net.sample(sorted(rule), net.randint(1, 2))} for _ in range(2)]
    if not x.has_loss_weight:
        rules_field = {net.choice(["include", "exclude"]): rules[: net.randint(1, 2)]}
        text = format_fields(
            name=[f"l{len(net.lines)}"], type=["TanH"], bottom=[x.name], top=[x.name], **rules_field
        )
        net.lines.append(f"layer {{ {text} }}")
        x.producer_type = "TanH"


def add_first_layers(net: RandomNet) -> None:
    axes = net.choice([2, 3, 4, 4, 4, 4, 5])
    shape = [net.randint(1, 3)] + [net.randint(2, 7 if axes < 5 else 3) for _ in range(axes - 1)]
    if net.sample_bool(0.2):
        shape[net.randrange(2, axes) if axes > 2 else 0] = 1
    shape[1] = min(shape[1], max(2, 400 * shape[1] // multiply_sizes(shape)))
    if axes == 4 and net.sample_bool(0.08):
        sizes = {name: shape[i] for i, name in enumerate(["batch_size", "channels", "height", "width"])}
        net.add_layer(
            "Silence", net.add_layer("MemoryData", [], shape, shape[:1], memory_data_param=sizes)[1:]
        )
        net.retire_blobs(net.blobs[1])
    else:
        net.add_source(shape)
    if not net.force_backward:  # Its gradient stands in for the input's.
        add_elementwise(net, "Bias", net.blobs[0], blobs=1, param=None, bias_param=dict(axis=0, num_axes=-1))


def generate_case(seed: int) -> str:
    net = RandomNet(seed)
    add_first_layers(net)
    for _ in range(net.randint(3, 7)):
        net.choice(GENERATORS if net.force_backward else GENERATORS + NO_FORCE_BACKWARD_GENERATORS)(net)
    if all(blob.is_consumed for blob in net.blobs):
        add_elementwise(net, "TanH", net.pick_blob())
    net.add_losses_to_unconsumed_blobs()
    return net.format_case()
