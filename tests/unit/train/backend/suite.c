#include "tests/unit/train/backend/suite.h"

#include <stdlib.h>

#include "tests/support/test.h"
#include "tests/unit/train/backend/compare.h"
#include "tests/unit/train/backend/detection_cases.h"

static sl_random rng;
static sl_device *device;
static int round_number;
static double format_tolerance; /* Extra tolerance for GEMM and convolution in the number format. */

static int draw_int(int min, int max)
{
    return min + (int)sl_random_next_below(&rng, (uint64_t)(max - min) + 1);
}

static bool draw_bool(void)
{
    return draw_int(0, 1);
}

/* Usually small, to hit every remainder; occasionally large enough for several tasks. */
static int draw_size(int small_max, int large_max)
{
    return draw_int(1, draw_int(0, 4) ? small_max : large_max);
}

/* Half of these are multiples of 4, which a GPU loads as 128-bit vectors. */
static int draw_vector_extent(int small_max, int large_max)
{
    int size = draw_size(small_max, large_max);
    return draw_bool() ? size : SL_ROUND_UP(size, 4);
}

static sl_tensor draw_optional_operand(void)
{
    return draw_bool() ? PRESENT : SL_NO_TENSOR;
}

static sl_tensor draw_fused_operand(void)
{
    return device->backend->supports_conv_fusion ? draw_optional_operand() : SL_NO_TENSOR;
}

/* The first `input_count` inputs are present, and so is out[0] unless `op` sets its outputs. */
static void check_op(sl_op op, sl_op_kind kind, int input_count, double tolerance)
{
    op.kind = kind;
    op.layer = round_number;
    op.relu = sl_op_traits_table[kind].supports_relu && draw_bool();
    for (int i = 0; i < input_count; i++)
        op.in[i] = PRESENT;
    if (!op.out[1])
        op.out[0] = PRESENT;
    compare_with_ref(device, &op, tolerance, &rng);
}

static void check_elementwise_ops(void)
{
    size_t count = draw_vector_extent(40, 30000);
    check_op((sl_op){.fill = {count, 1.5f}}, SL_OP_FILL, 0, 0);
    check_op((sl_op){.fill = {.count = count}}, SL_OP_SUM_SQUARES, 1, 1e-5);
    check_op((sl_op){.in[1] = draw_optional_operand(), .add = {count, -0.5f, 3}}, SL_OP_ADD, 1, 1e-6);
    sl_op binary = {.binary = {count, draw_bool(), draw_bool()}};
    check_op(binary, SL_OP_BINARY, 2, 0);
    check_op(binary, SL_OP_MAXIMUM_BACKWARD, 3, 0);
    sl_function function = (sl_function)(round_number / 2 % (SL_FROM_INTEGER + 1));
    sl_op unary = {.unary = {count, function, (float)draw_int(-1, 1) / 8, 0.5f, (float)draw_int(1, 3)}};
    check_op(unary, SL_OP_UNARY, 1, 1e-6);
    check_op(unary, SL_OP_UNARY_BACKWARD, 2, 1e-6);
    check_op((sl_op){.fill = {.count = count}}, SL_OP_SAVE_STATE, 1, 0);
    check_op((sl_op){.dropout = {count, 0.3f, 7, UINT64_C(5000000001)}}, SL_OP_DROPOUT, 2, 1e-6);
    sl_update update = {count, 1,    0.5f,        0.1f,
                        2,     0.9f, draw_bool(), (sl_update_method)draw_int(SL_SGD, SL_ADAMW),
                        0.8f,  0.01f};
    sl_tensor second_history = sl_update_count_histories(update.method) > 1 ? PRESENT : SL_NO_TENSOR;
    check_op((sl_op){.in[2] = draw_optional_operand(),
                     .out = {PRESENT, PRESENT, second_history},
                     .update = update},
             SL_OP_UPDATE, 2, 1e-6);
}

static void check_permute(void)
{
    sl_op op = {.permute.axes = draw_int(1, 4)};
    for (int axis = 0; axis < op.permute.axes; axis++) {
        int other = draw_int(0, axis);
        op.permute.sizes[axis] = draw_size(9, axis % 2 ? 12 : 70);
        op.permute.order[axis] = op.permute.order[other];
        op.permute.order[other] = axis;
    }
    check_op(op, SL_OP_PERMUTE, 1, 0);
}

