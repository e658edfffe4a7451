/* Synchronizes a network's host mirrors with the arrays on the device. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "train/api/network.h"
#include "train/layers/layer.h"
#include "train/model/blobs.h"

static bool is_parameter(const sl_network_entry *entry)
{
    return entry->array.info.parameter >= 0;
}

/* Whether the API caller supplies the entry's gradient. Never for a solver's net, where it would leak into
 * training. */
static bool has_caller_gradient(const sl_network *network, const sl_network_entry *entry)
{
    return entry->array.info.output && !entry->array.is_loss && !network->model->options.backward;
}

static uint64_t hash_entry_data(const sl_network_entry *entry)
{
    return XXH3_64bits(entry->data.values, entry->array.info.count * sizeof(float));
}

static sl_status download_data(sl_network *network, sl_network_entry *entry, sl_error *err)
{
    SL_TRY(sl_net_read_array(network->model->net, &entry->array, false, entry->data.values, err));
    entry->data.digest = is_parameter(entry) ? hash_entry_data(entry) : 0;
    return SL_OK;
}

static sl_status download_diff(sl_network *network, sl_network_entry *entry, sl_error *err)
{
    if (!network->has_gradients || has_caller_gradient(network, entry))
        return SL_OK;
    return sl_net_read_array(network->model->net, &entry->array, true, entry->diff.values, err);
}

static sl_status download_entries(sl_network *network, unsigned kinds, sl_error *err)
{
    for (size_t i = 0; i < network->entry_count && !network->is_unusable; i++) {
        sl_network_entry *entry = &network->entries[i];
        unsigned kind = is_parameter(entry) ? SL_NETWORK_PARAMETERS : SL_NETWORK_BLOBS;
        if (entry->data.values && kinds & kind && !entry->array.info.input)
            SL_TRY(download_data(network, entry, err));
        if (entry->diff.values && kinds & SL_NETWORK_GRADIENTS)
            SL_TRY(download_diff(network, entry, err));
    }
    return SL_OK;
}

sl_status sl_network_download(sl_network *network, unsigned kinds, sl_error *err)
{
    for (sl_network *other = network->sibling; other != network; other = other->sibling)
        SL_TRY(download_entries(other, kinds & SL_NETWORK_PARAMETERS, err));
    return download_entries(network, kinds, err);
}

/* A loss would silently turn an out-of-range label into NaN. */
static sl_status check_labels(const sl_net_input *input, const float *labels, sl_error *err)
{
    size_t count = input->classes && !input->multibox.box_rows ? sl_shape_count_elements(&input->shape) : 0;
    for (size_t i = 0; i < count; i++)
        if (!(labels[i] >= 0 && labels[i] < (float)input->classes) &&
            !(input->has_ignored_label && labels[i] == (float)input->ignored_label))
            return sl_fail(
                err, SL_INVALID,
                "value %zu of '%s' is %.0f, but layer '%s' has %d classes; give labels from 0 to %d", i,
                input->name, labels[i], sl_layer_get_name(input->classifier), input->classes,
                input->classes - 1);
    return SL_OK;
}

static sl_status upload_entries(sl_network *network, unsigned kinds, bool *modified, sl_error *err)
{
    SL_TRY(sl_network_check(network, 0, err));
    sl_net *net = network->model->net;
    for (size_t i = 0; i < network->entry_count; i++) {
        const sl_network_entry *entry = &network->entries[i];
        const float *data = entry->data.values;
        bool changed = data && kinds & SL_NETWORK_PARAMETERS && is_parameter(entry) &&
                       hash_entry_data(entry) != entry->data.digest;
        *modified |= changed;
        bool is_input = data && kinds & SL_NETWORK_BLOBS && entry->array.info.input;
        if (is_input)
            SL_TRY(check_labels(entry->array.input, data, err));
        if (changed || is_input)
            SL_TRY(sl_net_write_array(net, &entry->array, false, data, err));
        if (entry->diff.values && kinds & SL_NETWORK_GRADIENTS && has_caller_gradient(network, entry))
            SL_TRY(sl_net_write_array(net, &entry->array, true, entry->diff.values, err));
    }
    return SL_OK;
}

sl_status sl_network_upload(sl_network *network, unsigned kinds, sl_error *err)
{
    bool modified = false;
    for (sl_network *other = network->sibling; other != network; other = other->sibling)
        SL_TRY(upload_entries(other, kinds & SL_NETWORK_PARAMETERS, &modified, err));
    SL_TRY(upload_entries(network, kinds, &modified, err));
    /* Other arrays may alias the same parameter. */
    return modified ? sl_network_download(network, SL_NETWORK_PARAMETERS, err) : SL_OK;
}

