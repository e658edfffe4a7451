#include "train/model/synthetic_input.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "formats/caffe/blob.h"
#include "formats/caffe/data_layer.h"
#include "train/loader/packer.h"
#include "train/loader/transform.h"

enum { SYNTHETIC_BOXES_PER_IMAGE = 3 }; /* Typical of a VOC image. */

static int guess_channels(const Caffe__LayerParameter *layer)
{
    const Caffe__TransformationParameter *transform = layer->transform_param;
    if (sl_layer_get_image_data_param(layer))
        return sl_layer_get_image_data_param(layer)->is_color ? 3 : 1;
    if (transform->n_mean_value > 1)
        return (int)transform->n_mean_value;
    return transform->force_gray ? 1 : 3;
}

static void generate_boxes(const sl_multibox *multibox, sl_random *random, float *row)
{
    for (int i = 0; i < multibox->box_rows; i++, row += SL_BOX_VALUES) {
        float x = sl_random_next_uniform(random, 0, 0.5f), y = sl_random_next_uniform(random, 0, 0.5f);
        int image = i % multibox->heads.batch;
        float box[SL_BOX_VALUES] = {(float)image,
                                    (float)sl_random_next_below(random, (uint64_t)multibox->heads.classes),
                                    0,
                                    x,
                                    y,
                                    x + sl_random_next_uniform(random, 0.1f, 0.5f),
                                    y + sl_random_next_uniform(random, 0.1f, 0.5f),
                                    0};
        memcpy(row, box, sizeof box);
    }
}

sl_status sl_synthetic_input_infer_shape(const sl_document *document, const Caffe__LayerParameter *layer,
                                         sl_batch_shape *shape, sl_error *err)
{
    sl_source_location location = sl_document_get_location(document, layer, nullptr);
    int64_t layer_batch_size = sl_layer_get_data_settings(layer).batch_size;
    if (!shape->batch && layer_batch_size <= INT32_MAX)
        shape->batch = (int)layer_batch_size;
    if (!shape->batch)
        return sl_fail(err, SL_INVALID, "%s: layer '%s' has no usable batch_size; give --batch-size",
                       location.text, layer->name);
    if (sl_layer_has_type(layer, "SequenceData"))
        return SL_OK;

    const Caffe__ImageDataParameter *images = sl_layer_get_image_data_param(layer);
    if (images && images->new_height && !shape->channels)
        *shape = (sl_batch_shape){.batch = shape->batch,
                                  .channels = guess_channels(layer),
                                  .height = (int)images->new_height,
                                  .width = (int)images->new_width};
    const Caffe__TransformationParameter *transform = layer->transform_param;
    if (transform && sl_transform_get_fixed_size(transform, &shape->height, &shape->width) &&
        !shape->channels)
        shape->channels = guess_channels(layer);
    if (sl_layer_has_type(layer, "AnnotatedData"))
        shape->max_boxes = SYNTHETIC_BOXES_PER_IMAGE;
    if (!shape->channels)
        return sl_fail(err, SL_INVALID,
                       "%s: layer '%s' has no data and no crop_size to tell the size of its images; give "
                       "--shape C,H,W (such as 1,28,28) or --train-data STORE",
                       location.text, layer->name);
    return SL_OK;
}

sl_status sl_synthetic_input_generate(const sl_net_input *input, uint64_t seed, float **values, sl_error *err)
{
    size_t count = sl_shape_count_elements(&input->shape);
    float *generated = calloc(count, sizeof *generated);
    if (!generated)
        return sl_fail_memory(err);
    sl_random random = {.key = sl_random_derive_key(seed, input->name)};
    for (size_t i = 0; i < count; i++)
        generated[i] = input->classes ? (float)sl_random_next_below(&random, (uint64_t)input->classes)
                                      : sl_random_next_uniform(&random, -1, 1);
    /* Token 0 is in every vocabulary, and the sequences never end. */
    for (size_t i = 0; i < count && !input->classes && sl_layer_has_type(input->layer, "SequenceData"); i++)
        generated[i] = input->top == SL_TOP_CONTINUES;
    generate_boxes(&input->multibox, &random, generated);
    sl_log("Using random input of %s for '%s'",
           sl_blob_format_shape(input->shape.sizes, input->shape.axes).text, input->name);
    *values = generated;
    return SL_OK;
}
