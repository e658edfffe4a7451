#include "tests/unit/train/backend/compare.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/arena.h"
#include "tests/support/test.h"
#include "train/backend/backend.h"

enum { GUARD_COUNT = 36, POISON = 0xff }; /* Guard floats on each side, and a NaN byte pattern. */

typedef struct operands {
    float *in[SL_OP_INPUTS], *out[SL_OP_OUTPUTS];
} operands;

static sl_arena arena;

static float *allocate_guarded(size_t count)
{
    float *block = sl_arena_alloc(&arena, count + 2 * (size_t)GUARD_COUNT, sizeof *block);
    CHECK(block);
    memset(block, POISON, (count + 2 * (size_t)GUARD_COUNT) * sizeof *block);
    return block + GUARD_COUNT;
}

static bool is_poison(const void *start, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        if (((const uint8_t *)start)[i] != POISON)
            return false;
    return true;
}

static float *draw_uniform_values(size_t count, float min, float max, sl_random *random)
{
    float *values = allocate_guarded(count);
    for (size_t i = 0; i < count; i++)
        values[i] = sl_random_next_uniform(random, min, max);
    return values;
}

static bool is_gpu(const sl_device *device)
{
    return device->backend->memory != &sl_host_memory;
}

/* Gives operands only the minimum alignment that backend.h guarantees. */
static size_t get_front_guard_count(const sl_device *device)
{
    return is_gpu(device) ? GUARD_COUNT : GUARD_COUNT - 3;
}

/* Returns a device copy, including the guard regions. */
static float *upload_guarded(sl_device *device, const float *values, size_t count)
{
    void *block;
    size_t front = get_front_guard_count(device), bytes = (front + count + GUARD_COUNT) * sizeof *values;
    CHECK_OK(sl_device_alloc(device, bytes, &block, &err));
    sl_upload(device, block, values - front, bytes);
    return (float *)block + front;
}

static float *download_guarded(sl_device *device, const float *device_values, size_t count)
{
    float *values = allocate_guarded(count);
    size_t front = get_front_guard_count(device), bytes = (front + count + GUARD_COUNT) * sizeof *values;
    CHECK_OK(sl_download(device, values - front, device_values - front, bytes, &err));
    sl_device_release(device, (float *)device_values - front, bytes);
    CHECK(is_poison(values - GUARD_COUNT, GUARD_COUNT * sizeof *values) &&
          is_poison(values + count, GUARD_COUNT * sizeof *values));
    return values;
}

static operands run_kernel(sl_device *device, const sl_kernel *kernel, const sl_op *op,
                           const operands *initial, bool in_place)
{
    sl_op_sizes sizes = sl_op_get_sizes(op);
    sl_call call = {.op = op, .device = device};
    for (int i = 0; i < SL_OP_INPUTS; i++)
        call.in[i] = op->in[i] ? upload_guarded(device, initial->in[i], sizes.in[i]) : nullptr;
    for (int i = in_place; i < SL_OP_OUTPUTS; i++)
        call.out[i] = op->out[i] ? upload_guarded(device, initial->out[i], sizes.out[i]) : nullptr;
    if (in_place)
        call.out[0] = (float *)call.in[0];
    size_t scratch_count = kernel->scratch ? SL_DIV_UP(kernel->scratch(op, device), sizeof(float)) : 0;
    size_t bytes = (scratch_count + GUARD_COUNT) * sizeof(float);
    float *scratch = allocate_guarded(scratch_count);
    CHECK_OK(sl_device_alloc(device, bytes, &call.scratch, &err));
    sl_upload(device, call.scratch, scratch, bytes);

    size_t cache_bytes = op->constant_weights && kernel->cache ? kernel->cache(op, device) : 0;
    if (cache_bytes) { /* The first run fills the cache, and the second must use it. */
        CHECK_OK(sl_device_alloc(device, cache_bytes, &call.cache, &err));
        kernel->run(&call);
        sl_upload(device, call.scratch, scratch, bytes);
        call.cache_is_filled = true;
    }
    kernel->run(&call);
    sl_device_release(device, call.cache, cache_bytes);

    CHECK_OK(sl_download(device, scratch, call.scratch, bytes, &err));
    sl_device_release(device, call.scratch, bytes);
    CHECK(is_poison(scratch + scratch_count, GUARD_COUNT * sizeof(float)));
    operands actual = {0};
    for (int i = in_place; i < SL_OP_INPUTS; i++)
        if (op->in[i])
            assert_memory_equal(download_guarded(device, call.in[i], sizes.in[i]), initial->in[i],
                                sizes.in[i] * sizeof(float));
    for (int i = 0; i < SL_OP_OUTPUTS; i++)
        actual.out[i] = op->out[i] ? download_guarded(device, call.out[i], sizes.out[i]) : nullptr;
    return actual;
}

