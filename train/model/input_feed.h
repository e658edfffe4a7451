/* Feeds a model's inputs from a loader, a filler, the host application or synthetic data. Private to
 * model.c. */
#ifndef SL_MODEL_INPUT_FEED_H
#define SL_MODEL_INPUT_FEED_H

#include "train/model/model.h"

static inline const char *sl_model_get_phase_name(const sl_model *model)
{
    return model->options.phase == CAFFE__PHASE__TRAIN ? "train" : "test";
}

static inline sl_source_location sl_model_get_location(const sl_model *model, const void *message)
{
    return sl_document_get_location(model->options.source.document, message, nullptr);
}

static inline const sl_feed *sl_model_find_feed(const sl_model *model, const Caffe__LayerParameter *layer)
{
    for (size_t i = 0; i < model->feed_count; i++)
        if (model->feeds[i].layer == layer)
            return &model->feeds[i];
    return nullptr;
}

static inline bool sl_model_uploads_bytes(const sl_model *model)
{
    return model->options.device->backend->memory->upload_bytes && !model->options.float_batches;
}

/* Call after the net is open. Validates each loader's labels against the layers that read them. */
sl_status sl_model_connect_inputs(sl_model *model, sl_error *err);
void sl_model_free_input_sources(sl_model *model);

#endif
