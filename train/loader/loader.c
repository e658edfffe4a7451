#include "train/loader/loader.h"

#include <inttypes.h>
#include <limits.h>
#include <stdckdint.h>
#include <stdlib.h>

#include "common/base/log.h"
#include "formats/caffe/data_layer.h"
#include "train/ir/detection.h"
#include "train/loader/ignored_fields.h"
#include "train/loader/internal.h"
#include "train/loader/labels.h"
#include "train/loader/store_scan.h"

static sl_status choose_batch_size(const sl_document *document, const Caffe__LayerParameter *layer,
                                   const sl_loader_options *options, sl_loader *loader, sl_error *err)
{
    sl_data_settings data = sl_layer_get_data_settings(layer);
    int64_t size = options->batch_size ? options->batch_size : data.batch_size;
    sl_source_location location = sl_document_get_location(document, data.block, "batch_size");
    if (size < 1)
        return sl_fail(err, SL_INVALID, "%s: batch_size must be at least 1; set it in %s", location.text,
                       data.block_name);
    int float_count;
    if (ckd_mul(&float_count, size, SL_MAX(loader->image_values, loader->label_floats)))
        return sl_fail(err, SL_INVALID,
                       "%s: a batch of %" PRId64 " exceeds the limit of %d values; lower batch_size",
                       location.text, size, INT_MAX);
    loader->info.batch_size = (int)size;
    return SL_OK;
}

static void init_loader_info(sl_loader *loader, int max_boxes)
{
    const sl_store_summary *summary = sl_store_get_summary(loader->store);
    sl_image_shape image = loader->transform.output;
    loader->image_values = (size_t)image.channels * (size_t)image.height * (size_t)image.width;
    loader->label_floats = max_boxes ? (size_t)max_boxes * SL_BOX_VALUES : 1;
    loader->info = (sl_loader_info){
        .source = sl_store_get_path(loader->store),
        .records = summary->records,
        .channels = image.channels,
        .height = image.height,
        .width = image.width,
        .max_boxes = max_boxes,
        .source_shape = loader->presize.height ? loader->presize : summary->shape,
        .class_names = summary->class_names,
        .class_count = summary->class_count,
        .has_label_range = summary->label_count > 0,
        .min_label = summary->label_count ? summary->labels[0].label : 0,
        .max_label = summary->label_count ? summary->labels[summary->label_count - 1].label : 0,
    };
}

static sl_status check_uniform_shape(const sl_loader *loader, sl_error *err)
{
    const sl_store_summary *summary = sl_store_get_summary(loader->store);
    bool needs_uniform_shape = !loader->transform.has_fixed_size ||
                               (loader->transform.mean_image.values && loader->transform.only_crops);
    if (needs_uniform_shape && !summary->bare && !sl_source_is_list(loader->store) &&
        !loader->info.source_shape.channels)
        return sl_fail(err, SL_INVALID,
                       "%s: its images differ in shape; add a resize_param, or a crop_size without a "
                       "mean_file, or import them at one size",
                       loader->info.source);
    return SL_OK;
}

/* A list uses the order that its layer requests. A store, which may be sorted by class, is shuffled for
 * training whichever layer reads it. */
void sl_loader_set_order(sl_loader *loader, const sl_loader_options *options)
{
    sl_loader_end_pass(loader);
    const Caffe__ImageDataParameter *images = loader->image_data;
    bool shuffle = options->shuffle;
    if (images && sl_source_is_list(loader->store)) {
        shuffle = images->shuffle && (options->shuffle || options->phase == CAFFE__PHASE__TEST);
        if (options->shuffle && !shuffle)
            sl_log("%s comes in the order of its lines, since its layer has no 'shuffle: true'",
                   loader->info.source);
    }
    loader->order = sl_order_create(loader->info.records, shuffle, options->seed);
    if (images && images->rand_skip)
        loader->order.skip = sl_random_derive_key(options->seed, "rand_skip") % images->rand_skip;
}

/* Updates `scan` to describe the images as the transform will receive them. */
static void apply_image_data(sl_loader *loader, const Caffe__ImageDataParameter *images, sl_source_scan *scan)
{
    scan->image.channels = images->is_color ? 3 : 1;
    if (!images->new_height || !images->new_width)
        return;
    scan->image.height = (int32_t)images->new_height;
    scan->image.width = (int32_t)images->new_width;
    scan->decoded_bytes = sl_store_count_records(loader->store) * (uint64_t)scan->image.channels *
                          images->new_height * images->new_width;
    loader->presize = scan->image;
}

static sl_status set_up_images(sl_loader *loader, const sl_document *document,
                               const Caffe__LayerParameter *layer, const sl_loader_options *options,
                               sl_error *err)
{
    sl_source_scan scan;
    SL_TRY(sl_source_scan_store(loader->store, &scan, err));
    if (scan.detection && !sl_layer_has_type(layer, "AnnotatedData"))
        return sl_fail(err, SL_INVALID,
                       "%s: %s holds boxes for detection; read it with an AnnotatedData layer, or use a "
                       "store of labelled images",
                       sl_document_get_location(document, layer, "type").text,
                       sl_store_get_path(loader->store));
    if (options->channels)
        scan.image.channels = options->channels;
    loader->image_data = sl_layer_get_image_data_param(layer);
    if (loader->image_data)
        apply_image_data(loader, loader->image_data, &scan);
    SL_TRY(sl_transform_open(&loader->transform, document, layer, options->phase, scan.image, err));
    init_loader_info(loader, scan.max_boxes);
    SL_TRY(check_uniform_shape(loader, err));
    SL_TRY(choose_batch_size(document, layer, options, loader, err));
    sl_loader_set_order(loader, options);
    if (options->bytes && !scan.floats)
        SL_TRY(
            sl_transform_get_byte_normalization(&loader->transform, &loader->info.byte_normalization, err));
    sl_loader_plan_prefetch(loader, options, scan.encoded);
    if (scan.encoded && scan.decoded_bytes <= options->cache_bytes)
        return sl_image_cache_open(loader->info.records, options->cache_bytes, &loader->cache, err);
    return SL_OK;
}

