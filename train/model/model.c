#include "train/model/model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "formats/caffe/data_layer.h"
#include "formats/caffe/path_resolver.h"
#include "train/layers/layer.h"
#include "train/model/input_feed.h"
#include "train/model/out_of_memory.h"
#include "train/model/output_heads.h"
#include "train/model/synthetic_input.h"
#include "train/model/validate_data.h"

static sl_status open_loader(const sl_model *model, sl_feed *feed, sl_error *err)
{
    const sl_model_options *options = &model->options;
    /* One seed for all layers keeps an image store aligned with a separate label store. */
    sl_loader_options loader_options = {.source = options->data,
                                        .batch_size = options->batch_size,
                                        .phase = options->phase,
                                        .seed = options->seed,
                                        .shuffle = options->shuffle,
                                        .threads = options->device->threads,
                                        .channels =
                                            feed->shape.channels ? feed->shape.channels : options->channels,
                                        .bytes = sl_model_uploads_bytes(model),
                                        .cache_bytes = options->cache_bytes,
                                        .rank = sl_process_group_get_rank(options->group),
                                        .ranks = sl_process_group_get_size(options->group)};
    sl_loader *loader;
    SL_TRY(sl_loader_open(options->source.document, feed->layer, &loader_options, &loader, err));
    const sl_loader_info *info = sl_loader_get_info(loader);
    feed->loader = loader;
    feed->shape =
        (sl_batch_shape){info->batch_size, info->channels, info->height, info->width, info->max_boxes};
    if (info->steps)
        sl_log("Data to %s on: %s, %" PRIu64 " sequences packed into %d streams of %d steps",
               sl_model_get_phase_name(model), info->source, info->records, info->batch_size, info->steps);
    else
        sl_log("Data to %s on: %s, %" PRIu64 " records of %d x %d x %d in batches of %d",
               sl_model_get_phase_name(model), info->source, info->records, info->channels, info->height,
               info->width, info->batch_size);
    return SL_OK;
}

/* On entry, feed->shape is the shape that the layer specifies. */
static sl_status open_memory_feed(const sl_model *model, sl_feed *feed, sl_error *err)
{
    const sl_model_options *options = &model->options;
    sl_batch_shape expected = feed->shape;
    if (!options->data && options->synthetic_data) {
        if (options->synthetic_shape.channels)
            feed->shape = options->synthetic_shape;
        feed->shape.batch = expected.batch;
        return SL_OK;
    }
    if (!options->data)
        return sl_fail(err, SL_INVALID,
                       "%s: a program has to supply the arrays of MemoryData layer '%s'; to %s from a store, "
                       "name it with --%s-data",
                       sl_model_get_location(model, feed->layer).text, sl_layer_get_name(feed->layer),
                       sl_model_get_phase_name(model), sl_model_get_phase_name(model));
    SL_TRY(open_loader(model, feed, err));
    sl_batch_shape actual = feed->shape;
    if (actual.channels == expected.channels && actual.height == expected.height &&
        actual.width == expected.width)
        return SL_OK;
    return sl_fail(err, SL_INVALID,
                   "%s: the layer takes images of %d x %d x %d, but %s gives %d x %d x %d; change "
                   "memory_data_param, or import the images at that size",
                   sl_model_get_location(model, feed->layer->memory_data_param).text, expected.channels,
                   expected.height, expected.width, options->data, actual.channels, actual.height,
                   actual.width);
}

static sl_status open_feed(const sl_model *model, sl_feed *feed, sl_error *err)
{
    const sl_model_options *options = &model->options;
    if (sl_layer_has_type(feed->layer, "MemoryData"))
        return open_memory_feed(model, feed, err);
    if (!options->synthetic_shape.channels) {
        sl_status status = open_loader(model, feed, err);
        if (status != SL_NOT_FOUND || !options->synthetic_data || options->data)
            return status;
        sl_log("The source of data layer '%s' is absent", feed->layer->name);
    }
    feed->shape = options->synthetic_shape;
    feed->shape.batch = options->batch_size;
    return sl_synthetic_input_infer_shape(options->source.document, feed->layer, &feed->shape, err);
}

