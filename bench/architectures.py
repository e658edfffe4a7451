"""Well-known nets, from the sizes in their papers."""

from net_writer import NetWriter

# For each stage and module: 1x1, 3x3's reduction, 3x3, 5x5's reduction, 5x5, and the pool's projection.
INCEPTION_STAGES = [
    [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
    [
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ],
    [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
]
VOC_CLASSES = 21


def build_alexnet() -> NetWriter:
    """The single-tower form (Krizhevsky, 2014), without dropout."""
    net = NetWriter()
    x = net.add_max_pool(net.add_conv_relu("data", 64, 11, stride=4, pad=2), 3)
    x = net.add_max_pool(net.add_conv_relu(x, 192, 5), 3)
    for width in (384, 256, 256):
        x = net.add_conv_relu(x, width, 3)
    net.add_classifier(net.add_max_pool(x, 3), 4096, 4096, 1000)
    return net


def build_vgg_a() -> NetWriter:
    """Simonyan and Zisserman, 2014, without dropout."""
    net, x = NetWriter(), "data"
    for stage in ([64], [128], [256] * 2, [512] * 2, [512] * 2):
        for width in stage:
            x = net.add_conv_relu(x, width, 3)
        x = net.add_max_pool(x, 2)
    net.add_classifier(x, 4096, 4096, 1000)
    return net


def build_googlenet() -> NetWriter:
    """Szegedy et al., 2014, without LRN, dropout or the auxiliary classifiers."""
    net = NetWriter()
    x = net.add_max_pool(net.add_conv_relu("data", 64, 7, stride=2), 3)
    x = net.add_conv_relu(net.add_conv_relu(x, 64, 1), 192, 3)
    for stage in INCEPTION_STAGES:
        x = net.add_max_pool(x, 3)
        for width_1x1, reduce_3x3, width_3x3, reduce_5x5, width_5x5, pool_projection in stage:
            branches = [
                net.add_conv_relu(x, width_1x1, 1),
                net.add_conv_relu(net.add_conv_relu(x, reduce_3x3, 1), width_3x3, 3),
                net.add_conv_relu(net.add_conv_relu(x, reduce_5x5, 1), width_5x5, 5),
                net.add_conv_relu(net.add_max_pool(x, 3, stride=1, pad=1), pool_projection, 1),
            ]
            x = net.add_layer("Concat", branches)
    net.add_classifier(net.add_global_average_pool(x), 1000)
    return net


def build_squeezenet() -> NetWriter:
    """Version 1.1 of Iandola et al., 2016."""
    net = NetWriter()
    x = net.add_conv_relu("data", 64, 3, stride=2, pad=0)
    for stage in ([16, 16], [32, 32], [48, 48, 64, 64]):
        x = net.add_max_pool(x, 3)
        for width in stage:
            x = net.add_conv_relu(x, width, 1)
            x = net.add_layer(
                "Concat", [net.add_conv_relu(x, 4 * width, 1), net.add_conv_relu(x, 4 * width, 3)]
            )
    net.add_layer("Dropout", [x], in_place=True)
    net.add_classifier(net.add_global_average_pool(net.add_conv_relu(x, 1000, 1)))
    return net


def add_ssd_heads(net: NetWriter, sources: list[str]) -> None:
    """SSD's 1x1 heads and its loss. The first source has three priors a cell, and the others six."""

    def add_head(x: str, outputs: int) -> str:
        x = net.add_layer(
            "Permute", [net.add_linear_conv(x, outputs, 1)], "permute_param { order: [0, 2, 3, 1] }"
        )
        return net.add_layer("Flatten", [x])

    offsets, scores, priors = [], [], []
    for i, x in enumerate(sources):
        min_size, count = 60 + 45 * i, 6 if i else 3
        shapes = f"max_size: {min(min_size + 45, 300)} aspect_ratio: [2, 3]" if i else "aspect_ratio: 2"
        settings = f"prior_box_param {{ min_size: {min_size} {shapes} variance: [0.1, 0.1, 0.2, 0.2] }}"
        offsets.append(add_head(x, 4 * count))
        scores.append(add_head(x, VOC_CLASSES * count))
        priors.append(net.add_layer("PriorBox", [x, "data"], settings))
    bottoms = [net.add_layer("Concat", offsets), net.add_layer("Concat", scores)]
    bottoms += [net.add_layer("Concat", priors, "concat_param { axis: 2 }"), "label"]
    loss_settings = (
        f"num_classes: {VOC_CLASSES} code_type: CENTER_SIZE overlap_threshold: 0.5 neg_overlap: 0.5"
    )
    net.add_layer("MultiBoxLoss", bottoms, f"multibox_loss_param {{ {loss_settings} }}")


def build_mobilenet_ssd() -> NetWriter:
    """MobileNet (Howard et al., 2017) under SSD (Liu et al., 2016)."""
    net, channels = NetWriter("AnnotatedData"), 32
    x = net.add_conv_batch_norm("data", channels, 3, stride=2)
    stage_ends = []
    for width, blocks, stride in ((64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)):
        for i in range(blocks):
            x = net.add_conv_batch_norm(x, channels, 3, 1 if i else stride, groups=channels)
            x, channels = net.add_conv_batch_norm(x, width, 1), width
        stage_ends.append(x)
    for width in (512, 256, 256, 128):
        x = net.add_conv_batch_norm(net.add_conv_batch_norm(x, width // 2, 1), width, 3, stride=2)
        stage_ends.append(x)
    add_ssd_heads(net, stage_ends[-6:])
    return net