static sl_status set_up_sequences(sl_loader *loader, const sl_document *document,
                                  const Caffe__LayerParameter *layer, const sl_loader_options *options,
                                  sl_error *err)
{
    uint32_t steps = layer->sequence_data_param ? layer->sequence_data_param->steps : 0;
    if (!steps)
        return sl_fail(err, SL_INVALID, "%s: give the layer a sequence_data_param { steps }",
                       sl_document_get_location(document, layer, nullptr).text);
    init_loader_info(loader, 0);
    loader->image_values = steps;
    SL_TRY(choose_batch_size(document, layer, options, loader, err));
    loader->info.steps = (int)steps;
    sl_loader_set_order(loader, options);
    size_t streams = (size_t)loader->info.batch_size;
    sl_packer_shape shape = {steps, streams * loader->ranks, streams * loader->rank, streams};
    return sl_packer_open(loader->store, &loader->order, shape, &loader->packer, err);
}

static sl_status set_up_loader(sl_loader *loader, const sl_document *document,
                               const Caffe__LayerParameter *layer, const sl_loader_options *options,
                               sl_error *err)
{
    SL_TRY(sl_source_open_store(document, layer, options->source, &loader->store, err));
    sl_warn_ignored_fields(document, layer, loader->store);
    bool sequences = sl_store_get_summary(loader->store)->sequences != SL_NO_TOKENS;
    if (sequences != sl_layer_has_type(layer, "SequenceData"))
        return sl_fail(err, SL_INVALID, "%s: %s %s", sl_document_get_location(document, layer, "type").text,
                       sl_store_get_path(loader->store),
                       sequences
                           ? "holds sequences; read it with a SequenceData layer"
                           : "is not a store of sequences; make one with 'dbtool import --format words'");
    return (sequences ? set_up_sequences : set_up_images)(loader, document, layer, options, err);
}

sl_status sl_loader_open(const sl_document *document, const Caffe__LayerParameter *layer,
                         const sl_loader_options *options, sl_loader **loader, sl_error *err)
{
    sl_loader *new_loader = calloc(1, sizeof *new_loader);
    if (!new_loader)
        return sl_fail_memory(err);
    new_loader->rank = (uint64_t)options->rank;
    new_loader->ranks = (uint64_t)SL_MAX(options->ranks, 1);
    sl_status status = set_up_loader(new_loader, document, layer, options, err);
    if (status == SL_OK)
        *loader = new_loader;
    else
        sl_loader_close(new_loader);
    return status;
}

void sl_loader_close(sl_loader *loader)
{
    if (!loader)
        return;
    sl_loader_end_pass(loader);
    sl_loader_free_ring(loader);
    free(loader->info.byte_normalization.mean);
    sl_packer_close(loader->packer);
    sl_image_cache_close(loader->cache);
    sl_output_layout_free(&loader->output_layout);
    sl_transform_close(&loader->transform);
    sl_store_close(loader->store);
    sl_document_close(loader->document);
    free(loader);
}

const sl_loader_info *sl_loader_get_info(const sl_loader *loader)
{
    return &loader->info;
}

sl_status sl_loader_apply_settings(sl_loader *loader, sl_document *document,
                                   const sl_loader_settings *settings, sl_error *err)
{
    const sl_loader_info *info = &loader->info;
    loader->document = document;
    if (loader->packer)
        return sl_fail(err, SL_UNSUPPORTED,
                       "%s: holds sequences, which only a net's SequenceData layer packs", info->source);
    uint64_t size = (uint64_t)info->batch_size, global_batch_size = size * loader->ranks;
    uint64_t batches =
        settings->drop_last ? info->records / global_batch_size : SL_DIV_UP(info->records, global_batch_size);
    loader->epoch_records = loader->ranks > 1 ? batches * size : SL_MIN(batches * size, info->records);
    loader->shape = (sl_loader_shape){info->records, batches,        info->batch_size, info->height,
                                      info->width,   info->channels, info->max_boxes};
    return sl_output_layout_init(&loader->output_layout, settings, loader->transform.output,
                                 sl_store_get_summary(loader->store)->rgb, err);
}

const sl_loader_shape *sl_loader_describe(const sl_loader *loader)
{
    return &loader->shape;
}

sl_status sl_loader_require_labels(sl_loader *loader, const sl_label_rule *rule, sl_error *err)
{
    sl_loader_end_pass(loader);
    loader->label_rule = *rule;
    return sl_labels_check_store(loader->store, rule, err);
}

void sl_loader_hint_batch_count(sl_loader *loader, uint64_t batches)
{
    if (loader->cache && batches >= SL_DIV_UP(2 * loader->info.records, (uint64_t)loader->info.batch_size))
        sl_image_cache_expect_reuse(loader->cache);
}

sl_store *sl_loader_store(const sl_loader *loader)
{
    return loader->store;
}

const sl_transform *sl_loader_get_transform(const sl_loader *loader)
{
    return &loader->transform;
}

sl_packer *sl_loader_get_packer(const sl_loader *loader)
{
    return loader->packer;
}

sl_short_text sl_loader_get_key(const sl_loader *loader, uint64_t record)
{
    return sl_source_get_key(loader->store, record);
}

double sl_loader_get_wait_seconds(const sl_loader *loader)
{
    return loader->wait_seconds;
}