/* Data layers are lowered before the classification heads, so those can still be resized. */
static sl_status retarget_heads(sl_model *model, const sl_feed *feed, sl_error *err)
{
    const sl_net_source *source = &model->options.source;
    int classes = model->options.classes;
    if (classes == SL_CLASSES_FROM_DATA ||
        (!classes && source->definition->classes_from_data && feed->loader))
        SL_TRY(sl_data_count_classes(feed->loader, &classes, err));
    model->classes = classes;
    return classes
               ? sl_heads_retarget(source->document, (Caffe__NetParameter *)source->definition, classes, err)
               : SL_OK;
}

static sl_status add_feed(void *context, const Caffe__LayerParameter *layer, sl_batch_shape *shape,
                          sl_error *err)
{
    sl_model *model = context;
    if (model->options.host && !model->options.data && sl_layer_has_type(layer, "MemoryData"))
        return SL_OK; /* The host fills it, as it does an Input layer. */
    if (model->options.data && model->feed_count)
        return sl_fail(err, SL_INVALID,
                       "%s: --%s-data names one store, but this is a second data layer; set each layer's "
                       "source in the file instead",
                       sl_model_get_location(model, layer).text, sl_model_get_phase_name(model));
    SL_TRY(SL_RESERVE(model->feeds, model->feed_capacity, model->feed_count + 1, err));
    sl_feed *feed = &model->feeds[model->feed_count++];
    *feed = (sl_feed){.layer = layer, .shape = *shape};
    SL_TRY(open_feed(model, feed, err));
    *shape = feed->shape;
    return model->feed_count == 1 ? retarget_heads(model, feed, err) : SL_OK;
}

static bool has_dummy_data(const sl_net *net)
{
    const sl_net_info *info = sl_net_get_info(net);
    for (size_t i = 0; i < info->layer_count; i++)
        if (sl_layer_has_type(info->layers[i], "DummyData"))
            return true;
    return false;
}

sl_status sl_model_require_loader(const sl_model *model, sl_error *err)
{
    if (sl_model_get_loader(model))
        return SL_OK;
    return sl_fail(err, SL_INVALID, "%s: the net has no Data layer to %s on; add one",
                   sl_model_get_location(model, model->options.source.definition).text,
                   sl_model_get_phase_name(model));
}

static sl_status build_model(sl_model *model, sl_error *err)
{
    const sl_model_options *options = &model->options;
    sl_net_options net_options = {.device = options->device,
                                  .phase = options->phase,
                                  .state = options->source.state,
                                  .backward = options->backward,
                                  .hosted = options->host != nullptr,
                                  .seed = options->seed,
                                  .batch_size = options->batch_size,
                                  .share = options->share,
                                  .footprint = &model->footprint,
                                  .comm =
                                      options->backward ? sl_process_group_get_comm(options->group) : nullptr,
                                  .describe_data = add_feed,
                                  .context = model};
    sl_net *net;
    SL_TRY(sl_net_open(options->source.document, options->source.definition, &net_options, &net, err));
    model->net = net;
    SL_TRY(sl_model_connect_inputs(model, err));
    bool generates_data = !options->data && (options->synthetic_data || options->host || has_dummy_data(net));
    return generates_data ? SL_OK : sl_model_require_loader(model, err);
}

sl_status sl_model_open(const sl_model_options *options, sl_model **model, sl_error *err)
{
    sl_model *created = calloc(1, sizeof *created);
    if (!created)
        return sl_fail_memory(err);
    created->options = *options;
    sl_status status = sl_model_explain_out_of_memory(created, build_model(created, err), err);
    if (status == SL_OK)
        *model = created;
    else
        sl_model_close(created);
    return status;
}

