/* Convolution and its two gradients. */
#include <math.h>

#include "train/backend/ref/kernels.h"

/* A convolution is a set of triples: an input, a weight, and the output that their product is added to. Each
 * of its three ops iterates over the same triples, multiplies the two operands that it has and adds to the
 * third. */
typedef enum conv_operand { INPUT, WEIGHT, OUTPUT, OPERAND_COUNT } conv_operand;

typedef struct operand_map {
    conv_operand first, second, result; /* What in[0], in[1] and out[0] are. */
} operand_map;

/* Element `offset` of the input x, after the prologue if there is one. */
static double load_with_prologue(const sl_call *call, const float *x, size_t offset)
{
    const float *prologue = call->in[SL_PROLOGUE_INPUT];
    size_t channels = call->op->conv.channels, c = offset % channels;
    return prologue ? fmax((double)x[offset] * prologue[SL_PROLOGUE_SCALE * channels + c] +
                               prologue[SL_PROLOGUE_SHIFT * channels + c],
                           0)
                    : x[offset];
}

static double load_operand(const sl_call *call, int index, conv_operand kind, size_t offset)
{
    return kind == INPUT && call->in[SL_PROLOGUE_INPUT] ? load_with_prologue(call, call->in[index], offset)
                                                        : call->in[index][offset];
}

static void add_tap(const sl_call *call, operand_map operands, size_t in_pixel, size_t tap, size_t out_pixel)
{
    const sl_conv *conv = &call->op->conv;
    size_t taps = (size_t)conv->h.kernel * conv->w.kernel;
    size_t group_inputs = conv->channels / conv->groups, group_outputs = conv->out_channels / conv->groups;
    double *sums = call->scratch;
    for (size_t out = 0; out < (size_t)conv->out_channels; out++)
        for (size_t in = 0; in < group_inputs; in++) {
            size_t offsets[OPERAND_COUNT] = {
                [INPUT] = in_pixel * conv->channels + out / group_outputs * group_inputs + in,
                [WEIGHT] = (out * taps + tap) * group_inputs + in,
                [OUTPUT] = out_pixel * conv->out_channels + out,
            };
            sums[offsets[operands.result]] +=
                load_operand(call, 0, operands.first, offsets[operands.first]) *
                load_operand(call, 1, operands.second, offsets[operands.second]);
        }
}

/* The input index that a tap reads, or -1 in the padding. */
static int64_t get_tap_input(const sl_window *window, size_t out, size_t tap)
{
    int64_t in = (int64_t)(out * window->stride + tap * window->dilation) - window->pad;
    return in >= 0 && in < window->in ? in : -1;
}

static size_t count_output_pixels(const sl_conv *conv)
{
    return (size_t)conv->batch * conv->h.out * conv->w.out;
}

static double *add_products(const sl_call *call, operand_map operands)
{
    const sl_window *h = &call->op->conv.h, *w = &call->op->conv.w;
    double *sums = sl_ref_clear_accumulators(call);
    for (size_t pixel = 0; pixel < count_output_pixels(&call->op->conv); pixel++)
        for (size_t tap = 0; tap < (size_t)h->kernel * w->kernel; tap++) {
            size_t image = pixel / w->out / h->out;
            int64_t row = get_tap_input(h, pixel / w->out % h->out, tap / w->kernel);
            int64_t column = get_tap_input(w, pixel % w->out, tap % w->kernel);
            if (row >= 0 && column >= 0)
                add_tap(call, operands, (image * h->in + row) * w->in + column, tap, pixel);
        }
    return sums;
}

void sl_ref_conv(const sl_call *call)
{
    const sl_conv *conv = &call->op->conv;
    const float *bias = call->in[2], *residual = call->in[SL_RESIDUAL_INPUT];
    double *sums = add_products(call, (operand_map){INPUT, WEIGHT, OUTPUT});
    for (size_t i = 0; i < count_output_pixels(conv) * conv->out_channels; i++)
        sums[i] += (double)(bias ? bias[i % conv->out_channels] : 0) + (residual ? residual[i] : 0);
    sl_ref_store_accumulators(call);
    sl_op moments = {
        .affine = {.outer = count_output_pixels(conv), .channels = conv->out_channels, .inner = 1}};
    if (call->out[1])
        sl_ref_moments(&(sl_call){.op = &moments, .in = {call->out[0]}, .out = {call->out[1]}});
}

static void compute_prologue_gradients(const sl_call *call, size_t count)
{
    const float *x = call->in[SL_RELU_MASK_INPUT], *prologue = call->in[SL_PROLOGUE_INPUT],
                *dx = call->out[0];
    size_t channels = call->op->conv.channels;
    for (size_t c = 0; c < channels; c++) {
        double dscale = 0, dshift = 0;
        for (size_t i = c; i < count; i += channels) {
            dscale += dx[i] * ((double)x[i] - prologue[SL_PROLOGUE_MEAN * channels + c]);
            dshift += dx[i];
        }
        if (call->out[1])
            call->out[1][c] = (float)(dscale * prologue[SL_PROLOGUE_INV_STD * channels + c]);
        if (call->out[2])
            call->out[2][c] = (float)dshift;
    }
}

void sl_ref_conv_backward_data(const sl_call *call)
{
    const float *x = call->in[SL_RELU_MASK_INPUT], *residual = call->in[SL_RESIDUAL_INPUT];
    double *sums = add_products(call, (operand_map){OUTPUT, WEIGHT, INPUT});
    size_t count = sl_op_get_sizes(call->op).out[0];
    for (size_t i = 0; i < count; i++)
        sums[i] = !x || load_with_prologue(call, x, i) > 0 ? sums[i] + (residual ? residual[i] : 0) : 0;
    sl_ref_store_accumulators(call);
    if (call->out[1] || call->out[2])
        compute_prologue_gradients(call, count);
}

void sl_ref_conv_backward_weights(const sl_call *call)
{
    const sl_conv *conv = &call->op->conv;
    if (call->out[0]) {
        add_products(call, (operand_map){OUTPUT, INPUT, WEIGHT});
        sl_ref_store_accumulators(call);
    }
    for (int channel = 0; call->out[1] && channel < conv->out_channels; channel++) {
        double sum = 0;
        for (size_t pixel = 0; pixel < count_output_pixels(conv); pixel++)
            sum += call->in[0][pixel * conv->out_channels + channel];
        call->out[1][channel] = (float)sum;
    }
}