static void check_concat_and_slice(void)
{
    sl_op op = {.concat.outer = draw_size(4, 300)};
    size_t total = 0, unit = draw_bool() ? 1 : 4;
    for (int part = draw_int(0, SL_OP_INPUTS - 1); part >= 0; part--) {
        op.in[part] = draw_int(0, 5) ? PRESENT : SL_NO_TENSOR;
        total += op.concat.lengths[part] = SL_ROUND_UP((size_t)draw_size(20, 300), unit);
    }
    check_op(op, SL_OP_CONCAT, 0, 0);
    size_t start = unit * draw_int(0, (int)(total / unit) - 1),
           length = unit * draw_int(1, (int)((total - start) / unit));
    check_op((sl_op){.slice = {op.concat.outer, total, start, length}}, SL_OP_SLICE, 1, 0);
}

static void check_row_ops(void)
{
    sl_op op = {.rows = {draw_size(4, 30), draw_size(12, 600), draw_bool() ? 1 : draw_size(12, 70),
                         draw_size(9, 90), -0.5f}};
    check_op(op, SL_OP_SUM, 1, 2e-5);
    check_op(op, SL_OP_TILE, 1, 0);
    check_op(op, SL_OP_GATHER, 2, 0);
    check_op(op, SL_OP_SCATTER, 2, 1e-6);
    check_op(op, SL_OP_ONE_HOT, 1, 0);
    check_op(op, SL_OP_PRELU, 3, 0);
    op.out[0] = op.out[1] = PRESENT;
    op.rows.index_count = SL_MIN(op.rows.rows, 3);
    check_op(op, SL_OP_TOP_K, 1, 0);
    check_op(op, SL_OP_NONZERO, 1, 0);
}

static void check_matmul(void)
{
    sl_op op = {.in[2] = draw_optional_operand()};
    op.matmul =
        (sl_matmul){draw_size(20, 110), draw_size(70, 300), draw_size(30, 900), draw_bool(), draw_bool()};
    check_op(op, SL_OP_MATMUL, 2, 1e-5 + format_tolerance);
}

static sl_window draw_conv_window(int kernel, int stride, int dilation, int max_extra_size)
{
    int effective_kernel = (kernel - 1) * dilation + 1, pad = draw_int(0, kernel),
        in = SL_MAX(effective_kernel - 2 * pad, 1) + draw_int(0, max_extra_size);
    return (sl_window){in, (in + 2 * pad - effective_kernel) / stride + 1, kernel, stride, pad, dilation};
}

static void check_conv(sl_conv conv)
{
    double tolerance = 1e-4 + format_tolerance;
    check_op((sl_op){.in = {[2] = draw_optional_operand(), draw_fused_operand(), draw_fused_operand()},
                     .out = {PRESENT, draw_fused_operand()},
                     .constant_weights = draw_bool(),
                     .conv = conv},
             SL_OP_CONV, 2, tolerance);
    sl_tensor relu_mask = draw_fused_operand(), input_transform = relu_mask && draw_bool(),
              dscale = input_transform && draw_bool(), dshift = input_transform && draw_bool();
    check_op((sl_op){.in = {[2] = relu_mask, input_transform, draw_fused_operand()},
                     .out = {PRESENT, dscale, dshift},
                     .constant_weights = draw_bool(),
                     .conv = conv},
             SL_OP_CONV_BACKWARD_DATA, 2, tolerance);
    check_op((sl_op){.in[SL_PROLOGUE_INPUT] = draw_fused_operand(),
                     .out = {PRESENT, draw_optional_operand()},
                     .conv = conv},
             SL_OP_CONV_BACKWARD_WEIGHTS, 2, tolerance);
}

static void check_stem_convolutions(void)
{
    int stride = draw_int(2, 4), kernel = draw_int(stride, 4 * stride);
    sl_conv conv = {draw_int(1, 2), draw_int(1, 4), draw_size(12, 40), 1, {0}, {0}};
    conv.h = draw_conv_window(kernel, stride, 1, 30);
    conv.w = draw_conv_window(draw_bool() ? kernel : stride + 1, stride, 1, 30);
    check_conv(conv);
}

