/* Data augmentation and preprocessing: a data layer's transform_param and batch samplers, from a record to
 * one input of the net. */
#ifndef SL_LOADER_TRANSFORM_H
#define SL_LOADER_TRANSFORM_H

#include "common/image/decode.h"
#include "formats/caffe/blob.h"
#include "formats/caffe/document.h"
#include "formats/caffe/record.h"
#include "train/loader/image_cache.h"
#include "train/loader/render.h"

typedef struct sl_transform {
    sl_image_shape output;
    sl_geometry_settings geometry_settings;
    bool has_fixed_size; /* The output's size does not depend on the image's. */
    bool only_crops;     /* No resampling or color distortion. */
    sl_mean mean_image;
    /* One for each channel. With a mean image the means are zeros. */
    float *mean_values, *fill_values, *pad_values, *zeros;
    sl_renderer *render;
} sl_transform;

/* `image` is the size of a typical image, and the channels to deliver unless the layer forces some. The layer
 * is borrowed. Close the transform even after a failure. */
sl_status sl_transform_open(sl_transform *transform, const sl_document *document,
                            const Caffe__LayerParameter *layer, Caffe__Phase phase, sl_image_shape image,
                            sl_error *err);
void sl_transform_close(sl_transform *transform);

/* Returns false, leaving *height and *width unchanged, if the output's size depends on the image's. */
bool sl_transform_get_fixed_size(const Caffe__TransformationParameter *param, int *height, int *width);
/* Leaves *mean unchanged if there is none. The caller frees its values, even after a failure. */
sl_status sl_transform_read_mean(const Caffe__TransformationParameter *param, const char *net_path,
                                 sl_mean *mean, sl_error *err);

/* A mean image has the size of the images just before their fixed crop. */
sl_status sl_transform_check_mean(const sl_transform *transform, const sl_geometry *geometry, sl_error *err);

/* Byte i of a batch represents (byte - mean[i % period]) * scale. */
typedef struct sl_byte_normalization {
    float *mean;
    size_t period;
    float scale;
} sl_byte_normalization;

/* Zeroes *normalization if it is not the same for all images, because a mean image shifts with a random crop
 * or a mirror. The caller frees the mean. */
sl_status sl_transform_get_byte_normalization(const sl_transform *transform,
                                              sl_byte_normalization *normalization, sl_error *err);

/* Per-thread scratch memory. Zero it before first use. */
typedef struct sl_transform_scratch {
    sl_image_decoder decoder;
    sl_image image, temporary;
    sl_taps x, y;
    float *floats, *canvas, *unrounded;
    size_t float_capacity, canvas_capacity, unrounded_capacity;
} sl_transform_scratch;

void sl_transform_scratch_free(sl_transform_scratch *scratch);

/* How an output relates to its source image. */
typedef struct sl_frame {
    int height, width; /* Of the source. */
    sl_rect source;    /* In normalized output coordinates. If it was mirrored, x1 exceeds x2. */
} sl_frame;

/* Maps `box` from normalized output to normalized source coordinates. Not clipped. */
sl_rect sl_frame_to_source(const sl_frame *frame, sl_rect box);

typedef struct sl_transform_item {
    const sl_datum *datum;
    sl_box_list boxes; /* Modified in place. */
    sl_random random;
    sl_image_cache *cache; /* May be NULL. */
    uint64_t record;       /* For the cache. */
    sl_frame frame;        /* Output. */
} sl_transform_item;

/* Writes [height][width][channels] floats. The message does not name the record. Thread-safe. */
sl_status sl_transform_apply(const sl_transform *transform, sl_transform_item *item,
                             sl_transform_scratch *scratch, float *out, sl_error *err);
/* Likewise, but writes rounded bytes, before the mean and the scale. */
sl_status sl_transform_apply_bytes(const sl_transform *transform, sl_transform_item *item,
                                   sl_transform_scratch *scratch, uint8_t *out, sl_error *err);

#endif