static sl_status clear_mirror(sl_network *network, sl_mirror *mirror, size_t count, sl_error *err)
{
    if (mirror->values && count <= mirror->capacity) {
        memset(mirror->values, 0, count * sizeof(float));
        return SL_OK;
    }
    /* Doubling bounds the arena memory that repeated reshapes abandon. */
    size_t capacity = SL_MAX(count, 2 * mirror->capacity);
    float *values = sl_arena_alloc(&network->arena, capacity, sizeof *values);
    if (!values)
        return sl_fail_memory(err);
    *mirror = (sl_mirror){.values = values, .capacity = capacity};
    return SL_OK;
}

sl_status sl_network_clear_mirrors(sl_network *network, sl_network_entry *entry, sl_error *err)
{
    size_t count = entry->array.info.count;
    if (entry->data.values)
        SL_TRY(clear_mirror(network, &entry->data, count, err));
    return entry->diff.values ? clear_mirror(network, &entry->diff, count, err) : SL_OK;
}

static sl_status recompile_net(sl_network *network, sl_error *err)
{
    sl_net *net = network->model->net;
    network->is_unusable = true;
    if (network->has_backward)
        SL_TRY(sl_net_add_backward(net, err));
    for (size_t i = 0; i < network->entry_count; i++)
        if (network->entries[i].diff.values && has_caller_gradient(network, &network->entries[i]))
            sl_net_seed_output_gradient(net, &network->entries[i].array);
    static const char *const no_names[1];
    SL_TRY(sl_net_keep_blobs(net, network->exposure ? nullptr : no_names, 0,
                             network->exposure == SL_EXPOSE_GRADIENTS, err));
    network->is_unusable = false;
    return SL_OK;
}

static sl_status add_mirror(sl_network *network, sl_network_entry *entry, sl_error *err)
{
    SL_TRY(clear_mirror(network, &entry->data, entry->array.info.count, err));
    return network->resized && !is_parameter(entry) ? SL_OK : download_data(network, entry, err);
}

sl_status sl_network_expose(sl_network *network, sl_exposure exposure, bool backward, sl_error *err)
{
    /* The outputs keep their values, even if a solver has updated the weights since. */
    for (size_t i = 0; i < network->entry_count; i++)
        if (network->entries[i].array.info.output && !network->entries[i].data.values)
            SL_TRY(add_mirror(network, &network->entries[i], err));
    /* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): both operands are valid values. */
    network->exposure = SL_MAX(network->exposure, exposure);
    network->has_backward |= backward;
    if (network->resized)
        return SL_OK; /* The net is about to be replaced. */
    SL_TRY(recompile_net(network, err));
    sl_net *net = network->model->net;
    if (!sl_net_has_run(net))
        return SL_OK;
    SL_TRY(sl_net_repeat_forward(net, err));
    network->activations_valid = !network->has_gradients || exposure != SL_EXPOSE_GRADIENTS;
    if (network->activations_valid)
        return SL_OK;
    SL_TRY(sl_network_upload(network, SL_NETWORK_GRADIENTS, err));
    return sl_net_backward(net, err);
}

static sl_status update_entry(sl_network *network, sl_net_array array, sl_network_entry *entry, sl_error *err)
{
    const sl_model *model = network->model;
    array.info.input =
        array.input && model->input_sources[array.input - sl_net_get_info(model->net)->inputs].from_host;
    bool count_changed = array.info.count != entry->array.info.count;
    entry->array = array;
    return count_changed ? sl_network_clear_mirrors(network, entry, err) : SL_OK;
}

sl_status sl_network_sync_with_net(sl_network *network, sl_error *err)
{
    network->is_unusable = true;
    sl_net_array *arrays = calloc(network->entry_count, sizeof *arrays);
    if (!arrays)
        return sl_fail_memory(err);
    sl_net_list_arrays(network->model->net, arrays);
    sl_status status = SL_OK;
    for (size_t i = 0; i < network->entry_count && status == SL_OK; i++)
        status = update_entry(network, arrays[i], &network->entries[i], err);
    free(arrays);
    SL_TRY(status);
    network->is_unusable = network->resized = network->has_gradients = network->activations_valid = false;
    bool is_unchanged = !network->exposure && network->has_backward == network->model->options.backward;
    return is_unchanged ? SL_OK : recompile_net(network, err);
}