static void check_general_convolutions(void)
{
    int groups = draw_size(1, 5), max_extra_size = draw_int(0, 5) ? 7 : 22,
        max_channels = max_extra_size > 7 ? 12 : 70;
    sl_conv conv = {draw_int(1, 3),
                    groups * draw_size(5, max_channels),
                    groups * draw_size(12, max_channels),
                    groups,
                    {0},
                    {0}};
    conv.h = draw_conv_window(draw_int(1, 4), draw_int(1, 4), draw_size(1, 3), max_extra_size);
    conv.w = draw_conv_window(draw_int(1, 5), draw_int(1, 3), draw_size(1, 3), max_extra_size);
    check_conv(conv);
}

static void check_depthwise_convolutions(void)
{
    int channels = draw_bool() ? 1 + draw_size(20, 70) : 4 * draw_size(5, 18);
    sl_conv conv = {draw_int(1, 3), channels, channels, channels, {0}, {0}};
    bool mobilenet = draw_bool();
    conv.h =
        draw_conv_window(mobilenet ? 3 : draw_int(1, 5), draw_int(1, 3 - mobilenet), draw_size(1, 2), 12);
    conv.w =
        draw_conv_window(mobilenet ? 3 : draw_int(1, 5), draw_int(1, 3 - mobilenet), draw_size(1, 2), 30);
    check_conv(conv);
}

static void check_winograd_convolutions(void)
{
    int size = draw_bool() ? 3 : draw_int(3, 5), groups = draw_size(1, 2), many_tiles = draw_int(0, 5) == 0;
    int max_channels = many_tiles ? 6 : 70, max_extra_size = many_tiles ? 40 : 4;
    sl_conv conv = {draw_int(1, 2),
                    groups * draw_size(6, max_channels),
                    groups * draw_size(10, max_channels),
                    groups,
                    {0},
                    {0}};
    conv.h = draw_conv_window(size, 1, draw_size(1, 3), max_extra_size);
    conv.w = draw_conv_window(size, 1, draw_size(1, 3), max_extra_size);
    check_conv(conv);
}

/* One dilation phase of the rows needs a second tile, so the other two end in whole blocks of empty tiles. */
static void check_empty_winograd_tiles(void)
{
    sl_window row_window = {1 + 3 * (2 + round_number % 6), .kernel = 3, .stride = 1, .pad = 3,
                            .dilation = 3};
    row_window.out = row_window.in;
    if (round_number < 6)
        check_conv((sl_conv){1, 2, 3, 1, row_window, {400, 400, 3, 1, 1, 1}});
}

static sl_window draw_pool_window(int kernel)
{
    int stride = draw_int(1, 4), pad = draw_int(0, kernel - 1), in = kernel + draw_size(6, 30) - 1;
    return (sl_window){in, SL_DIV_UP(in + 2 * pad - kernel, stride) + 1, kernel, stride, pad, 1};
}

static void check_pooling(void)
{
    int kernel = draw_int(1, 4);
    sl_pooling pool = {draw_int(1, 3),
                       draw_vector_extent(20, 40),
                       draw_pool_window(kernel),
                       draw_pool_window(draw_bool() ? kernel : draw_int(1, 5)),
                       draw_bool(),
                       3,
                       11};
    check_op((sl_op){.out = {PRESENT, pool.average ? SL_NO_TENSOR : draw_optional_operand()}, .pool = pool},
             SL_OP_POOL, 1, 1e-6);
    check_op((sl_op){.pool = pool}, SL_OP_POOL_BACKWARD, pool.average ? 1 : 2, 1e-6);
    pool.average = false;
    check_op((sl_op){.out = {PRESENT, PRESENT}, .pool = pool}, SL_OP_STOCHASTIC_POOL, 2, 0);
}

static void check_lrn(void)
{
    sl_op op = {.lrn = {draw_int(1, 3), draw_size(5, 14), draw_size(5, 14), draw_vector_extent(20, 40),
                        2 * draw_int(0, 3) + 1, 0.7f, draw_bool() ? 0.75f : 0.4f, (float)draw_int(1, 2),
                        draw_bool()}};
    check_op(op, SL_OP_LRN, 1, 1e-5);
    check_op(op, SL_OP_LRN_BACKWARD, 2, 1e-5);
}

