"""Held-out nets that show whether speed generalizes to other shapes. Never tune a kernel on them."""

from net_writer import NetWriter

# For each stage: the expansion, the width, the blocks and the first block's stride.
INVERTED_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


def build_resnet50() -> NetWriter:
    """He et al., 2015, with the stride in the 3x3 convolution."""
    net = NetWriter()
    x = net.add_max_pool(net.add_conv_batch_norm("data", 64, 7, stride=2), 3)
    for width, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for i in range(blocks):
            shortcut = x if i else net.add_conv_batch_norm(x, 4 * width, 1, stride, activation="")
            x = net.add_conv_batch_norm(net.add_conv_batch_norm(x, width, 1), width, 3, 1 if i else stride)
            x = net.add_activation(
                net.add_layer("Eltwise", [shortcut, net.add_conv_batch_norm(x, 4 * width, 1, activation="")])
            )
    net.add_classifier(net.add_global_average_pool(x), 1000)
    return net


def build_mobilenet_v2() -> NetWriter:
    """Sandler et al., 2018."""
    net, channels = NetWriter(), 32
    x = net.add_conv_batch_norm("data", channels, 3, stride=2, activation="ReLU6")
    for expansion, width, blocks, stride in INVERTED_STAGES:
        for i in range(blocks):
            expanded_width = expansion * channels
            y = net.add_conv_batch_norm(x, expanded_width, 1, activation="ReLU6") if expansion > 1 else x
            y = net.add_conv_batch_norm(
                y, expanded_width, 3, 1 if i else stride, groups=expanded_width, activation="ReLU6"
            )
            y, channels = net.add_conv_batch_norm(y, width, 1, activation=""), width
            x = net.add_layer("Eltwise", [x, y]) if i else y
    net.add_classifier(
        net.add_global_average_pool(net.add_conv_batch_norm(x, 1280, 1, activation="ReLU6")), 1000
    )
    return net


def build_unet() -> NetWriter:
    """After Ronneberger et al., 2015: narrower, padded, and trained to reproduce its input."""
    net, x = NetWriter(), "data"
    skip_connections = []
    for width in (24, 48, 96):
        x = net.add_conv_relu(net.add_conv_relu(x, width, 3), width, 3)
        skip_connections.append((x, width))
        x = net.add_max_pool(x, 2)
    x = net.add_conv_relu(net.add_conv_relu(x, 192, 3), 192, 3)
    for skip, width in reversed(skip_connections):
        x = net.add_layer("Concat", [skip, net.add_deconv(x, width)])
        x = net.add_conv_relu(net.add_conv_relu(x, width, 3), width, 3)
    net.add_layer("EuclideanLoss", [net.add_linear_conv(x, 3, 1), "data"])
    return net


def build_odd_plain() -> NetWriter:
    """No width is a multiple of a vector's."""
    net = NetWriter()
    x = net.add_max_pool(net.add_conv_relu("data", 27, 5, pad=0), 3)
    x = net.add_conv_relu(net.add_conv_relu(x, 54, 3), 70, 4, stride=2, pad=1)
    x = net.add_max_pool(net.add_conv_relu(net.add_conv_relu(x, 90, 5), 110, 3, pad=0), 2)
    net.add_classifier(net.add_conv_relu(x, 150, 3), 300, 37)
    return net
