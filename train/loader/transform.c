/* Prepares a transform from its settings. */
#include "train/loader/transform.h"

#include <math.h>
#include <stdlib.h>

#include "common/platform/cpu.h"
#include "formats/caffe/path_resolver.h"
#include "train/loader/validate_transform.h"

typedef Caffe__TransformationParameter transform_param;

sl_status sl_transform_check_mean(const sl_transform *transform, const sl_geometry *geometry, sl_error *err)
{
    const sl_mean *mean = &transform->mean_image;
    int actual[] = {mean->channels, mean->height, mean->width},
        expected[] = {transform->output.channels, geometry->y.padded, geometry->x.padded};
    if (!mean->values || memcmp(actual, expected, sizeof actual) == 0)
        return SL_OK;
    return sl_fail(
        err, SL_INVALID,
        "the mean image is %s, but the record is %s; run 'dbtool mean' on this data, or use mean_value",
        sl_blob_format_shape(actual, 3).text, sl_blob_format_shape(expected, 3).text);
}

sl_status sl_transform_read_mean(const transform_param *param, const char *net_path, sl_mean *mean,
                                 sl_error *err)
{
    const char *name = param->mean_file;
    if (!name)
        return param->mean_image ? sl_mean_from_blob(param->mean_image, mean, err) : SL_OK;
    sl_path path;
    sl_status status = sl_resolve_path(name, SL_FILE, net_path, &path, err);
    if (status == SL_NOT_FOUND) {
        SL_TRY(sl_path_get_parent(&path, net_path, err));
        SL_TRY(sl_path_join(&path, path.text, sl_path_get_basename(name), err));
        return sl_fail(err, SL_INVALID, "%s; make it with 'dbtool mean TRAINING_STORE %s'", err->message,
                       path.text);
    }
    SL_TRY(status);
    return sl_mean_read(path.text, mean, err);
}

static sl_status broadcast_to_channels(const float *input, size_t count, const char *name, size_t channels,
                                       float *values, sl_error *err)
{
    if (count > 1 && count != channels)
        return sl_fail(err, SL_INVALID,
                       "%zu %s values for images of %zu channel%s; give one, or one for each channel", count,
                       name, channels, channels == 1 ? "" : "s");
    for (size_t i = 0; count && i < channels; i++)
        values[i] = input[i % count];
    return SL_OK;
}

static float quantize_pixel(double value)
{
    return (float)fmin(fmax(rint(value), 0), 255);
}

static sl_status set_channel_values(sl_transform *transform, const transform_param *param, sl_error *err)
{
    size_t channels = (size_t)transform->output.channels;
    transform->mean_values = calloc(4 * channels, sizeof(float));
    if (!transform->mean_values)
        return sl_fail_memory(err);
    transform->fill_values = transform->mean_values + channels;
    transform->pad_values = transform->fill_values + channels;
    transform->zeros = transform->pad_values + channels;
    SL_TRY(broadcast_to_channels(param->mean_value, param->n_mean_value, "mean", channels,
                                 transform->mean_values, err));
    if (param->resize_param)
        SL_TRY(broadcast_to_channels(param->resize_param->pad_value, param->resize_param->n_pad_value, "pad",
                                     channels, transform->pad_values, err));
    size_t plane = (size_t)transform->mean_image.height * transform->mean_image.width;
    for (size_t c = 0; c < channels; c++) {
        double mean = transform->mean_values[c];
        for (size_t i = 0; i < plane; i++)
            mean += transform->mean_image.values[c * plane + i] / (double)plane;
        transform->fill_values[c] = quantize_pixel(mean);
        transform->pad_values[c] = quantize_pixel(transform->pad_values[c]);
    }
    return SL_OK;
}

/* On failure, *field is the invalid setting. */
static sl_status configure_transform(sl_transform *transform, const transform_param *param,
                                     const char *net_path, sl_image_shape image, const char **field,
                                     sl_error *err)
{
    *field = "noise_param";
    if (param->noise_param && image.channels != 1 && image.channels != 3)
        return sl_fail(err, SL_INVALID, "noise needs images of 1 or 3 channels, not %d; remove it",
                       image.channels);
    *field = param->crop_size ? "crop_size" : "crop_h";
    sl_geometry typical;
    SL_TRY(sl_geometry_sample(&transform->geometry_settings, image.height, image.width, &(sl_box_list){0},
                              &(sl_random){0}, &typical, err));
    transform->output = (sl_image_shape){image.channels, typical.y.output_size, typical.x.output_size};
    *field = param->mean_file ? "mean_file" : "mean_value";
    SL_TRY(sl_transform_read_mean(param, net_path, &transform->mean_image, err));
    SL_TRY(sl_transform_check_mean(transform, &typical, err));
    return set_channel_values(transform, param, err);
}