static void check_batch_norm_ops(void)
{
    sl_affine affine = {draw_size(30, 2000), draw_vector_extent(20, 50), draw_size(1, 3), 1e-3f, 0.9f, false};
    check_op((sl_op){.affine = affine}, SL_OP_MOMENTS, 1, 1e-6);
    check_op((sl_op){.affine = affine}, SL_OP_LOAD_RUNNING_STATS, 3, 1e-6);
    check_op((sl_op){.out = {PRESENT, PRESENT, PRESENT}, .affine = affine}, SL_OP_UPDATE_RUNNING_STATS, 1,
             1e-6);
    check_op((sl_op){.in = {PRESENT, draw_optional_operand(), draw_optional_operand(),
                            draw_optional_operand(), draw_fused_operand()},
                     .affine = affine},
             SL_OP_AFFINE, 1, 1e-6);
    check_op((sl_op){.in[2] = draw_optional_operand(),
                     .out = {PRESENT, draw_optional_operand()},
                     .affine = affine},
             SL_OP_AFFINE_SUMS, 2, 1e-4);
    check_op((sl_op){.out[1] = PRESENT, .affine = affine}, SL_OP_AFFINE_SUMS, 1, 1e-4);
    check_op((sl_op){.in[2] = draw_optional_operand(), .in[3] = draw_optional_operand(), .affine = affine},
             SL_OP_AFFINE_BACKWARD, 1, 1e-6);
    check_op((sl_op){.affine = affine}, SL_OP_NORMALIZE, 1, 1e-6);
    check_op((sl_op){.affine = affine}, SL_OP_NORMALIZE_BACKWARD, 2, 1e-4);
    affine.uses_batch_stats = true;
    check_op((sl_op){.in = {[3] = draw_optional_operand(), PRESENT, PRESENT}, .affine = affine},
             SL_OP_AFFINE_BACKWARD, 3, 1e-5);
}

static void check_softmax_and_accuracy(void)
{
    sl_op op = {.classes = {draw_size(9, 300), draw_size(20, 100), draw_size(1, 3), draw_bool(),
                            draw_int(-1, 1), (float)draw_int(0, 2), draw_size(1, 3)}};
    check_op(op, SL_OP_SOFTMAX, 1, 1e-6);
    check_op(op, SL_OP_SOFTMAX_BACKWARD, 2, 1e-5);
    check_op(op, SL_OP_SOFTMAX_LOSS, 2, 1e-5);
    check_op(op, SL_OP_SOFTMAX_LOSS_BACKWARD, 3, 1e-6);
    check_op(op, SL_OP_ACCURACY, 2, 1e-6);
}

static void check_detection_ops(void)
{
    compare_detection_ops(device, round_number, &rng);
}

int op_suite_get_round_count(int default_count)
{
    const char *override_text = getenv("SHARDLINE_OP_ROUNDS");
    return override_text ? (int)strtol(override_text, nullptr, 10) : default_count;
}

void op_suite_run(sl_device *device_under_test, sl_number_format format, int round)
{
    static const struct {
        void (*run)(void);
        bool uses_number_format;
    } families[] = {{check_elementwise_ops, false},
                    {check_concat_and_slice, false},
                    {check_depthwise_convolutions, true},
                    {check_permute, false},
                    {check_matmul, true},
                    {check_general_convolutions, true},
                    {check_winograd_convolutions, true},
                    {check_pooling, false},
                    {check_lrn, false},
                    {check_batch_norm_ops, false},
                    {check_softmax_and_accuracy, false},
                    {check_detection_ops, false},
                    {check_row_ops, false},
                    {check_stem_convolutions, true},
                    {check_empty_winograd_tiles, true}};
    device = device_under_test;
    round_number = round;
    format_tolerance = format == SL_BF16 ? 2e-2 : format == SL_TF32 ? 4e-3 : 0;
    rng = (sl_random){.key = sl_random_derive_key((uint64_t)round, device->backend->name)};
    for (size_t i = 0; i < SL_COUNT(families); i++)
        if (format == SL_FP32 || families[i].uses_number_format)
            families[i].run();
}
