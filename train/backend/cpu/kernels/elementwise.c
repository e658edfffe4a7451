/* Elementwise ops: each output depends on the inputs at the same index. */
#include "train/backend/cpu/kernels/kernels.h"
#include "train/ir/scalar_math.h"

/* Defines ISA(kernel) from run_<kernel>_span(call, settings, first, end), over call->op->settings.count
 * values. */
#define DEFINE_ELEMENTWISE_KERNEL(kernel, settings)                                                          \
    static void run_##kernel##_task(void *context, size_t task, int worker)                                  \
    {                                                                                                        \
        (void)worker;                                                                                        \
        const sl_call call = *(const sl_call *)context; /* The stores cannot alias a local copy. */          \
        span part = get_chunk(call.op->settings.count, TASK_FLOATS, task);                                   \
        run_##kernel##_span(call, call.op->settings, part.first, part.end);                                  \
    }                                                                                                        \
    static void run_##kernel(const sl_call *call)                                                            \
    {                                                                                                        \
        sl_cpu_run_parallel(call, SL_DIV_UP(call->op->settings.count, TASK_FLOATS), run_##kernel##_task,     \
                            (void *)call);                                                                   \
    }                                                                                                        \
    const sl_kernel ISA(kernel) = {.name = "vector", .run = run_##kernel}

INLINE void run_fill_span(sl_call call, sl_fill fill, ptrdiff_t i, ptrdiff_t end)
{
    for (; i < end; i += LANES)
        store_partial(call.out[0] + i, splat(fill.value), end - i);
}
DEFINE_ELEMENTWISE_KERNEL(fill, fill);

INLINE void run_add_span(sl_call call, sl_add add, ptrdiff_t i, ptrdiff_t end)
{
    for (; i < end; i += LANES) {
        vec sum = add.alpha * load(call.in[0] + i);
        if (call.in[1])
            sum += add.beta * load(call.in[1] + i);
        store_partial(call.out[0] + i, call.op->relu ? relu(sum) : sum, end - i);
    }
}
DEFINE_ELEMENTWISE_KERNEL(add, add);

INLINE void run_binary_span(sl_call call, sl_binary binary, ptrdiff_t i, ptrdiff_t end)
{
    for (; i < end; i += LANES) {
        vec a = load(call.in[0] + i), b = load(call.in[1] + i);
        store_partial(call.out[0] + i, binary.maximum ? vec_max(a, b) : a * b, end - i);
    }
}
DEFINE_ELEMENTWISE_KERNEL(binary, binary);

INLINE void run_maximum_backward_span(sl_call call, sl_binary binary, ptrdiff_t i, ptrdiff_t end)
{
    for (; i < end; i += LANES) {
        vec a = load(call.in[1] + i), b = load(call.in[2] + i);
        store_partial(call.out[0] + i, apply_mask(binary.a_wins_ties ? a >= b : a > b, load(call.in[0] + i)),
                      end - i);
    }
}
DEFINE_ELEMENTWISE_KERNEL(maximum_backward, binary);

INLINE vec compute_sigmoid(vec x)
{
    return 1 / (1 + vec_exp(-x));
}

INLINE vec clamp_values(vec x, float low, float high)
{
    return vec_min(splat(high), vec_max(splat(low), x));
}

/* Uses a Taylor series near zero, where the closed form would cancel. */
INLINE vec compute_tanh(vec x)
{
    vec square = x * x;
    vec series = ((62.0f / 2835 * square - 17.0f / 315) * square + 2.0f / 15) * square - 1.0f / 3;
    return vec_select(square < 0.0625f, x + x * square * series, 2 * compute_sigmoid(2 * x) - 1);
}

/* The functions that follow large layers are vectorized. */
INLINE vec evaluate_unary(const sl_unary *unary, vec x)
{
    switch (unary->function) {
    case SL_RELU:
        return unary->a == 0 ? relu(x) : vec_select(x < 0, unary->a * x, x);
    case SL_RELU6:
        return clamp_values(x, 0, 6);
    case SL_CLIP:
        return clamp_values(x, unary->a, unary->b);
    case SL_SIGMOID:
        return compute_sigmoid(x);
    case SL_TANH:
        return compute_tanh(x);
    case SL_ELU:
        return vec_select(x > 0, x, unary->a * (vec_exp(x) - 1));
    case SL_SWISH:
        return x * compute_sigmoid(unary->a * x);
    default:
        if (unary->function == SL_POWER && (unary->c == 1 || unary->c == 2))
            return (unary->a * x + unary->b) * (unary->c == 1 ? splat(1) : unary->a * x + unary->b);
        for (int lane = 0; lane < LANES; lane++)
            x[lane] = sl_unary_evaluate(unary, x[lane]);
        return x;
    }
}

INLINE vec compute_unary_derivatives(const sl_unary *unary, vec saved)
{
    switch (unary->function) {
    case SL_RELU:
        return vec_select(saved > 0, splat(1), splat(unary->a));
    case SL_RELU6:
        return apply_mask((saved > 0) & (saved < 6), splat(1));
    case SL_CLIP:
        return apply_mask((saved >= unary->a) & (saved <= unary->b), splat(1));
    case SL_SIGMOID:
        return saved * (1 - saved);
    case SL_TANH:
        return 1 - saved * saved;
    case SL_SWISH:
        return compute_sigmoid(unary->a * saved) *
               (1 + unary->a * saved * (1 - compute_sigmoid(unary->a * saved)));
    default:
        if (unary->function == SL_ELU && unary->a >= 0)
            return vec_select(saved > 0, splat(1), saved + unary->a);
        if (unary->function == SL_POWER && (unary->c == 1 || unary->c == 2))
            return unary->a * (unary->c == 1 ? splat(1) : 2 * (unary->a * saved + unary->b));
        for (int lane = 0; lane < LANES; lane++)
            saved[lane] = sl_unary_compute_derivative(unary, saved[lane]);
        return saved;
    }
}

INLINE void run_unary_span(sl_call call, sl_unary unary, ptrdiff_t i, ptrdiff_t end)
{
    for (; i < end; i += LANES)
        store_partial(call.out[0] + i, evaluate_unary(&unary, load(call.in[0] + i)), end - i);
}
DEFINE_ELEMENTWISE_KERNEL(unary, unary);

INLINE void run_unary_backward_span(sl_call call, sl_unary unary, ptrdiff_t i, ptrdiff_t end)
{
    for (; i < end; i += LANES)
        store_partial(call.out[0] + i,
                      load(call.in[0] + i) * compute_unary_derivatives(&unary, load(call.in[1] + i)),
                      end - i);
}
DEFINE_ELEMENTWISE_KERNEL(unary_backward, unary);

INLINE void run_dropout_span(sl_call call, sl_dropout dropout, ptrdiff_t i, ptrdiff_t end)
{
    uint64_t key;
    memcpy(&key, call.in[1], sizeof key);
    for (; i < end; i += LANES) { /* Vector comparisons have no branch to mispredict. */
        float samples[LANES];
        for (int lane = 0; lane < LANES; lane++)
            samples[lane] = sl_sample_uniform(key, dropout.stream, dropout.random_offset + (size_t)i + lane);
        vec factors = apply_mask(load(samples) >= dropout.ratio, splat(1 / (1 - dropout.ratio)));
        store_partial(call.out[0] + i, load(call.in[0] + i) * factors, end - i);
    }
}
DEFINE_ELEMENTWISE_KERNEL(dropout, dropout);

INLINE void run_update_span(sl_call call, sl_update update, ptrdiff_t i, ptrdiff_t end)
{
    float rate = call.in[1][0] * update.rate_scale, correction = call.in[1][1],
          scale = sl_update_get_gradient_scale(&update, call.in[2]);
    for (; i < end; i += LANES) {
        vec w = load(call.out[0] + i), decay_term = w;
        if (update.l1)
            decay_term = apply_mask(w > 0, splat(1)) - apply_mask(w < 0, splat(1));
        vec g = scale * load(call.in[0] + i), history = load(call.out[1] + i), step;
        vec second_history = call.out[2] ? load(call.out[2] + i) : (vec){0};
        SL_UPDATE_STEP(update, rate, correction, g, decay_term, history, second_history, step, vec_sqrt);
        store_partial(call.out[0] + i, w - step, end - i);
        store_partial(call.out[1] + i, history, end - i);
        if (call.out[2])
            store_partial(call.out[2] + i, second_history, end - i);
    }
}
DEFINE_ELEMENTWISE_KERNEL(update, update);

static size_t get_sum_squares_scratch_size(const sl_op *op, const sl_device *)
{
    return SL_DIV_UP(op->fill.count, TASK_FLOATS) * sizeof(float);
}

static void run_sum_squares_task(void *context, size_t task, int)
{
    const sl_call *call = context;
    span part = get_chunk(call->op->fill.count, TASK_FLOATS, task);
    vec sum = {0};
    for (ptrdiff_t i = part.first; i < part.end; i += LANES) {
        vec x = apply_mask(make_lane_mask(part.end - i), load(call->in[0] + i));
        sum += x * x;
    }
    ((float *)call->scratch)[task] = sum_lanes(sum);
}

static void run_sum_squares(const sl_call *call)
{
    size_t tasks = SL_DIV_UP(call->op->fill.count, TASK_FLOATS);
    sl_cpu_run_parallel(call, tasks, run_sum_squares_task, (void *)call);
    double sum = 0;
    for (size_t task = 0; task < tasks; task++)
        sum += ((const float *)call->scratch)[task];
    *call->out[0] = (float)sum;
}

const sl_kernel ISA(sum_squares) = {
    .name = "vector", .scratch = get_sum_squares_scratch_size, .run = run_sum_squares};