static operands run_ref(const sl_op *op, const operands *initial)
{
    sl_device ref = {.backend = &sl_backend_ref, .threads = 1};
    return run_kernel(&ref, sl_device_select_kernel(&ref, op), op, initial, false);
}

static float *draw_labels(const sl_class_scores *classes, sl_random *random)
{
    float *labels = allocate_guarded(classes->outer * classes->inner);
    for (size_t i = 0; i < classes->outer * classes->inner; i++) {
        bool ignored = classes->has_ignored_label && sl_random_next_below(random, 4) == 0;
        labels[i] =
            ignored ? (float)classes->ignored_label : (float)sl_random_next_below(random, classes->channels);
        if (i % 3 == 1) /* Labels are truncated, so -0.5 is class 0. */
            labels[i] += labels[i] > 0 ? 0.5f : -0.5f;
    }
    return labels;
}

static float *draw_indices(size_t count, int first, size_t end, sl_random *random)
{
    float *indices = allocate_guarded(count);
    for (size_t i = 0; i < count; i++)
        indices[i] = (float)(first + (int)sl_random_next_below(random, end - first));
    return indices;
}

/* Keeps each function finite and well-conditioned. */
static float *draw_unary_arguments(const sl_op *op, size_t count, sl_random *random)
{
    sl_function f = op->unary.function;
    if (f == SL_LOG || f == SL_NEGATIVE_LOG || f == SL_SQUARED_HINGE)
        return draw_uniform_values(count, 0.001f, 2, random);
    float range = op->kind == SL_OP_UNARY && f != SL_EXP && sl_random_next_below(random, 2) ? 120 : 7;
    return draw_uniform_values(count, -range, range, random);
}

static float *compute_argmax_indices(const sl_op *backward, sl_random *random)
{
    sl_op op = {.kind = SL_OP_POOL, .in = {PRESENT}, .out = {PRESENT, PRESENT}, .pool = backward->pool};
    sl_op_sizes sizes = sl_op_get_sizes(&op);
    operands initial = {{draw_uniform_values(sizes.in[0], -1, 1, random)},
                        {allocate_guarded(sizes.out[0]), allocate_guarded(sizes.out[1])}};
    return run_ref(&op, &initial).out[1];
}

static float *draw_input(const sl_op *op, int index, size_t count, sl_random *random)
{
    sl_op_kind kind = op->kind;
    bool is_moments = (kind == SL_OP_AFFINE && index == 1) ||
                      ((kind == SL_OP_AFFINE_SUMS || kind == SL_OP_AFFINE_BACKWARD) && index == 2);
    if (is_moments || (kind == SL_OP_UPDATE && index > 0))
        return draw_uniform_values(count, 0.1f, 2, random);
    if (kind == SL_OP_MOMENTS) /* A large mean exposes cancellation. */
        return draw_uniform_values(count, 9, 11, random);
    if (((kind == SL_OP_SOFTMAX_LOSS || kind == SL_OP_ACCURACY) && index == 1) ||
        (kind == SL_OP_SOFTMAX_LOSS_BACKWARD && index == 2))
        return draw_labels(&op->classes, random);
    if (kind == SL_OP_POOL_BACKWARD && index == 1)
        return compute_argmax_indices(op, random);
    if ((kind == SL_OP_GATHER || kind == SL_OP_SCATTER) && index == 1)
        return draw_indices(count, -1, op->rows.rows, random);
    if (kind == SL_OP_ONE_HOT)
        return draw_indices(count, 0, op->rows.rows, random);
    if (kind == SL_OP_TOP_K || kind == SL_OP_NONZERO || kind == SL_OP_STOCHASTIC_POOL)
        return draw_indices(count, 0, 4, random);
    if (kind == SL_OP_UNARY || kind == SL_OP_UNARY_BACKWARD)
        return draw_unary_arguments(op, count, random);
    bool exponential = kind == SL_OP_SOFTMAX || kind == SL_OP_SOFTMAX_LOSS;
    float range = exponential && sl_random_next_below(random, 2) ? 120 : 2;
    float *values = draw_uniform_values(count, -range, range, random);
    for (size_t i = 0;
         i < count && (kind == SL_OP_POOL || kind == SL_OP_ACCURACY || kind == SL_OP_MAXIMUM_BACKWARD); i++)
        values[i] = roundf(values[i] * 2); /* Creates ties. */
    return values;
}

