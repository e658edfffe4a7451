"""Writes a training net's prototxt. Each method adds layers and returns the name of their top blob."""

FILLER = 'weight_filler { type: "msra" }'


class NetWriter:
    def __init__(self, data_type: str = "Data") -> None:
        self.layers = [
            f'name: "data" type: "{data_type}" top: "data" top: "label" '
            'data_param { source: "absent" batch_size: 1 }'
        ]

    def __str__(self) -> str:
        return "".join(f"layer {{ {layer} }}\n" for layer in self.layers)

    def add_layer(
        self, layer_type: str, bottoms: list[str], settings: str = "", in_place: bool = False
    ) -> str:
        name = f"{layer_type.lower()}{len(self.layers)}"
        top = bottoms[0] if in_place else name
        bottom_fields = " ".join(f'bottom: "{bottom}"' for bottom in bottoms)
        self.layers.append(f'name: "{name}" type: "{layer_type}" {bottom_fields} top: "{top}" {settings}')
        return top

    def add_activation(self, x: str, layer_type: str = "ReLU") -> str:
        return self.add_layer(layer_type, [x], in_place=True) if layer_type else x

    def add_linear_conv(
        self,
        x: str,
        num_output: int,
        size: int,
        stride: int = 1,
        pad: int | None = None,
        extra_fields: str = "",
    ) -> str:
        """The padding keeps the image's size, unless it is given."""
        window = f"kernel_size: {size} stride: {stride} pad: {size // 2 if pad is None else pad}"
        settings = f"convolution_param {{ num_output: {num_output} {window} {extra_fields} {FILLER} }}"
        return self.add_layer("Convolution", [x], settings)

    def add_conv_relu(
        self, x: str, num_output: int, size: int, stride: int = 1, pad: int | None = None
    ) -> str:
        return self.add_activation(self.add_linear_conv(x, num_output, size, stride, pad))

    def add_conv_batch_norm(
        self, x: str, num_output: int, size: int, stride: int = 1, groups: int = 1, activation: str = "ReLU"
    ) -> str:
        x = self.add_linear_conv(
            x, num_output, size, stride, extra_fields=f"group: {groups} bias_term: false"
        )
        self.add_layer("BatchNorm", [x], in_place=True)
        self.add_layer("Scale", [x], "scale_param { bias_term: true }", in_place=True)
        return self.add_activation(x, activation)

    def add_deconv(self, x: str, num_output: int) -> str:
        settings = f"convolution_param {{ num_output: {num_output} kernel_size: 2 stride: 2 {FILLER} }}"
        return self.add_layer("Deconvolution", [x], settings)

    def add_max_pool(self, x: str, size: int, stride: int = 2, pad: int = 0) -> str:
        window = f"kernel_size: {size} stride: {stride} pad: {pad}"
        return self.add_layer("Pooling", [x], f"pooling_param {{ pool: MAX {window} }}")

    def add_global_average_pool(self, x: str) -> str:
        return self.add_layer("Pooling", [x], "pooling_param { pool: AVE global_pooling: true }")

    def add_classifier(self, x: str, *widths: int) -> None:
        """Inner products with ReLUs between them, and the loss."""
        for i, width in enumerate(widths):
            settings = f"inner_product_param {{ num_output: {width} {FILLER} }}"
            x = self.add_layer("InnerProduct", [self.add_activation(x) if i else x], settings)
        self.add_layer("SoftmaxWithLoss", [x, "label"])
