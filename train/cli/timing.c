#include "train/cli/timing.h"

#include <stdlib.h>

#include "common/platform/clock.h"
#include "train/model/out_of_memory.h"
#include "train/solver/optimizer.h"

enum { WARM_UP_STEPS = 2, MAX_PROFILED_STEPS = 20 };
enum { QUEUED_WARM_UP_STEPS = 8 }; /* Enough to drain the batches that a slow loader has prefetched. */
enum { FORWARD, BACKWARD, UPDATE, STEP, PART_COUNT };

static sl_status start_forward(sl_model *model, uint64_t key, sl_error *err)
{
    SL_TRY(sl_model_fetch_batch(model, err));
    return sl_model_start_forward(model, model->net, key, err);
}

typedef struct train_context {
    sl_optimizer optimizer;
    sl_replica_sync replica_sync;
    int64_t steps;
    bool uses_local_sgd; /* Only some steps communicate. */
} train_context;

/* A learning rate of 0 costs the same arithmetic, and cannot diverge. */
static sl_status run_update(train_context *training, sl_error *err)
{
    SL_TRY(sl_optimizer_step(&training->optimizer, 0, 0, err));
    return sl_replica_sync_end_step(&training->replica_sync, ++training->steps, err);
}

/* Synchronizes the device after each phase. `training` is NULL for a net without trainable parameters. */
static sl_status time_step(sl_model *model, train_context *training, uint64_t key, double seconds[PART_COUNT],
                           sl_error *err)
{
    sl_device *device = model->options.device;
    double start = sl_clock_get_seconds();
    float loss;
    SL_TRY(start_forward(model, key, err));
    if (!training)
        SL_TRY(sl_net_read_loss(model->net, &loss, err));
    SL_TRY(sl_device_synchronize(device, err));
    double forward_end = sl_clock_get_seconds(), backward_end = forward_end, end = forward_end;
    if (training) {
        SL_TRY(sl_replica_sync_backward(&training->replica_sync, 0, err));
        SL_TRY(sl_net_read_loss(model->net, &loss, err));
        SL_TRY(sl_device_synchronize(device, err));
        backward_end = sl_clock_get_seconds();
        SL_TRY(run_update(training, err));
        SL_TRY(sl_device_synchronize(device, err));
        end = sl_clock_get_seconds();
    }
    seconds[FORWARD] = forward_end - start;
    seconds[BACKWARD] = backward_end - forward_end;
    seconds[UPDATE] = end - backward_end;
    seconds[STEP] = end - start;
    return SL_OK;
}

/* In the solver's order. Such steps overlap, so only their mean can be measured. */
static sl_status time_queued_steps(sl_model *model, train_context *training, size_t count, double *seconds,
                                   sl_error *err)
{
    double start = 0;
    for (size_t i = 0; i < QUEUED_WARM_UP_STEPS + count; i++) {
        if (i == QUEUED_WARM_UP_STEPS) {
            SL_TRY(sl_device_synchronize(model->options.device, err));
            start = sl_clock_get_seconds();
        }
        float loss;
        SL_TRY(start_forward(model, i, err));
        if (training)
            SL_TRY(sl_replica_sync_backward(&training->replica_sync, 0, err));
        SL_TRY(sl_net_read_loss(model->net, &loss, err));
        if (training)
            SL_TRY(run_update(training, err));
    }
    SL_TRY(sl_device_synchronize(model->options.device, err));
    *seconds = (sl_clock_get_seconds() - start) / (double)count;
    return SL_OK;
}

