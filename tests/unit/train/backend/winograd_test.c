/* Winograd's error on the layers of real nets, against a float64 reference at the element that differs most
 * from the direct kernel. */
#include <math.h>
#include <string.h>

#include "common/base/random.h"
#include "tests/support/test.h"
#include "train/backend/backend.h"
#include "train/runtime/device.h"

enum { X, WEIGHTS, Y, OPERAND_COUNT };

/* Computes element `index` of `operand` from the other two operands. Filters are square, with "same"
 * padding. */
static double compute_reference_value(const sl_conv *conv, float *const values[OPERAND_COUNT], int operand,
                                      size_t index)
{
    const ptrdiff_t in = conv->channels, out = conv->out_channels, side = conv->h.in, size = conv->h.kernel,
                    offset = (ptrdiff_t)index;
    const ptrdiff_t count = operand == Y ? in : operand == X ? out : conv->batch * side * side;
    double sum = 0;
    for (ptrdiff_t term = 0; term < count * (operand == WEIGHTS ? 1 : size * size); term++) {
        ptrdiff_t tap = operand == WEIGHTS ? offset / in % (size * size) : term / count,
                  sign = operand == X ? -1 : 1;
        ptrdiff_t pixel = operand == WEIGHTS ? term : offset / (operand == X ? in : out);
        ptrdiff_t c = operand == Y ? term % count : offset % in;
        ptrdiff_t o = operand == Y ? offset % out : operand == X ? term % count : offset / (in * size * size);
        ptrdiff_t dy = sign * (tap / size - size / 2), dx = sign * (tap % size - size / 2);
        if ((size_t)(pixel / side % side + dy) >= (size_t)side || (size_t)(pixel % side + dx) >= (size_t)side)
            continue;
        ptrdiff_t neighbor = pixel + dy * side + dx;
        double x = values[X][(operand == X ? pixel : neighbor) * in + c],
               y = values[Y][(operand == X ? neighbor : pixel) * out + o];
        double weight = values[WEIGHTS][(o * size * size + tap) * in + c];
        sum += operand == X ? weight * y : operand == Y ? weight * x : x * y;
    }
    return sum;
}

static float *run_kernel(sl_device *device, const sl_op *op, const char *name, const float *a, const float *b)
{
    const sl_kernel *const *kernel = (*device->backend->kernels)[op->kind];
    while (strcmp((*kernel)->name, name) != 0)
        kernel++;
    size_t scratch = (*kernel)->scratch(op, device);
    sl_call call = {
        op, device, {a, b}, .out = {test_alloc(sl_op_get_sizes(op).out[0] + SL_HOST_PADDING, sizeof(float))}};
    CHECK_OK(sl_device_alloc(device, scratch, &call.scratch, &err));
    (*kernel)->run(&call);
    sl_device_release(device, call.scratch, scratch);
    return call.out[0];
}

/* Returns the max error divided by the max magnitude. */
static double compute_relative_error(sl_device *device, const sl_conv *conv,
                                     float *const values[OPERAND_COUNT], int operand)
{
    static const sl_op_kind kinds[] = {SL_OP_CONV_BACKWARD_DATA, SL_OP_CONV_BACKWARD_WEIGHTS, SL_OP_CONV};
    sl_op op = {.kind = kinds[operand], .in = {1, 1}, .out = {1}, .conv = *conv};
    const float *a = values[operand == Y ? X : Y], *b = values[operand == WEIGHTS ? X : WEIGHTS];
    const float *actual = run_kernel(device, &op, "winograd", a, b),
                *direct = run_kernel(device, &op, "direct", a, b);
    size_t worst_index = 0;
    float max_magnitude = 0;
    for (size_t i = 0, count = sl_op_get_sizes(&op).out[0]; i < count; i++) {
        worst_index = fabsf(actual[i] - direct[i]) <= fabsf(actual[worst_index] - direct[worst_index])
                          ? worst_index
                          : i;
        max_magnitude = fmaxf(max_magnitude, fabsf(direct[i]));
    }
    return fabs(actual[worst_index] - compute_reference_value(conv, values, operand, worst_index)) /
           max_magnitude;
}

TEST(relative_error_is_below_1e_minus_4)
{
    /* Batch, channels, side and filter size. */
    static const int shapes[][4] = {
        {8, 64, 56, 3}, {16, 256, 14, 3}, {2, 512, 42, 3}, {1, 64, 150, 3}, {50, 64, 18, 5}};
    sl_device *device;
#ifdef __SANITIZE_ADDRESS__ /* Real layers take minutes there. */
    skip();
#endif
    sl_random random = {.key = 1};
    CHECK_OK(sl_device_open(&(sl_device_options){.threads = 2}, &device, &err));
    for (size_t i = 0; i < SL_COUNT(shapes); i++) {
        const int *s = shapes[i];
        sl_window window = {s[2], s[2], s[3], 1, s[3] / 2, 1};
        sl_op op = {.kind = SL_OP_CONV, .conv = {s[0], s[1], s[1], 1, window, window}};
        float *values[OPERAND_COUNT];
        for (int operand = 0; operand < OPERAND_COUNT; operand++) {
            size_t count = sl_op_get_sizes(&op).in[operand == WEIGHTS];
            values[operand] = test_alloc(count + SL_HOST_PADDING, sizeof(float));
            for (size_t j = 0; j < count; j++) /* Inputs come from a ReLU. */
                values[operand][j] = fmaxf(sl_random_next_uniform(&random, -1, 1), operand == X ? 0 : -1);
        }
        for (int operand = 0; operand < OPERAND_COUNT; operand++) {
            double error = compute_relative_error(device, &op.conv, values, operand);
            print_message("%d channels at %d, operand %d: %.1e\n", s[1], s[2], operand, error);
            CHECK(error < 1e-4);
        }
    }
    sl_device_close(device);
}

TEST(winograd_can_be_disabled)
{
    sl_window window = {28, 28, 3, 1, 1, 1};
    for (int disabled = 0; disabled < 2; disabled++) {
        sl_device *device;
        CHECK_OK(sl_device_open(&(sl_device_options){.threads = 1, .no_winograd = disabled}, &device, &err));
        for (sl_op_kind kind = SL_OP_CONV; kind <= SL_OP_CONV_BACKWARD_WEIGHTS; kind++) {
            sl_op op = {.kind = kind, .conv = {8, 64, 64, 1, window, window}};
            assert_string_equal(sl_device_select_kernel(device, &op)->name, disabled ? "direct" : "winograd");
        }
        sl_device_close(device);
    }
}

TEST_MAIN(cmocka_unit_test(winograd_can_be_disabled), cmocka_unit_test(relative_error_is_below_1e_minus_4))