/* A GPU or bfloat16 rounds the terms of a dot product, so the error of a sum that happens to cancel is
 * measured against the typical magnitude of such a sum. */
static double get_min_error_scale(const sl_device *device, const sl_op *op)
{
    bool is_conv = op->kind == SL_OP_CONV || op->kind == SL_OP_CONV_BACKWARD_DATA ||
                   op->kind == SL_OP_CONV_BACKWARD_WEIGHTS;
    bool rounds_operands = is_gpu(device) || device->format != SL_FP32;
    if (!rounds_operands || !is_conv)
        return rounds_operands && op->kind == SL_OP_MATMUL ? sqrt(op->matmul.k) : 1;
    const sl_conv *c = &op->conv;
    double term_count = (double)c->batch * c->h.out * c->w.out * c->out_channels * c->h.kernel * c->w.kernel *
                        c->channels / c->groups;
    return sqrt(fmax(1, term_count / (double)sl_op_get_sizes(op).out[0]));
}

static double compute_relative_error(const float *actual, const float *expected, size_t count,
                                     double min_scale)
{
    double scale = min_scale, max_error = 0;
    for (size_t i = 0; i < count; i++) {
        double abs_error = fabs((double)actual[i] - expected[i]);
        scale = fmax(scale, fabsf(expected[i]));
        max_error = isnan(abs_error) ? INFINITY : fmax(max_error, abs_error);
    }
    return max_error / scale;
}

static void check_outputs(const sl_device *device, const sl_op *op, const operands *actual,
                          const operands *expected, double tolerance, const char *case_name)
{
    sl_op_sizes sizes = sl_op_get_sizes(op);
    for (int i = 0; i < SL_OP_OUTPUTS; i++) {
        if (op->out[i] && sl_op_traits_table[op->kind].integer_outputs >> i & 1) {
            if (memcmp(actual->out[i], expected->out[i], sizes.out[i] * sizeof(int32_t)) != 0)
                FAIL("%s: output %d of %zu integers differs", case_name, i, sizes.out[i]);
        } else if (op->out[i]) {
            double error = compute_relative_error(actual->out[i], expected->out[i], sizes.out[i],
                                                  get_min_error_scale(device, op));
            if (error > tolerance)
                FAIL("%s: output %d of %zu values has relative error %g", case_name, i, sizes.out[i], error);
        }
    }
}

static float *copy_guarded(const void *values, size_t count)
{
    return memcpy(allocate_guarded(count), values, count * sizeof(float));
}

void compare_with_ref(sl_device *device, const sl_op *op, double tolerance, sl_random *random)
{
    compare_on_inputs(device, op, nullptr, nullptr, tolerance, random);
}

void compare_on_inputs(sl_device *device, const sl_op *op, const void *const *inputs, void *result,
                       double tolerance, sl_random *random)
{
    const sl_op_traits *traits = &sl_op_traits_table[op->kind];
    sl_op_sizes sizes = sl_op_get_sizes(op);
    operands initial = {0};
    for (int i = 0; i < SL_OP_INPUTS; i++)
        if (op->in[i])
            initial.in[i] =
                inputs ? copy_guarded(inputs[i], sizes.in[i]) : draw_input(op, i, sizes.in[i], random);
    for (int i = 0; i < SL_OP_OUTPUTS; i++)
        initial.out[i] = traits->updates ? draw_uniform_values(sizes.out[i], i ? 0 : -1, 1, random)
                                         : allocate_guarded(sizes.out[i]);
    operands expected = run_ref(op, &initial);
    if (result && expected.out[0])
        memcpy(result, expected.out[0], sizes.out[0] * sizeof(float));

    CHECK(sl_device_select_kernel(device, op));
    for (const sl_kernel *const *kernel = (*device->backend->kernels)[op->kind]; *kernel; kernel++) {
        if ((*kernel)->accepts && !(*kernel)->accepts(op))
            continue;
        for (int in_place = 0; in_place <= traits->in_place; in_place++) {
            operands actual = run_kernel(device, *kernel, op, &initial, in_place);
            check_outputs(device, op, &actual, &expected, tolerance,
                          sl_arena_printf(&arena, "%s by %s on %s with %d threads, case %d", traits->name,
                                          (*kernel)->name, device->backend->name, device->threads,
                                          op->layer));
        }
    }
    sl_arena_free(&arena);
}
