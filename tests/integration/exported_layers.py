"""Every layer that `train export` translates, as lines of a net whose `data` is N x 1 x 7 x 7."""

FILLERS = 'weight_filler { type: "gaussian" std: 0.4 } bias_filler { type: "gaussian" }'
FILLER = 'filler { type: "gaussian" }'
BIAS = 'bias_term: true bias_filler { type: "gaussian" }'


def format_layer(layer_type: str, bottoms: str, tops: str, block: str = "", settings: str = "") -> str:
    text = f"{block}_param {{ {settings} }}" if block else ""
    names = f"name: '{tops.split()[0]}' type: '{layer_type}' bottom: {bottoms.split()} top: {tops.split()}"
    return f"layer {{ {names} {text} }}\n"


def format_convolution(bottoms: str, tops: str, settings: str, layer_type: str = "Convolution") -> str:
    return format_layer(layer_type, bottoms, tops, "convolution", f"{settings} {FILLERS}")


def format_pooling(top: str, settings: str) -> str:
    return format_layer("Pooling", "x", top, "pooling", settings)


def format_reshape(bottom: str, top: str, *dims: int) -> str:
    return format_layer("Reshape", bottom, top, "reshape", f"shape {{ dim: {list(dims)} }}")


# Each top is N x 4 x 5 x 6. `steps` holds 0 and 1.
STEM = [
    format_convolution("data", "x", "num_output: 4 kernel_h: 3 kernel_w: 2"),
    format_convolution("data", "z", "num_output: 4 kernel_size: [3, 2]"),
    format_layer("Sigmoid", "x", "positive"),
    format_layer("Threshold", "x", "steps", "threshold", "threshold: 0.3"),
]

