#include "train/model/out_of_memory.h"

#include <inttypes.h>

/* The fraction of available memory that the advice assumes. Memory use is not exactly proportional to the
 * batch size, and training leaves some for test nets. A test needs a second net for its last, partial
 * batch. */
#define TRAINING_MEMORY_FRACTION 0.8
#define TEST_MEMORY_FRACTION 0.45

static size_t get_parameter_bytes(const sl_model *model)
{
    return model->footprint.weight_bytes * (model->options.backward ? 2 : 1);
}

static size_t get_available_bytes(const sl_model *model)
{
    sl_device *device = model->options.device;
    size_t allocated = model->net ? get_parameter_bytes(model) + model->footprint.arena_bytes : 0;
    return device->backend->memory->get_free_bytes(device) + allocated;
}

/* Returns a batch size below the current one, or 0. With a solver it divides the effective batch size. */
static int estimate_max_batch_size(const sl_model *model, size_t free_bytes)
{
    const sl_net_footprint *footprint = &model->footprint;
    int iter_size = model->options.iter_size;
    double accumulator_bytes =
        iter_size == 1 ? (double)footprint->weight_bytes : 0; /* For gradient accumulation. */
    double usable = ((double)free_bytes - accumulator_bytes) *
                    (model->options.backward ? TRAINING_MEMORY_FRACTION : TEST_MEMORY_FRACTION);
    double max_batch = usable / (double)footprint->arena_bytes * footprint->batch_size;
    int batch = (int)SL_MAX(SL_MIN(max_batch, footprint->batch_size - 1), 0);
    while (batch && (int64_t)footprint->batch_size * iter_size % batch)
        batch--;
    return batch;
}

static void set_batch_size_advice(const sl_model *model, int batch, sl_error *err)
{
    const sl_model_options *options = &model->options;
    if (options->share && batch)
        sl_error_set(err, "set this net's batch_size to %d, or lower the training net's", batch);
    else if (options->share)
        sl_error_set(err, "lower the training net's batch size and raise iter_size");
    else if (!batch)
        sl_error_set(err, "even a batch of 1 is unlikely to fit; use smaller images or another GPU");
    else if (options->iter_size)
        sl_error_set(err,
                     "--batch-size %d with iter_size: %" PRId64 " should fit, and keeps the effective batch",
                     batch, (int64_t)model->footprint.batch_size * options->iter_size / batch);
    else
        sl_error_set(err, "--batch-size %d should fit", batch);
}

sl_status sl_model_explain_out_of_memory(const sl_model *model, sl_status status, sl_error *err)
{
    const sl_model_options *options = &model->options;
    const sl_net_footprint *footprint = &model->footprint;
    if (status != SL_NO_MEMORY || !options->device->failed_alloc_bytes ||
        !options->device->backend->memory->get_free_bytes)
        return status;
    const char *path = sl_document_get_path(options->source.document);
    size_t copies = (size_t)options->history_count + (options->iter_size > 1);
    size_t available = get_available_bytes(model),
           weights = get_parameter_bytes(model) + copies * footprint->weight_bytes;
    if (weights > available || !footprint->arena_bytes)
        return sl_fail(
            err, status,
            "%s: the weights alone%s need %s of GPU memory, and %s is free, so no batch size fits; use "
            "a smaller net, another GPU or the CPU",
            path, options->backward ? ", with their gradients and history," : "",
            sl_format_size(weights).text, sl_format_size(available).text);
    set_batch_size_advice(model, estimate_max_batch_size(model, available - weights), err);
    bool has_shared_net = model->net && !options->backward;
    return sl_fail_with_prefix(
        err, status, "%s: batches of %d need %s%s of GPU memory, and %s is free", path, footprint->batch_size,
        has_shared_net ? "up to " : "",
        sl_format_size(weights + footprint->arena_bytes * (has_shared_net ? 2 : 1)).text,
        sl_format_size(available).text);
}
