#include "train/cli/net_options.h"

#include <stdio.h>
#include <string.h>

#include "common/base/comma_list.h"
#include "common/base/log.h"
#include "train/model/resize.h"

sl_status parse_shape(const char *text, sl_batch_shape *shape, sl_error *err)
{
    int *sizes[] = {&shape->channels, &shape->height, &shape->width};
    const char *at = text;
    for (size_t i = 0; i < SL_COUNT(sizes); i++) {
        size_t length = strcspn(at, ",");
        char token[24];
        snprintf(token, sizeof token, "%.*s", (int)SL_MIN(length, sizeof token), at);
        int64_t size;
        if (!sl_parse_integer(token, &size) || size < 1 || size > INT32_MAX ||
            (at[length] == ',') != (i + 1 < SL_COUNT(sizes)))
            return sl_fail(err, SL_USAGE, "--shape takes C,H,W, such as 3,224,224, not '%s'", text);
        *sizes[i] = (int)size;
        at += length + 1;
    }
    return SL_OK;
}

sl_status parse_net_state(cli_net *net, sl_error *err)
{
    Caffe__NetState *state = &net->state;
    caffe__net_state__init(state);
    int64_t level = 0;
    if (net->level && !(sl_parse_integer(net->level, &level) && level >= INT32_MIN && level <= INT32_MAX))
        return sl_fail(err, SL_USAGE, "--level takes a whole number, not '%s'", net->level);
    state->has_level = net->level != nullptr;
    state->level = (int32_t)level;
    return sl_split_comma_list(net->stages, &net->arena, &state->stage, &state->n_stage, err);
}

static bool has_only_test_inputs(const Caffe__NetParameter *net)
{
    bool test_only = false;
    for (size_t i = 0; i < net->n_layer; i++) {
        const Caffe__LayerParameter *layer = net->layer[i];
        if (layer->n_bottom)
            continue;
        test_only = layer->n_include > 0;
        for (size_t rule = 0; rule < layer->n_include; rule++)
            test_only &= layer->include[rule]->has_phase && layer->include[rule]->phase == CAFFE__PHASE__TEST;
        if (!test_only)
            return false;
    }
    return test_only;
}

sl_status open_cli_net(cli_net *net, const shared_options *shared, Caffe__Phase phase,
                       sl_model_options *options, sl_error *err)
{
    SL_TRY(parse_net_state(net, err));
    SL_TRY(sl_document_read_text(net->path, &caffe__net_parameter__descriptor, &net->document, err));
    if (net->infer_phase && has_only_test_inputs(sl_document_get_root(net->document))) {
        sl_log("Taking the TEST net, since only that has input");
        phase = CAFFE__PHASE__TEST;
    }
    bool is_training = phase == CAFFE__PHASE__TRAIN;
    if (is_training ? shared->test_data : shared->train_data)
        sl_log("--%s-data has no effect: this runs the %s net", is_training ? "test" : "train",
               is_training ? "training" : "test");
    net->resized =
        net->shape.channels && sl_net_resize_input_layers(sl_document_get_root(net->document), net->shape);
    sl_device_hints hints = {.local_rank =
                                 sl_comm_get_rank_info(sl_process_group_get_comm(shared->group)).local_rank};
    SL_TRY(sl_device_select(shared->device, hints, &net->device, err));
    *options = (sl_model_options){.source = {net->document, sl_document_get_root(net->document), &net->state},
                                  .device = net->device,
                                  .group = shared->group,
                                  .phase = phase,
                                  .shuffle = is_training,
                                  .seed = shared->seed >= 0 ? (uint64_t)shared->seed : SL_DEFAULT_SEED,
                                  .batch_size = (int)shared->batch_size,
                                  .classes = shared->classes,
                                  .cache_bytes = shared->cache_bytes,
                                  .data = is_training ? shared->train_data : shared->test_data};
    return SL_OK;
}

sl_status open_model_for_profiling(const cli_net *net, sl_model_options options, sl_model **model,
                                   sl_error *err)
{
    if (net->shape.channels && (options.data || !options.synthetic_data))
        return sl_fail(err, SL_USAGE, "--shape asks for random input, so it cannot go with a store to read");
    options.synthetic_shape = net->shape;
    SL_TRY(sl_model_open(&options, model, err));
    if (net->shape.channels && !net->resized && !(*model)->feed_count)
        sl_log("--shape has no effect: none of the net's inputs has four axes");
    return SL_OK;
}

void close_cli_net(cli_net *net)
{
    sl_device_close(net->device);
    sl_document_close(net->document);
    sl_arena_free(&net->arena);
}
