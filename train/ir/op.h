/* The IR ops that layers lower to and that backends implement.
 *
 * A tensor is a flat array of 32-bit values with no shape: each op defines how it reads its operands, so
 * reshaping is free. Images are NHWC. In the lists below, "?" marks an optional operand; an absent output is
 * not computed. */
#ifndef SL_IR_OP_H
#define SL_IR_OP_H

#include <stddef.h>
#include <stdint.h>

#include "train/ir/detection.h"

enum { SL_MAX_AXES = 8, SL_OP_INPUTS = 6, SL_OP_OUTPUTS = 3 };

typedef int32_t sl_tensor; /* An index into the graph's tensors. */
#define SL_NO_TENSOR 0

typedef enum sl_op_kind {
    /* .fill     -> y */
    SL_OP_FILL,
    /* .add      a, b? -> alpha a + beta b */
    SL_OP_ADD,
    /* .binary a, b -> a * b, or max(a, b) */
    SL_OP_BINARY,
    /* .binary dy, a, b -> dy where a > b, else 0. Ties count if `a_wins_ties`. */
    SL_OP_MAXIMUM_BACKWARD,
    /* .concat   parts?... -> y[outer][the sum of the lengths]. An absent part is zeros. */
    SL_OP_CONCAT,
    /* .slice    x[outer][total] -> y[outer][length] */
    SL_OP_SLICE,
    /* .permute  x -> y */
    SL_OP_PERMUTE,
    /* .rows     x[outer][rows][inner] -> y[outer][inner], times the factor */
    SL_OP_SUM,
    /* .rows     x[outer][inner] -> y[outer][rows][inner], times the factor */
    SL_OP_TILE,
    /* .rows x[outer][rows][inner], indices[index_count] -> y[outer][index_count][inner]. Indices are floats:
     * -1 gives zeros, and any other that is out of range gives NaN. */
    SL_OP_GATHER,
    /* .rows x[outer][index_count][inner], indices[index_count] -> y[outer][rows][inner], by scatter-add. An
     * index out of range adds nothing. */
    SL_OP_SCATTER,
    /* .rows x[outer][rows][inner] -> indices[outer][index_count][inner], values?; in descending order. Ties
     * go to the higher index. */
    SL_OP_TOP_K,
    /* .rows     labels[outer][inner] -> y[outer][rows][inner]. A label out of range gives NaN. */
    SL_OP_ONE_HOT,
    /* .rows flags[rows] -> the indices of the nonzero flags, and their positions 0, 1, 2...; both padded with
     * -1 */
    SL_OP_NONZERO,
    /* .rows     a[outer][rows][inner], x, slopes[rows] -> a where x is positive, else a * slope */
    SL_OP_PRELU,
    /* .fill x -> state, updated in place: saves x for the next run. */
    SL_OP_SAVE_STATE,
    /* .unary    x -> y */
    SL_OP_UNARY,
    /* .unary    dy, saved -> dx. `saved` is y or x: see sl_unary_saves_output() in scalar_math.h. */
    SL_OP_UNARY_BACKWARD,
    /* .dropout  x, key -> y. The key is one uint64_t. The op is its own gradient. */
    SL_OP_DROPOUT,
    /* .matmul   a, b, bias[n]? -> y[m][n] */
    SL_OP_MATMUL,
    /* The operands after a ";" are set by convolution fusion, for backends that support it. A prologue is a
     * fused input transform: x is read as max(x * scale + shift, 0). A residual is added to the result before
     * any ReLU or ReLU mask. */

    /* .conv x, weights[out_channels][kernel_h][kernel_w][channels / groups], bias?; prologue?, residual?
     * -> y; the moments of y? */
    SL_OP_CONV,
    /* .conv dy, weights; x?, prologue?, residual? -> dx; dscale?, dshift?. x is the ReLU mask: dx is 0
     * wherever x is not positive. The last two need the prologue, and equal SL_OP_AFFINE_SUMS of dx and x. */
    SL_OP_CONV_BACKWARD_DATA,
    /* .conv dy, x; -, prologue? -> dweights, dbias? */
    SL_OP_CONV_BACKWARD_WEIGHTS,
    /* .affine -, moments?, scale?, shift? -> prologue[SL_PROLOGUE_ROWS][channels], equivalent to that
     * SL_OP_AFFINE */
    SL_OP_PROLOGUE,
    /* .pool x -> y, argmax?. For max pooling, argmax holds int32 row * w + column of the first maximum in
     * row-major order. An empty window gives 0 and argmax -1. */
    SL_OP_POOL,
    /* .pool x, key -> y, argmax. Each window samples one input, with probability proportional to x. */
    SL_OP_STOCHASTIC_POOL,
    /* .pool dy, argmax? -> dx */
    SL_OP_POOL_BACKWARD,
    /* .lrn      x -> y */
    SL_OP_LRN,
    /* .lrn      dy, x -> dx */
    SL_OP_LRN_BACKWARD,
    /* .affine   x -> moments[2][channels]: means, then biased variances. */
    SL_OP_MOMENTS,
    /* .affine mean_sum, variance_sum, weight[1] -> moments: the sums divided by weight, or 0 if it is 0. */
    SL_OP_LOAD_RUNNING_STATS,
    /* .affine   moments -> mean_sum, variance_sum, weight, each updated in place as Caffe's BatchNorm does.
     */
    SL_OP_UPDATE_RUNNING_STATS,
    /* .affine x, moments?, scale?, shift?; residual? -> normalized * scale + shift, per channel.
     * normalized is (x - mean) / sqrt(variance + epsilon), or x without moments. */
    SL_OP_AFFINE,
    /* .affine dy, x?, moments? -> dscale? (the sum of dy * normalized), dshift? (the sum of dy) */
    SL_OP_AFFINE_SUMS,
    /* .affine dy, x?, moments?, scale?, dscale?, dshift? -> dx. x and the sums come with uses_batch_stats. */
    SL_OP_AFFINE_BACKWARD,
    /* .affine   x -> x / sqrt(epsilon + the sum of x^2 over the channels) */
    SL_OP_NORMALIZE,
    /* .affine   dy, x -> dx */
    SL_OP_NORMALIZE_BACKWARD,
    /* .classes  x -> y */
    SL_OP_SOFTMAX,
    /* .classes  dy, y -> dx */
    SL_OP_SOFTMAX_BACKWARD,
    /* .classes  scores, labels[outer][inner] -> loss[1]. Labels are floats; one out of range gives NaN, as
     *           does a score that is not finite. A probability counts as at least FLT_MIN. */
    SL_OP_SOFTMAX_LOSS,
    /* .classes  dloss[1], scores, labels -> dscores */
    SL_OP_SOFTMAX_LOSS_BACKWARD,
    /* .classes  scores, labels -> accuracy[1], by_class[channels]?. Ties go to the higher class. */
    SL_OP_ACCURACY,
    /* .multibox offsets, scores, priors, boxes -> match_indices. Includes hard negative mining. */
    SL_OP_MATCH,
    /* .multibox offsets, scores, priors, boxes, match_indices -> loss[1] */
    SL_OP_MULTIBOX_LOSS,
    /* .multibox offsets, scores, priors, boxes, match_indices, dloss[1] -> doffsets?, dscores? */
    SL_OP_MULTIBOX_LOSS_BACKWARD,
    /* .detect offsets, probabilities, priors -> detections[batch][keep_top_k][SL_DETECTION_VALUES] */
    SL_OP_DETECT,
    /* .fill     x -> sum[1] */
    SL_OP_SUM_SQUARES,
    /* .update   gradient, rates[2], squared_norm[1]? -> weights, history, second_history?, all updated in
     * place. The rates are the learning rate and Adam's bias correction. */
    SL_OP_UPDATE,
    SL_OP_COUNT
} sl_op_kind;

