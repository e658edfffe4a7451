#include "train/model/batch_norm_folding.h"

#include <math.h>
#include <string.h>

#include "formats/caffe/blob.h"

static bool has_type(const Caffe__LayerParameter *layer, const char *type)
{
    return layer->type && strcmp(layer->type, type) == 0;
}

/* Returns the next layer if it has `type` and its only bottom is the only top of layer `index`. */
static const Caffe__LayerParameter *get_next_consumer(const Caffe__NetParameter *model, size_t index,
                                                      const char *type)
{
    if (index + 1 >= model->n_layer)
        return nullptr;
    const Caffe__LayerParameter *layer = model->layer[index], *next = model->layer[index + 1];
    bool is_consumer =
        layer->n_top == 1 && next->n_bottom == 1 && strcmp(layer->top[0], next->bottom[0]) == 0;
    return is_consumer && has_type(next, type) ? next : nullptr;
}

bool sl_caffemodel_can_fold_batch_norm(const Caffe__NetParameter *model, size_t index)
{
    const Caffe__LayerParameter *layer = model->layer[index],
                                *norm = get_next_consumer(model, index, "BatchNorm");
    return has_type(layer, "Convolution") && layer->n_blobs == 1 && norm && norm->n_blobs == 3;
}

/* *values is zero-filled if the layer or its blob is absent. */
static sl_status read_blob(const Caffe__LayerParameter *layer, size_t blob, size_t count, sl_arena *arena,
                           float **values, sl_error *err)
{
    *values = sl_arena_alloc(arena, count, sizeof **values);
    if (!*values)
        return sl_fail_memory(err);
    return layer && blob < layer->n_blobs ? sl_blob_read_values(layer->blobs[blob], *values, count, err)
                                          : SL_OK;
}

static sl_status fold_statistics(const Caffe__NetParameter *model, size_t index, size_t output_count,
                                 size_t filter_size, sl_arena *arena, float *filters, float **bias,
                                 sl_error *err)
{
    static const Caffe__BatchNormParameter defaults = CAFFE__BATCH_NORM_PARAMETER__INIT;
    const Caffe__LayerParameter *norm = model->layer[index + 1],
                                *scale = get_next_consumer(model, index + 1, "Scale");
    float *means, *variances, *scale_factor, *gammas;
    SL_TRY(read_blob(norm, 0, output_count, arena, &means, err));
    SL_TRY(read_blob(norm, 1, output_count, arena, &variances, err));
    SL_TRY(read_blob(norm, 2, 1, arena, &scale_factor, err));
    SL_TRY(read_blob(scale, 0, output_count, arena, &gammas, err));
    SL_TRY(read_blob(scale, 1, output_count, arena, bias, err));
    float normalizer = *scale_factor == 0 ? 0 : 1 / *scale_factor;
    float eps = (norm->batch_norm_param ? norm->batch_norm_param : &defaults)->eps;
    for (size_t output = 0; output < output_count; output++) {
        float multiplier = (scale ? gammas[output] : 1) / sqrtf(variances[output] * normalizer + eps);
        (*bias)[output] -= means[output] * normalizer * multiplier;
        for (size_t i = 0; i < filter_size; i++)
            filters[output * filter_size + i] *= multiplier;
    }
    return SL_OK;
}

sl_status sl_caffemodel_fold_batch_norm(const Caffe__NetParameter *model, size_t index, sl_arena *arena,
                                        Caffe__LayerParameter *folded, sl_error *err)
{
    const Caffe__LayerParameter *saved = model->layer[index];
    sl_blob_shape shape;
    SL_TRY(sl_blob_read_shape(saved->blobs[0], &shape, err));
    if (!shape.axes || !shape.count)
        return sl_fail(err, SL_INVALID, "its filters are empty; the file is corrupt");
    float *filters, *bias;
    size_t output_count = (size_t)shape.sizes[0];
    SL_TRY(read_blob(saved, 0, shape.count, arena, &filters, err));
    SL_TRY(
        fold_statistics(model, index, output_count, shape.count / output_count, arena, filters, &bias, err));

    *folded = *saved;
    folded->n_blobs = 2;
    folded->blobs = sl_arena_alloc(arena, 2, sizeof *folded->blobs);
    sl_blob *blobs = sl_arena_alloc(arena, 2, sizeof *blobs);
    if (!folded->blobs || !blobs)
        return sl_fail_memory(err);
    folded->blobs[0] = sl_blob_fill(&blobs[0], shape.sizes, shape.axes, filters);
    folded->blobs[1] = sl_blob_fill(&blobs[1], shape.sizes, 1, bias);
    return SL_OK;
}