void sl_model_close(sl_model *model)
{
    if (!model)
        return;
    for (size_t i = 0; i < model->feed_count; i++)
        sl_loader_close(model->feeds[i].loader);
    sl_model_free_input_sources(model);
    sl_net_close(model->net);
    free(model->feeds);
    free(model);
}

typedef struct shared_net_request {
    const sl_model *model;
    int batch_size;
} shared_net_request;

static sl_status describe_shared_net_data(void *context, const Caffe__LayerParameter *layer,
                                          sl_batch_shape *shape, sl_error *)
{
    const shared_net_request *request = context;
    const sl_feed *feed = sl_model_find_feed(request->model, layer);
    if (feed)
        *shape = feed->shape;
    shape->batch = request->batch_size;
    return SL_OK;
}

sl_status sl_model_open_shared_net(const sl_model *model, int batch_size, sl_net **shared_net, sl_error *err)
{
    const sl_net_source *source = &model->options.source;
    shared_net_request request = {model, batch_size};
    sl_net_options net_options = {.device = model->options.device,
                                  .phase = model->options.phase,
                                  .state = source->state,
                                  .share = model->net,
                                  .batch_size = batch_size,
                                  .quiet = true,
                                  .describe_data = describe_shared_net_data,
                                  .context = &request};
    return sl_model_explain_out_of_memory(
        model, sl_net_open(source->document, source->definition, &net_options, shared_net, err), err);
}

void sl_model_reseed(sl_model *model, uint64_t seed, bool shuffle)
{
    model->options.seed = seed;
    model->options.shuffle = shuffle;
    sl_loader_options order = {.phase = model->options.phase, .seed = seed, .shuffle = shuffle};
    for (size_t i = 0; i < model->feed_count; i++)
        if (model->feeds[i].loader)
            sl_loader_set_order(model->feeds[i].loader, &order);
}

void sl_model_expect_batches(sl_model *model, uint64_t batches)
{
    for (size_t i = 0; i < model->feed_count; i++)
        if (model->feeds[i].loader)
            sl_loader_hint_batch_count(model->feeds[i].loader, batches);
}

sl_status sl_model_start_loaders(sl_model *model, const uint64_t *positions, uint64_t count, sl_error *err)
{
    for (size_t i = 0; i < model->feed_count; i++)
        if (model->feeds[i].loader)
            SL_TRY(sl_loader_start(model->feeds[i].loader, positions ? positions[i] : 0, count, err));
    return SL_OK;
}

sl_status sl_model_fetch_batch(sl_model *model, sl_error *err)
{
    sl_host *host = model->options.host;
    if (host && host->before_fetch)
        SL_TRY(host->before_fetch(host, err));
    for (size_t i = 0; i < model->feed_count; i++)
        if (model->feeds[i].loader)
            SL_TRY(sl_loader_next(model->feeds[i].loader, &model->feeds[i].batch, err));
    return SL_OK;
}

double sl_model_get_data_wait_seconds(const sl_model *model)
{
    double seconds = 0;
    for (size_t i = 0; i < model->feed_count; i++)
        seconds += model->feeds[i].loader ? sl_loader_get_wait_seconds(model->feeds[i].loader) : 0;
    return seconds;
}

sl_status sl_model_load_weights(sl_model *model, const char *list, const char *referrer_path, sl_error *err)
{
    do {
        /* A path may itself contain commas. */
        size_t length = sl_file_get_kind(list) == SL_FILE ? strlen(list) : strcspn(list, ",");
        sl_path listed_path, resolved_path;
        SL_TRY(sl_path_format(&listed_path, err, "%.*s", (int)SL_MIN(length, SL_PATH_MAX), list));
        if (referrer_path)
            SL_TRY(sl_resolve_path(listed_path.text, SL_FILE, referrer_path, &resolved_path, err));
        const char *path = referrer_path ? resolved_path.text : listed_path.text;
        sl_log("Loading weights from %s", path);
        SL_TRY(sl_net_load_weights(model->net, path, err));
        list += length + (list[length] == ',');
    } while (*list);
    return SL_OK;
}
