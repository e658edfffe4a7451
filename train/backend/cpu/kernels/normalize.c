/* L2 normalization across channels (the Normalize layer), for the channels-last layout. */
#include "train/backend/cpu/kernels/kernels.h"

static bool is_channels_last(const sl_op *op)
{
    return op->affine.inner == 1;
}

static void run_normalize_task(void *context, size_t task, int)
{
    const sl_call *call = context;
    const ptrdiff_t channels = call->op->affine.channels;
    const bool backward = call->op->kind == SL_OP_NORMALIZE_BACKWARD;
    span rows = get_chunk(call->op->affine.outer, get_rows_per_task(channels), task);
    for (ptrdiff_t start = rows.first * channels; start < rows.end * channels; start += channels) {
        const float *input = call->in[0] + start, *x = call->in[backward] + start;
        vec squares = {0}, products = {0};
        for (ptrdiff_t c = 0; c < channels; c += LANES) {
            squares += apply_mask(make_lane_mask(channels - c), load(x + c) * load(x + c));
            products += apply_mask(make_lane_mask(channels - c), load(x + c) * load(input + c));
        }
        float square = sum_lanes(squares) + call->op->affine.epsilon, inverse = 1 / sqrtf(square);
        float projection = backward ? sum_lanes(products) / square : 0;
        for (ptrdiff_t c = 0; c < channels; c += LANES)
            store_partial(call->out[0] + start + c, (load(input + c) - projection * load(x + c)) * inverse,
                          channels - c);
    }
}

static void run_normalize(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    sl_cpu_run_parallel(call, SL_DIV_UP(affine->outer, get_rows_per_task(affine->channels)),
                        run_normalize_task, (void *)call);
}

const sl_kernel ISA(normalize) = {.name = "vector", .accepts = is_channels_last, .run = run_normalize};
