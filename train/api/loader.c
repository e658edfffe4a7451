/* Public API: opens a loader from sl_loader_settings. */
#include "train/loader/loader.h"

#include "common/base/thread_pool.h"
#include "formats/caffe/data_layer.h"
#include "train/api/common.h"
#include "train/model/model.h"
#include "train/model/state_rules.h"

/* The settings of the SSD paper's authors. */
#define SSD_TRANSFORM                                                                                        \
    "emit_constraint { emit_type: CENTER } expand_param { prob: 0.5 max_expand_ratio: 4 } "                  \
    "distort_param { brightness_prob: 0.5 brightness_delta: 32 contrast_prob: 0.5 contrast_lower: 0.5 "      \
    "contrast_upper: 1.5 hue_prob: 0.5 hue_delta: 18 saturation_prob: 0.5 saturation_lower: 0.5 "            \
    "saturation_upper: 1.5 } "

static sl_status write_ssd_samplers(sl_buffer *text, sl_error *err)
{
    static const char *const iou_constraints[] = {"min_jaccard_overlap: 0.1", "min_jaccard_overlap: 0.3",
                                                  "min_jaccard_overlap: 0.5", "min_jaccard_overlap: 0.7",
                                                  "min_jaccard_overlap: 0.9", "max_jaccard_overlap: 1"};
    SL_TRY(
        sl_buffer_printf(text, err, "annotated_data_param { batch_sampler { max_sample: 1 max_trials: 1 } "));
    for (size_t i = 0; i < SL_COUNT(iou_constraints); i++)
        SL_TRY(sl_buffer_printf(
            text, err,
            "batch_sampler { max_sample: 1 max_trials: 50 sample_constraint { %s } sampler { "
            "min_scale: 0.3 max_scale: 1 min_aspect_ratio: 0.5 max_aspect_ratio: 2 } } ",
            iou_constraints[i]));
    return sl_buffer_printf(text, err, "} ");
}

/* An AnnotatedData layer reads labelled images too. */
static sl_status write_layer(const sl_loader_settings *settings, sl_buffer *text, sl_error *err)
{
    bool ssd = settings->ssd_augmentation && settings->training;
    SL_TRY(sl_buffer_printf(text, err, "layer { type: 'AnnotatedData' data_param { batch_size: 1 } "));
    if (ssd)
        SL_TRY(write_ssd_samplers(text, err));
    SL_TRY(sl_buffer_printf(text, err, "transform_param { %s%s", ssd ? SSD_TRANSFORM : "",
                            settings->mirror && settings->training ? "mirror: true " : ""));
    if (settings->resize_height || settings->resize_width)
        SL_TRY(sl_buffer_printf(text, err, "resize_param { height: %d width: %d } ", settings->resize_height,
                                settings->resize_width));
    if (settings->random_resized_crop)
        SL_TRY(
            sl_buffer_printf(text, err, "random_resized_crop { size: %d } ", settings->random_resized_crop));
    if (settings->crop)
        SL_TRY(sl_buffer_printf(text, err, "crop_size: %d", settings->crop));
    return sl_buffer_printf(text, err, "\n%s\n} }", settings->transform ? settings->transform : "");
}

static sl_status read_definition(const sl_loader_settings *settings, sl_document **document, sl_error *err)
{
    if (settings->model)
        return sl_document_read_text(settings->model, &caffe__net_parameter__descriptor, document, err);
    sl_buffer text = {0};
    sl_status status = write_layer(settings, &text, err);
    if (status == SL_OK)
        status = sl_document_parse_text("the loader's settings", sl_buffer_get_bytes(&text),
                                        &caffe__net_parameter__descriptor, document, err);
    sl_buffer_free(&text);
    return status;
}

static bool is_data_layer(const Caffe__LayerParameter *layer)
{
    static const char *const types[] = {"Data", "AnnotatedData", "ImageData", "SequenceData"};
    for (size_t i = 0; i < SL_COUNT(types); i++)
        if (sl_layer_has_type(layer, types[i]))
            return true;
    return false;
}

static sl_status open_first_layer(const sl_document *document, const sl_loader_settings *settings,
                                  sl_loader **loader, sl_error *err)
{
    sl_loader_options options = {.source = settings->data,
                                 .batch_size = settings->batch_size,
                                 .phase = settings->training ? CAFFE__PHASE__TRAIN : CAFFE__PHASE__TEST,
                                 .seed = settings->seed ? settings->seed : SL_DEFAULT_SEED,
                                 .shuffle = settings->shuffle,
                                 .threads = settings->threads,
                                 .cache_bytes = settings->cache_bytes
                                                    ? (uint64_t)SL_MAX(settings->cache_bytes, 0)
                                                    : SL_DEFAULT_CACHE_BYTES,
                                 .rank = settings->rank,
                                 .ranks = settings->ranks};
    sl_net_filter filter = {.definition = sl_document_get_root(document), .phase = options.phase};
    for (size_t i = 0; i < filter.definition->n_layer; i++) {
        const Caffe__LayerParameter *layer = filter.definition->layer[i];
        if (is_data_layer(layer) && sl_net_includes_layer(&filter, layer))
            return sl_loader_open(document, layer, &options, loader, err);
    }
    return sl_fail(err, SL_INVALID,
                   "%s: has no data layer in phase %s; choose the other phase, or another net",
                   sl_document_get_path(document), settings->training ? "TRAIN" : "TEST");
}

static sl_status check_settings(const sl_loader_settings *settings, sl_error *err)
{
    if (!settings->data && !settings->model)
        return sl_fail(err, SL_USAGE, "a loader needs a store or a model");
    if (settings->model &&
        (settings->ssd_augmentation || settings->resize_height || settings->resize_width ||
         settings->random_resized_crop || settings->crop || settings->mirror || settings->transform))
        return sl_fail(err, SL_USAGE,
                       "%s: its data layer decides the transform; leave out the model or the other settings",
                       settings->model);
    SL_TRY(sl_api_check_range("batch_size", settings->batch_size, 0, INT32_MAX, err));
    SL_TRY(sl_api_check_range("threads", settings->threads, 0, SL_MAX_THREADS, err));
    SL_TRY(sl_api_check_range("ranks", settings->ranks, 0, INT32_MAX, err));
    return sl_api_check_range("rank", settings->rank, 0, SL_MAX(settings->ranks, 1) - 1, err);
}

static sl_status create_loader(const sl_loader_settings *caller_settings, sl_loader **loader, sl_error *err)
{
    sl_loader_settings settings;
    SL_TRY(SL_API_COPY_SETTINGS(sl_loader_settings, caller_settings, &settings, err));
    SL_TRY(check_settings(&settings, err));
    sl_document *document;
    SL_TRY(read_definition(&settings, &document, err));
    sl_loader *created;
    sl_status status = open_first_layer(document, &settings, &created, err);
    if (status != SL_OK) {
        sl_document_close(document);
        return status;
    }
    status = sl_loader_apply_settings(created, document, &settings, err);
    if (status == SL_OK)
        *loader = created;
    else
        sl_loader_close(created);
    return status;
}

sl_status sl_loader_create(const sl_loader_settings *settings, sl_loader **loader, sl_error *err)
{
    sl_status status;
    SL_WITH_C_LOCALE(status, create_loader(settings, loader, err));
    return status;
}