/* A pass that has advanced recurrent state cannot be repeated, so everything is exposed up front. */
static sl_status expose_all_arrays(sl_network *network, sl_error *err)
{
    for (sl_network_entry *entry = network->entries; entry < network->entries + network->entry_count; entry++)
        if (has_caller_gradient(network, entry))
            SL_TRY(clear_mirror(network, &entry->diff, entry->array.info.count, err));
    return sl_network_expose(network, SL_EXPOSE_GRADIENTS, true, err);
}

sl_status sl_network_init_arrays(sl_network *network, sl_error *err)
{
    const sl_model *model = network->model;
    network->sibling = network;
    network->loaders_running = &network->own_loaders_running;
    network->has_backward = model->options.backward;
    network->entry_count = sl_net_list_arrays(model->net, nullptr);
    network->entries = sl_arena_alloc(&network->arena, network->entry_count, sizeof *network->entries);
    network->positions = sl_arena_alloc(&network->arena, model->feed_count, sizeof *network->positions);
    if (!network->entries || !network->positions)
        return sl_fail_memory(err);
    SL_TRY(sl_network_sync_with_net(network, err));
    return sl_net_get_info(model->net)->is_stateful ? expose_all_arrays(network, err) : SL_OK;
}

size_t sl_network_array_count(const sl_network *network)
{
    return network->entry_count;
}

const sl_array *sl_network_array(const sl_network *network, size_t array)
{
    return array < network->entry_count ? &network->entries[array].array.info : nullptr;
}

static const char *get_model_path(const sl_network *network)
{
    return sl_document_get_path(network->model->options.source.document);
}

sl_status sl_network_find(const sl_network *network, const char *name, int32_t parameter, size_t *array,
                          sl_error *err)
{
    sl_suggester speller = {.input = name};
    for (size_t i = 0; i < network->entry_count; i++) {
        const sl_array *info = &network->entries[i].array.info;
        if (info->parameter != parameter)
            continue;
        if (strcmp(info->name, name) == 0) {
            *array = i;
            return SL_OK;
        }
        sl_suggester_add_candidate(&speller, info->name);
    }
    if (parameter == -1)
        return sl_fail(err, SL_NOT_FOUND, "%s: the net has no blob '%s'%s", get_model_path(network), name,
                       sl_suggester_format_hint(&speller).text);
    return sl_fail(err, SL_NOT_FOUND, "%s: the net has no layer '%s' with a parameter %d%s",
                   get_model_path(network), name, parameter, sl_suggester_format_hint(&speller).text);
}

sl_status sl_network_check(const sl_network *network, size_t array, sl_error *err)
{
    if (network->is_unusable)
        return sl_fail(err, SL_USAGE, "%s: an earlier failure left the net unusable; open it again",
                       get_model_path(network));
    if (array >= network->entry_count)
        return sl_fail(err, SL_USAGE, "%s: the net has no array %zu; they are numbered 0 to %zu",
                       get_model_path(network), array, network->entry_count - 1);
    return SL_OK;
}

sl_status sl_network_data(sl_network *network, size_t array, float **values, sl_error *err)
{
    SL_TRY(sl_network_check(network, array, err));
    sl_network_entry *entry = &network->entries[array];
    if (!entry->data.values && !sl_net_is_array_retained(network->model->net, &entry->array))
        SL_TRY(sl_network_expose(network, SL_EXPOSE_BLOBS, false, err));
    if (!entry->data.values)
        SL_TRY(add_mirror(network, entry, err));
    *values = entry->data.values;
    return SL_OK;
}

sl_status sl_network_diff(sl_network *network, size_t array, float **values, sl_error *err)
{
    SL_TRY(sl_network_check(network, array, err));
    sl_network_entry *entry = &network->entries[array];
    if (!entry->diff.values) {
        SL_TRY(clear_mirror(network, &entry->diff, entry->array.info.count, err));
        if (has_caller_gradient(network, entry))
            SL_TRY(sl_network_expose(network, network->exposure, true, err));
        else if (!is_parameter(entry) && network->exposure != SL_EXPOSE_GRADIENTS)
            SL_TRY(sl_network_expose(network, SL_EXPOSE_GRADIENTS, true, err));
        if (!network->resized)
            SL_TRY(download_diff(network, entry, err));
    }
    *values = entry->diff.values;
    return SL_OK;
}