enum { SL_PROLOGUE_INPUT = 3, SL_RESIDUAL_INPUT = 4, SL_RELU_MASK_INPUT = 2 };
enum { SL_PROLOGUE_SCALE, SL_PROLOGUE_SHIFT, SL_PROLOGUE_MEAN, SL_PROLOGUE_INV_STD, SL_PROLOGUE_ROWS };

typedef struct sl_fill {
    size_t count;
    float value;
} sl_fill;

typedef struct sl_add {
    size_t count;
    float alpha, beta;
} sl_add;

typedef struct sl_binary {
    size_t count;
    bool maximum;
    bool a_wins_ties;
} sl_binary;

/* Part i is [outer][lengths[i]]. */
typedef struct sl_concat {
    size_t outer, lengths[SL_OP_INPUTS];
} sl_concat;

typedef struct sl_slice {
    size_t outer, total, start, length;
} sl_slice;

/* Output axis i is input axis order[i]; `sizes` are the input's. */
typedef struct sl_permute {
    int axes, sizes[SL_MAX_AXES], order[SL_MAX_AXES];
} sl_permute;

typedef struct sl_rows {
    size_t outer, rows, inner, index_count;
    float factor;
} sl_rows;

typedef enum sl_function {
    SL_RELU, /* With slope a below zero. */
    SL_RELU6,
    SL_CLIP, /* To [a, b]. */
    SL_SIGMOID,
    SL_TANH,
    SL_ELU,   /* Tends to -a. */
    SL_SWISH, /* x sigmoid(a x) */
    SL_ABS,
    SL_POWER, /* (a x + b)^c */
    SL_EXP,   /* exp(a x + b) */
    SL_LOG,   /* c log(a x + b) */
    SL_SOFTPLUS,
    SL_SMOOTH_L1,
    SL_NEGATIVE_LOG,  /* -log(max(x, 1e-20)) */
    SL_SQUARED_HINGE, /* max(a - sqrt x, 0)^2 */
    /* These propagate no gradient. */
    SL_STEP,         /* 1 where x > a, else 0. */
    SL_NOT_EQUAL,    /* 1 where trunc(x) != a, else 0. */
    SL_FROM_INTEGER, /* x holds int32 values. */
} sl_function;

