/* SSD's MultiBox loss and its gradient, given the match indices. */
#include <string.h>

#include "train/backend/host/host.h"
#include "train/ir/box_math.h"

typedef struct loss_job {
    const sl_call *call;
    sl_head_gradients gradients;
    double *losses; /* By image. May be NULL. */
} loss_job;

static void clear_image(float *gradient, size_t image, size_t count)
{
    if (gradient)
        memset(gradient + image * count, 0, count * sizeof *gradient);
}

static void compute_image_loss(void *context, size_t index, int)
{
    const loss_job *job = context;
    const sl_multibox *settings = &job->call->op->multibox;
    size_t priors = settings->heads.priors;
    clear_image(job->gradients.offsets, index, sl_heads_get_offset_index(&settings->heads, priors, 0));
    clear_image(job->gradients.scores, index, priors * settings->heads.classes);
    double loss = 0;
    for (size_t prior = 0; prior < priors; prior++)
        loss += sl_compute_prior_loss(settings, job->call->in, index, prior, job->gradients);
    if (job->losses)
        job->losses[index] = loss;
}

static float compute_divisor(const sl_call *call)
{
    if (call->op->multibox.divisor != 0)
        return call->op->multibox.divisor;
    const int32_t *match_indices = (const int32_t *)call->in[4];
    size_t positives = 0;
    for (size_t i = 0, count = sl_op_get_sizes(call->op).in[4]; i < count; i++)
        positives += match_indices[i] >= 0;
    return (float)SL_MAX(positives, 1);
}

static size_t get_loss_scratch_size(const sl_op *op, const sl_device *)
{
    return op->multibox.heads.batch * sizeof(double);
}

static void run_loss(const sl_call *call)
{
    loss_job job = {.call = call, .losses = call->scratch};
    sl_host_for_each(call, call->op->multibox.heads.batch, compute_image_loss, &job);
    double sum = 0;
    for (int image = 0; image < call->op->multibox.heads.batch; image++)
        sum += job.losses[image];
    *call->out[0] = (float)(sum / compute_divisor(call));
}

static void run_backward(const sl_call *call)
{
    loss_job job = {call, {call->out[0], call->out[1], *call->in[5] / compute_divisor(call)}, nullptr};
    sl_host_for_each(call, call->op->multibox.heads.batch, compute_image_loss, &job);
}

const sl_kernel sl_host_multibox_loss = {.name = "host", .scratch = get_loss_scratch_size, .run = run_loss};
const sl_kernel sl_host_multibox_loss_backward = {.name = "host", .run = run_backward};