DYNAMIC_BATCH_LAYERS = [
    format_convolution(
        "x", "strided", "num_output: 6 kernel_size: 3 stride: 2 pad: 1 group: 2 bias_term: false"
    ),
    format_convolution(
        "x z", "dilated twin", "num_output: 2 kernel_size: [2, 3] pad: [2, 0] dilation: [3, 2]"
    ),
    format_convolution("x", "line", "num_output: 2 kernel_size: 3 axis: 2 stride: 2"),
    format_convolution("x", "points", "num_output: 2 kernel_size: 1 axis: -1"),
    format_reshape("x", "volume", 0, 2, 4, 3, 5),
    format_convolution(
        "volume", "cubes", "num_output: 3 kernel_size: [2, 2, 3] pad: [1, 0, 1] stride: [2, 1, 1]"
    ),
    format_convolution("volume", "spread", "num_output: 2 kernel_size: 2 stride: 2", "Deconvolution"),
    format_convolution("x", "up", "num_output: 6 kernel_size: 3 stride: 2 pad: 1 group: 2", "Deconvolution"),
    format_convolution("x", "depthwise", "kernel_size: 3 pad: 1", "ConvolutionDepthwise"),
    format_convolution("x", "doubled", "num_output: 8 kernel_size: 2", "DepthwiseConvolution"),
    format_pooling("rounded", "kernel_size: 3 stride: 2"),
    format_pooling("floored", "kernel_size: 3 stride: 2 round_mode: FLOOR"),
    format_pooling("dropped", "kernel_size: 2 stride: 2 pad: 1"),
    format_pooling("empty mask", "kernel_size: 1 stride: 3"),
    format_layer("Pooling", "empty", "after_empty", "pooling", "kernel_size: 2"),
    format_pooling("masked places", "kernel_size: 3 stride: 2 pad: 1"),
    format_pooling("empty_mean", "pool: AVE kernel_size: 1 stride: 3"),
    format_pooling("mean", "pool: AVE kernel_size: 3 stride: 2"),
    format_pooling("padded", "pool: AVE kernel_size: 3 stride: 2 pad: 1"),
    format_pooling("uneven", "pool: AVE kernel_h: 2 kernel_w: 3 stride: 2 pad_h: 0 pad_w: 2"),
    format_pooling("overhang", "pool: AVE kernel_size: 6 stride: 2"),
    format_pooling("peak", "global_pooling: true"),
    format_pooling("overall", "pool: AVE global_pooling: true"),
    format_layer("Pooling", "positive", "expected", "pooling", "pool: STOCHASTIC kernel_size: 3 stride: 2"),
    format_layer("SPP", "x", "pyramid", "spp", "pyramid_height: 2"),
    format_layer("Pooling", "positive", "even", "pooling", "kernel_h: 2 kernel_w: 1"),
    format_layer("SPP", "even", "drawn_pyramid", "spp", "pyramid_height: 2 pool: STOCHASTIC"),
    format_layer("SPP", "x", "base", "spp", "pyramid_height: 1 pool: AVE"),
    format_layer("LRN", "x", "across", "lrn", "local_size: 3 alpha: 2 k: 1.5"),
    format_layer("LRN", "x", "boosted", "lrn", "alpha: 2 beta: -0.5"),
    format_layer("LRN", "x", "within", "lrn", "norm_region: WITHIN_CHANNEL alpha: 3 beta: 0.6"),
    *(
        format_layer(layer_type, "x", layer_type)
        for layer_type in ("ReLU", "TanH", "BNLL", "AbsVal", "Dropout", "Softmax", "MVN")
    ),
    format_layer("ReLU", "x", "leaky", "relu", "negative_slope: -0.5"),
    format_layer("Power", "x", "large", "power", "scale: 5 shift: 1 power: 2"),
    format_layer("ReLU6", "large", "six"),
    format_layer("Power", "positive", "root", "power", "power: -0.5"),
    format_layer("Clip", "x", "clip", "clip", "min: -0.2 max: 0.4"),
    format_layer("ELU", "x", "elu", "elu", "alpha: 0.7"),
    format_layer("Swish", "x", "swish", "swish", "beta: 1.5"),
    format_layer("Exp", "x", "exp", "exp", "base: 2 scale: 0.5 shift: 0.1"),
    format_layer("Log", "positive", "log", "log", "base: 10 scale: 2 shift: 0.5"),
    format_layer("PReLU", "x", "prelu", "prelu", FILLER),
    format_layer("PReLU", "x", "one_slope", "prelu", f"channel_shared: true {FILLER}"),
    format_layer("Softmax", "x", "by_row", "softmax", "axis: -2"),
    format_layer("Eltwise", "x z steps", "sum", "eltwise", "coeff: [2, -1, 1]"),
    format_layer("Eltwise", "x z", "product", "eltwise", "operation: PROD"),
    format_layer("Eltwise", "x z steps", "most", "eltwise", "operation: MAX"),
    format_layer("Reduction", "x", "sums", "reduction", "axis: 2 coeff: 0.5"),
    format_layer("Reduction", "x", "lengths", "reduction", "axis: 1 operation: ASUM"),
    format_layer("Reduction", "x", "squares", "reduction", "axis: -1 operation: SUMSQ"),
    format_layer("Reduction", "x", "average", "reduction", "operation: MEAN"),
    format_layer("InnerProduct", "x", "dense", "inner_product", f"num_output: 3 {FILLERS}"),
    format_layer(
        "InnerProduct", "x", "turned", "inner_product", f"num_output: 3 axis: 2 transpose: true {FILLERS}"
    ),
    format_layer("BatchNorm", "x", "stored", "batch_norm", "eps: 0.01"),
    format_layer("BatchNorm", "x", "own", "batch_norm", "use_global_stats: false"),
    format_layer("BatchNorm", "lengths", "one_axis"),
    format_layer("Scale", "x", "scale", "scale", f"{FILLER} {BIAS}"),
    format_layer("Scale", "x", "planes", "scale", f"axis: 1 num_axes: 2 {FILLER} {BIAS}"),
    format_layer("Scale", "x", "scalar", "scale", f"num_axes: 0 {FILLER}"),
    format_layer("Scale", "x sums", "gated", "scale", "axis: 0"),
    format_layer("Bias", "x", "bias", "bias", f"axis: -1 {FILLER}"),
    format_layer("Parameter", "", "learnt", "parameter", "shape { dim: [4, 5] }"),
    format_layer("Scale", "x learnt", "shifted", "scale", BIAS),
    format_layer("DummyData", "", "ones", "dummy_data", "shape { dim: 5 } data_filler { value: 1 }"),
    format_layer("Bias", "x ones", "raised", "bias", "axis: 2"),
    format_layer(
        "Normalize", "x", "unit", "norm", f"across_spatial: false channel_shared: false scale_{FILLER}"
    ),
    format_layer("Normalize", "x", "whole_unit", "norm", f"scale_{FILLER}"),
    format_layer("MVN", "x", "centred", "mvn", "across_channels: true normalize_variance: false"),
    format_layer("Flatten", "x", "flat", "flatten", "axis: 0 end_axis: -2"),
    format_layer("Permute", "x", "permuted", "permute", "order: [2, 0]"),
    format_layer("Split", "x", "left right"),
    format_layer("Concat", "x z", "joined"),
    format_layer("Concat", "x z", "stacked", "concat", "concat_dim: 0"),
    format_layer("Slice", "x", "head middle tail", "slice", "axis: -1 slice_point: [1, 4]"),
    format_layer("Crop", "x mean", "crop", "crop", "offset: [1, 2]"),
    format_layer("Tile", "x", "tiles", "tile", "axis: 2 tiles: 2"),
    format_layer("Embed", "steps", "embedded", "embed", f"input_dim: 2 num_output: 3 {FILLERS}"),
    format_layer("Threshold", "lengths", "seconds"),
    format_layer("BatchReindex", "x seconds", "reindexed"),
    format_layer("ArgMax", "steps", "ties", "argmax", "axis: 1"),
    format_layer("ArgMax", "x", "best", "argmax", "axis: -1 top_k: 2 out_max_val: true"),
    format_layer("ArgMax", "x", "ranked", "argmax", "top_k: 3 out_max_val: true"),
    'layer { type: "Silence" bottom: "label" }\n',
]

RECURRENT = f"num_output: 3 {FILLERS}"
FIXED_BATCH_LAYERS = [
    format_layer("Im2col", "x", "columns", "convolution", "kernel_size: 3 pad: 1 stride: 2"),
    format_layer("Reduction", "x", "sums", "reduction", "axis: 2"),
    format_layer("Threshold", "sums", "flags"),
    format_layer("LSTM", "x flags", "lstm", "recurrent", RECURRENT),
    format_layer("DummyData", "", "fixed", "dummy_data", "shape { dim: [4, 2] } data_filler { value: 0.5 }"),
    format_layer("RNN", "x flags fixed", "rnn", "recurrent", RECURRENT),
    format_layer(
        "DummyData", "", "start", "dummy_data", "shape { dim: [1, 4, 3] } data_filler { value: 0.5 }"
    ),
    format_layer(
        "LSTM", "z flags start start", "exposed hidden cell", "recurrent", f"expose_hidden: true {RECURRENT}"
    ),
    format_layer("Slice", "flags", "first rest", "slice", "axis: 0 slice_point: 1"),
    format_layer("Tile", "hidden", "gates", "tile", "axis: 2 tiles: 4"),
    format_layer("LSTMUnit", "cell gates first", "next_cell next_hidden"),
    format_layer("Scale", "x", "by_record", "scale", f"axis: 0 {FILLER}"),
]