static int compare_doubles(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double compute_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static sl_status time_whole_steps(sl_model *model, train_context *training, size_t count, sl_arena *arena,
                                  sl_timing *timing, sl_error *err)
{
    double *samples = sl_arena_alloc(arena, count, PART_COUNT * sizeof *samples), seconds[PART_COUNT];
    if (!samples)
        return sl_fail_memory(err);
    SL_TRY(sl_model_start_loaders(model, nullptr, SL_UNBOUNDED, err));
    for (int i = 0; i < WARM_UP_STEPS; i++)
        SL_TRY(time_step(model, training, 0, seconds, err));
    for (size_t i = 0; i < count; i++) {
        SL_TRY(time_step(model, training, i, seconds, err));
        for (size_t part = 0; part < PART_COUNT; part++)
            samples[part * count + i] = seconds[part];
    }
    timing->forward = compute_median(samples + FORWARD * count, count);
    timing->backward = compute_median(samples + BACKWARD * count, count);
    timing->update = compute_median(samples + UPDATE * count, count);
    timing->step = compute_median(samples + STEP * count, count);
    bool is_async = model->options.device->backend->memory->synchronize != nullptr;
    return is_async || (training && training->uses_local_sgd)
               ? time_queued_steps(model, training, count, &timing->step, err)
               : SL_OK;
}

static sl_status time_training_steps(sl_model *model, size_t count, sl_replica_sync_options sync_options,
                                     sl_arena *arena, sl_timing *timing, sl_error *err)
{
    sl_optimizer_config config = {.momentum = 0.9f, .weight_decay = 0.0005f, .clip_norm = -1, .iter_size = 1};
    train_context training = {.uses_local_sgd = sync_options.local_steps > 1 &&
                                                sl_process_group_get_size(model->options.group) > 1};
    sl_status status =
        sl_optimizer_init(&training.optimizer, model->net, model->options.device, &config, err);
    SL_TRY(sl_model_explain_out_of_memory(model, status, err));
    status = sl_replica_sync_open(&training.replica_sync, model, &training.optimizer, sync_options, err);
    if (status == SL_OK)
        status = time_whole_steps(model, &training, count, arena, timing, err);
    sl_replica_sync_close(&training.replica_sync);
    sl_optimizer_free(&training.optimizer);
    return status;
}

static sl_status all_reduce_timings(const sl_model *model, sl_timing *timing, sl_error *err)
{
    const sl_process_group *group = model->options.group;
    double ranks = sl_process_group_get_size(group);
    double sums[PART_COUNT] = {timing->forward, timing->backward, timing->update, timing->step};
    SL_TRY(sl_comm_all_reduce_sum(sl_process_group_get_comm(group), sums, PART_COUNT, err));
    timing->forward = sums[FORWARD] / ranks;
    timing->backward = sums[BACKWARD] / ranks;
    timing->update = sums[UPDATE] / ranks;
    timing->step = sums[STEP] / ranks;
    int batch = model->feed_count ? model->feeds->shape.batch : model->footprint.batch_size;
    timing->images_per_second = ranks * batch / timing->step;
    return SL_OK;
}

static sl_status time_layers(sl_net *net, int steps, sl_arena *arena, sl_timing *timing, sl_error *err)
{
    size_t layers = sl_net_get_info(net)->layer_count;
    timing->layer_forward = sl_arena_alloc(arena, layers, sizeof(double));
    timing->layer_backward = sl_arena_alloc(arena, layers, sizeof(double));
    if (!timing->layer_forward || !timing->layer_backward)
        return sl_fail_memory(err);
    for (int i = 0; i < steps; i++)
        SL_TRY(sl_net_profile(net, timing->layer_forward, timing->layer_backward, err));
    for (size_t layer = 0; layer < layers; layer++) {
        timing->layer_forward[layer] /= steps;
        timing->layer_backward[layer] /= steps;
    }
    return SL_OK;
}

sl_status sl_time_steps(sl_model *model, int iterations, sl_replica_sync_options sync_options,
                        sl_arena *arena, sl_timing *timing, sl_error *err)
{
    const sl_net_info *info = sl_net_get_info(model->net);
    if (info->gradients && info->parameter_count)
        SL_TRY(time_training_steps(model, (size_t)iterations, sync_options, arena, timing, err));
    else
        SL_TRY(time_whole_steps(model, nullptr, (size_t)iterations, arena, timing, err));
    SL_TRY(all_reduce_timings(model, timing, err));
    return time_layers(model->net, SL_MIN(iterations, MAX_PROFILED_STEPS), arena, timing, err);
}

sl_status sl_time_loader(sl_model *model, int iterations, double *images_per_second, sl_error *err)
{
    SL_TRY(sl_model_require_loader(model, err));
    double start = sl_clock_get_seconds();
    sl_model_expect_batches(model, (uint64_t)iterations);
    SL_TRY(sl_model_start_loaders(model, nullptr, SL_UNBOUNDED, err));
    for (int i = 0; i < iterations; i++)
        SL_TRY(sl_model_fetch_batch(model, err));
    *images_per_second = (double)iterations * model->feeds->shape.batch / (sl_clock_get_seconds() - start);
    return sl_comm_all_reduce_sum(sl_process_group_get_comm(model->options.group), images_per_second, 1, err);
}
