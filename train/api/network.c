/* Public API: opens, runs and reshapes a network. */
#include "train/api/network.h"

#include <stdckdint.h>
#include <stdlib.h>

#include "common/base/comma_list.h"
#include "common/base/random.h"
#include "formats/caffe/data_layer.h"
#include "train/model/load_weights.h"
#include "train/model/model_metadata.h"
#include "train/runtime/device.h"

static sl_status build_network(sl_network *network, const sl_network_settings *caller_settings, sl_error *err)
{
    sl_network_settings settings;
    SL_TRY(SL_API_COPY_SETTINGS(sl_network_settings, caller_settings, &settings, err));
    if (!settings.model)
        return sl_fail(err, SL_USAGE, "a network needs a model");
    SL_TRY(sl_api_check_range("batch_size", settings.batch_size, 0, INT32_MAX, err));
    SL_TRY(sl_api_copy_string(&network->arena, &settings.data, err));
    Caffe__NetState *state = &network->state;
    caffe__net_state__init(state);
    state->has_level = settings.level != 0;
    state->level = settings.level;
    SL_TRY(sl_split_comma_list(settings.stages, &network->arena, &state->stage, &state->n_stage, err));

    sl_device_options device;
    SL_TRY(sl_api_parse_device(settings.device, settings.precision, settings.threads, &device, err));
    SL_TRY(sl_document_read_text(settings.model, &caffe__net_parameter__descriptor, &network->document, err));
    SL_TRY(sl_device_select(device, (sl_device_hints){}, &network->device, err));
    sl_model_options options = {.source = {network->document, sl_document_get_root(network->document), state},
                                .device = network->device,
                                .phase = settings.training ? CAFFE__PHASE__TRAIN : CAFFE__PHASE__TEST,
                                .shuffle = settings.training,
                                .seed = settings.seed ? settings.seed : SL_DEFAULT_SEED,
                                .batch_size = settings.batch_size,
                                .data = settings.data,
                                .cache_bytes = SL_DEFAULT_CACHE_BYTES,
                                .host = &network->host};
    if (settings.weights)
        SL_TRY(sl_model_open_trained(&options, settings.weights, &network->model, err));
    else
        SL_TRY(sl_model_open(&options, &network->model, err));
    return sl_network_init_arrays(network, err);
}

static void free_network(sl_network *network)
{
    sl_model_close(network->model);
    sl_device_close(network->device);
    sl_document_close(network->document);
    sl_arena_free(&network->arena);
    free(network);
}

sl_status sl_network_open(const sl_network_settings *settings, sl_network **network, sl_error *err)
{
    sl_network *created = calloc(1, sizeof *created);
    if (!created)
        return sl_fail_memory(err);
    sl_status status;
    SL_WITH_C_LOCALE(status, build_network(created, settings, err));
    if (status == SL_OK)
        *network = created;
    else
        free_network(created);
    return status;
}

void sl_network_close(sl_network *network)
{
    if (network && network->document)
        free_network(network);
}

static sl_status fetch_batch(sl_network *network, sl_error *err)
{
    sl_model *model = network->model;
    if (!*network->loaders_running)
        SL_TRY(sl_model_start_loaders(model, network->positions, SL_UNBOUNDED, err));
    sl_status status = sl_model_fetch_batch(model, err);
    *network->loaders_running = status == SL_OK;
    for (size_t i = 0; i < model->feed_count && status == SL_OK; i++)
        network->positions[i] += sl_model_get_global_batch_size(model, i);
    return status;
}

sl_status sl_network_forward(sl_network *network, float *loss, sl_error *err)
{
    SL_TRY(sl_network_reshape(network, err));
    SL_TRY(sl_network_upload(network, SL_NETWORK_PARAMETERS | SL_NETWORK_BLOBS, err));
    SL_TRY(fetch_batch(network, err));
    const sl_model *model = network->model;
    uint64_t key =
        sl_random_hash(sl_random_derive_key(model->options.seed, "dropout"), network->forward_count++);
    SL_TRY(sl_model_start_forward(model, model->net, key, err));
    network->activations_valid = true;
    SL_TRY(sl_net_read_loss(model->net, loss ? loss : &(float){0}, err));
    bool updates_statistics = sl_net_get_info(model->net)->statistics_count > 0;
    return sl_network_download(network, SL_NETWORK_BLOBS | (updates_statistics ? SL_NETWORK_PARAMETERS : 0),
                               err);
}

sl_status sl_network_backward(sl_network *network, sl_error *err)
{
    SL_TRY(sl_network_check(network, 0, err));
    sl_net *net = network->model->net;
    if (!sl_net_has_run(net) || network->resized ||
        (sl_net_get_info(net)->is_stateful && !network->activations_valid))
        return sl_fail(err, SL_USAGE, "%s: a backward pass needs a forward pass before it",
                       sl_document_get_path(network->model->options.source.document));
    if (!network->has_backward)
        SL_TRY(sl_network_expose(network, SL_EXPOSE_NOTHING, true, err));
    if (!network->activations_valid)
        SL_TRY(sl_net_repeat_forward(net, err));
    SL_TRY(sl_network_upload(network, SL_NETWORK_GRADIENTS, err));
    network->activations_valid = false;
    SL_TRY(sl_net_backward(net, err));
    network->has_gradients = true;
    return sl_network_download(network, SL_NETWORK_GRADIENTS, err);
}