bool sl_transform_get_fixed_size(const transform_param *param, int *height, int *width)
{
    const Caffe__ResizeParameter *resize = param->resize_param;
    uint32_t h = param->crop_size ? param->crop_size : param->crop_h,
             w = param->crop_size ? param->crop_size : param->crop_w;
    if (!h && param->random_resized_crop)
        h = w = param->random_resized_crop->size;
    if (!h && resize && resize->resize_mode != CAFFE__RESIZE_PARAMETER__RESIZE_MODE__FIT_SMALL_SIZE) {
        h = resize->height;
        w = resize->width;
    }
    if (!h || !w || h > INT32_MAX || w > INT32_MAX)
        return false;
    *height = (int)h;
    *width = (int)w;
    return true;
}

static sl_renderer *select_renderer(void)
{
#ifdef __x86_64__
    if (sl_cpu_has_avx2())
        return sl_cpu_has_avx512() ? sl_render_avx512 : sl_render_avx2;
#endif
    return sl_render_portable;
}

sl_status sl_transform_open(sl_transform *transform, const sl_document *document,
                            const Caffe__LayerParameter *layer, Caffe__Phase phase, sl_image_shape image,
                            sl_error *err)
{
    static const transform_param defaults = CAFFE__TRANSFORMATION_PARAMETER__INIT;
    const transform_param *param = layer->transform_param ? layer->transform_param : &defaults;
    const Caffe__AnnotatedDataParameter *sampling = layer->annotated_data_param;
    if (sampling && !sampling->n_batch_sampler)
        sampling = nullptr;
    const Caffe__ResizeParameter *resize = param->resize_param;
    *transform = (sl_transform){
        .geometry_settings = {param, sampling,
                              (layer->has_phase ? layer->phase : phase) == CAFFE__PHASE__TRAIN},
        .has_fixed_size = sl_transform_get_fixed_size(param, &(int){0}, &(int){0}),
        .only_crops = !(sampling || resize || param->random_resized_crop || param->expand_param ||
                        param->distort_param || param->noise_param),
        .render = select_renderer()};
    SL_TRY(sl_transform_validate(document, &transform->geometry_settings, err));

    if (param->force_color || param->force_gray ||
        (layer->data_param && layer->data_param->force_encoded_color))
        image.channels = param->force_gray ? 1 : 3;
    else if (param->n_mean_value == 3 && image.channels == 1)
        image.channels = 3;
    const char *field;
    sl_status status =
        configure_transform(transform, param, sl_document_get_path(document), image, &field, err);
    if (status != SL_OK)
        sl_error_add_prefix(err, "%s", sl_document_get_location(document, param, field).text);
    return status;
}

static void center_crop_mean(const sl_mean *mean, sl_image_shape out, float *values)
{
    size_t top = (size_t)(mean->height - out.height) / 2, left = (size_t)(mean->width - out.width) / 2;
    for (size_t y = top; y < top + (size_t)out.height; y++)
        for (size_t x = left; x < left + (size_t)out.width; x++)
            for (size_t c = 0; c < (size_t)out.channels; c++)
                *values++ = mean->values[(c * mean->height + y) * mean->width + x];
}

sl_status sl_transform_get_byte_normalization(const sl_transform *transform,
                                              sl_byte_normalization *normalization, sl_error *err)
{
    const transform_param *param = transform->geometry_settings.transform;
    const sl_mean *image = &transform->mean_image;
    sl_image_shape out = transform->output;
    *normalization = (sl_byte_normalization){0};
    bool cropped = image->height != out.height || image->width != out.width;
    if (image->values && (param->mirror || (cropped && transform->geometry_settings.training)))
        return SL_OK;
    size_t period = (size_t)out.channels * (image->values ? (size_t)out.height * out.width : 1);
    float *mean = malloc(period * sizeof *mean);
    if (!mean)
        return sl_fail_memory(err);
    if (image->values)
        center_crop_mean(image, out, mean);
    else
        memcpy(mean, transform->mean_values, period * sizeof *mean);
    *normalization = (sl_byte_normalization){mean, period, param->scale};
    return SL_OK;
}

void sl_transform_close(sl_transform *transform)
{
    free(transform->mean_image.values);
    free(transform->mean_values);
}