typedef struct sl_unary {
    size_t count;
    sl_function function;
    float a, b, c;
} sl_unary;

typedef struct sl_dropout {
    size_t count;
    float ratio;
    uint32_t stream;        /* Distinguishes the layers that share a key. */
    uint64_t random_offset; /* The first element's index in that random stream. */
} sl_dropout;

/* a is [m][k] and b is [k][n], each with its axes swapped if transposed. */
typedef struct sl_matmul {
    int m, n, k;
    bool transpose_a, transpose_b;
} sl_matmul;

/* A sliding window along one axis. Output i starts at input i * stride - pad. */
typedef struct sl_window {
    int in, out, kernel, stride, pad, dilation;
} sl_window;

typedef struct sl_conv {
    int batch, channels, out_channels, groups;
    sl_window h, w;
} sl_conv;

/* Dilation is 1. An average divides by the part of the window within the padded input. */
typedef struct sl_pooling {
    int batch, channels;
    sl_window h, w;
    bool average;
    uint32_t stream; /* These two are as for dropout. */
    uint64_t random_offset;
} sl_pooling;

/* y = x (k + alpha * the mean of x^2 over the window)^-beta. The window is `size` channels, or size x size
 * pixels if within_channel, centered and padded with zeros. */
typedef struct sl_lrn {
    int batch, h, w, channels, size;
    float alpha, beta, k;
    bool within_channel;
} sl_lrn;

/* x is [outer][channels][inner]. */
typedef struct sl_affine {
    size_t outer, channels, inner;
    float epsilon;
    float running_decay;   /* The factor by which the running sums decay at each update. */
    bool uses_batch_stats; /* The moments are computed from x, so the gradient passes through them too. */
} sl_affine;

/* Scores are [outer][channels][inner]. */
typedef struct sl_class_scores {
    size_t outer, channels, inner;
    bool has_ignored_label;
    int ignored_label;
    float divisor; /* Of the loss. 0 means the number of labels not ignored, or 1 if there is none. */
    int top_k;
} sl_class_scores;

/* See SL_UPDATE_STEP in scalar_math.h. */
typedef enum sl_update_method {
    SL_SGD,
    SL_NESTEROV,
    SL_ADAGRAD,
    SL_RMSPROP,
    SL_ADADELTA,
    SL_ADAM,
    SL_ADAMW
} sl_update_method;

static inline int sl_update_count_histories(sl_update_method method)
{
    return method >= SL_ADADELTA ? 2 : 1;
}

/* With a squared norm, the gradient is first scaled so that the norm is at most `clip`. */
typedef struct sl_update {
    size_t count;
    float clip, gradient_scale, decay, rate_scale, momentum;
    bool l1;
    sl_update_method method;
    float square_decay, delta;
} sl_update;

typedef struct sl_op {
    sl_op_kind kind;
    sl_tensor in[SL_OP_INPUTS], out[SL_OP_OUTPUTS];
    int layer;             /* For timings and messages. */
    bool relu;             /* For kinds that take it: negative values of y become 0. Set by fusion. */
    bool detached;         /* Stops the gradient. */
    bool constant_weights; /* in[1] depends only on the parameters, so a kernel may cache a packed copy. */
    union {
        sl_fill fill;
        sl_add add;
        sl_binary binary;
        sl_concat concat;
        sl_slice slice;
        sl_permute permute;
        sl_rows rows;
        sl_unary unary;
        sl_dropout dropout;
        sl_matmul matmul;
        sl_conv conv;
        sl_pooling pool;
        sl_lrn lrn;
        sl_affine affine;
        sl_class_scores classes;
        sl_multibox multibox;
        sl_detect detect;
        sl_update update;
    };
} sl_op;

/* The element count of each operand, whether or not it is present; 0 where the op has no such operand. */
typedef struct sl_op_sizes {
    size_t in[SL_OP_INPUTS], out[SL_OP_OUTPUTS];
} sl_op_sizes;

sl_op_sizes sl_op_get_sizes(const sl_op *op);

typedef struct sl_op_traits {
    const char *name;
    bool updates;  /* Its outputs exist beforehand and are read as well. */
    bool in_place; /* out[0] may share memory with in[0]. */
    bool supports_relu;
    unsigned integer_outputs; /* A bitmask of the outputs that hold int32 values. */
} sl_op_traits;

extern const sl_op_traits sl_op_traits_table[SL_OP_COUNT];

#endif