static bool is_resizable(const sl_network_entry *entry)
{
    return entry->array.info.input && sl_layer_has_type(entry->array.input->layer, "Input");
}

static sl_status check_resizable(const sl_network *network, const sl_network_entry *entry,
                                 const int32_t *sizes, int32_t axes, sl_error *err)
{
    const sl_model *model = network->model;
    if (!network->document)
        return sl_fail(err, SL_UNSUPPORTED, "a solver's nets keep their shapes; change the prototxt");
    if (!is_resizable(entry))
        return sl_fail(err, SL_USAGE, "only the tops of Input layers can be resized");
    SL_TRY(sl_api_check_range("the number of axes", axes, 0, SL_MAX_AXES, err));
    if (model->feed_count && model->options.batch_size && axes && sizes[0] != model->options.batch_size)
        return sl_fail(
            err, SL_UNSUPPORTED,
            "batch_size fixes its first axis, as it does the data layers'; open the net without one");
    return SL_OK;
}

static sl_status resize_entry(sl_network *network, sl_network_entry *entry, const int32_t *sizes,
                              int32_t axes, sl_error *err)
{
    SL_TRY(check_resizable(network, entry, sizes, axes, err));
    sl_array info = entry->array.info;
    int32_t count = 1;
    for (int axis = 0; axis < axes; axis++) {
        if (sizes[axis] < 1 || ckd_mul(&count, count, sizes[axis]))
            return sl_fail(err, SL_INVALID, "give sizes of at least 1, and at most %d values in all",
                           INT32_MAX);
        info.sizes[axis] = sizes[axis];
    }
    info.axes = axes;
    info.count = (size_t)count;
    sl_array before = entry->array.info;
    if (axes == before.axes && memcmp(info.sizes, before.sizes, sizeof info.sizes) == 0)
        return SL_OK;
    entry->array.info = info;
    sl_status status = sl_network_clear_mirrors(network, entry, err);
    if (status == SL_OK)
        network->resized = true;
    else
        entry->array.info = before;
    return status;
}

sl_status sl_network_resize_input(sl_network *network, size_t array, const int32_t *sizes, int32_t axes,
                                  sl_error *err)
{
    SL_TRY(sl_network_check(network, array, err));
    sl_network_entry *entry = &network->entries[array];
    sl_status status = resize_entry(network, entry, sizes, axes, err);
    return status == SL_OK ? SL_OK : sl_fail_with_prefix(err, status, "'%s'", entry->array.info.name);
}

static sl_status write_shape_to_definition(sl_network *network, sl_network_entry *entry, sl_error *err)
{
    const Caffe__LayerParameter *layer = entry->array.input->layer;
    Caffe__InputParameter *input = layer->input_param;
    if (input->n_shape != layer->n_top) {
        Caffe__BlobShape **shapes = sl_arena_alloc(&network->arena, layer->n_top, sizeof *shapes);
        if (!shapes)
            return sl_fail_memory(err);
        for (size_t top = 0; top < layer->n_top; top++)
            shapes[top] = input->shape[0];
        input->shape = shapes;
        input->n_shape = layer->n_top;
    }
    caffe__blob_shape__init(&entry->shape);
    entry->shape.dim = entry->dims;
    entry->shape.n_dim = (size_t)entry->array.info.axes;
    for (size_t axis = 0; axis < entry->shape.n_dim; axis++)
        entry->dims[axis] = entry->array.info.sizes[axis];
    input->shape[entry->array.input->top] = &entry->shape;
    return SL_OK;
}

/* Shapes are fixed when a net is lowered, so this opens a new model. The old one is kept on failure. */
static sl_status reopen_model(sl_network *network, sl_error *err)
{
    for (size_t i = 0; i < network->entry_count; i++)
        if (is_resizable(&network->entries[i]))
            SL_TRY(write_shape_to_definition(network, &network->entries[i], err));
    sl_model_options options = network->model->options;
    if (!network->model->feed_count)
        options.batch_size = 0;
    sl_model *created;
    SL_TRY(sl_model_open(&options, &created, err));
    sl_status status = sl_net_copy_parameters(created->net, network->model->net, err);
    sl_model_close(status == SL_OK ? network->model : created);
    SL_TRY(status);
    network->model = created;
    *network->loaders_running = false;
    return sl_network_sync_with_net(network, err);
}

sl_status sl_network_reshape(sl_network *network, sl_error *err)
{
    sl_status status = sl_network_check(network, 0, err);
    if (status == SL_OK && network->resized)
        SL_WITH_C_LOCALE(status, reopen_model(network, err));
    return status;
}

sl_status sl_network_load(sl_network *network, const char *paths, sl_error *err)
{
    SL_TRY(sl_network_upload(network, SL_NETWORK_PARAMETERS, err));
    sl_status status = sl_model_load_weights(network->model, paths, nullptr, err);
    sl_error secondary_error; /* Some layers may have been loaded before a failure. */
    sl_status download_status =
        sl_network_download(network, SL_NETWORK_PARAMETERS, status == SL_OK ? err : &secondary_error);
    return status == SL_OK ? download_status : status;
}

sl_status sl_network_save(sl_network *network, const char *path, sl_error *err)
{
    SL_TRY(sl_network_upload(network, SL_NETWORK_PARAMETERS, err));
    sl_model_metadata metadata;
    return sl_net_save_weights(network->model->net, sl_model_metadata_init(network->model, &metadata), path,
                               err);
}
