/* Applies a transform to one record. */
#include <math.h>
#include <stdlib.h>

#include "train/loader/noise.h"
#include "train/loader/pixels.h"
#include "train/loader/transform.h"

static float sample_with_probability(sl_random *random, float probability, float low, float high,
                                     float default_value)
{
    return sl_random_next_uniform(random, 0, 1) < probability ? sl_random_next_uniform(random, low, high)
                                                              : default_value;
}

static sl_distortion sample_distortion(const Caffe__DistortionParameter *s, sl_random *random)
{
    sl_distortion d = SL_NO_DISTORTION;
    if (!s)
        return d;
    d.brightness =
        sample_with_probability(random, s->brightness_prob, -s->brightness_delta, s->brightness_delta, 0);
    float contrast =
        sample_with_probability(random, s->contrast_prob, s->contrast_lower, s->contrast_upper, 1);
    *(sl_random_next_below(random, 2) ? &d.early_contrast : &d.late_contrast) = contrast;
    d.saturation =
        sample_with_probability(random, s->saturation_prob, s->saturation_lower, s->saturation_upper, 1);
    float hue_fraction = sample_with_probability(random, s->hue_prob, -s->hue_delta, s->hue_delta, 0) /
                         180; /* OpenCV's unit is 2 degrees. */
    d.hue = 6 * (hue_fraction - floorf(hue_fraction));
    for (int i = 0; i < 3 && (i || sl_random_next_uniform(random, 0, 1) < s->random_order_prob); i++) {
        int other = (int)sl_random_next_below(random, (uint64_t)i + 1);
        d.order[i] = d.order[other];
        d.order[other] = i;
    }
    return d;
}

static sl_status check_size(const sl_transform *transform, const sl_geometry *g, int channels, sl_error *err)
{
    sl_image_shape expected = transform->output;
    bool convertible = channels == expected.channels ||
                       (channels <= 4 && (expected.channels == 1 || expected.channels == 3));
    if (convertible && g->y.output_size == expected.height && g->x.output_size == expected.width)
        return sl_transform_check_mean(transform, g, err);
    return sl_fail(
        err, SL_INVALID,
        "its shape is %s, but the first record makes the net's input %s; add a resize_param or a crop_size, "
        "or import images of one shape",
        sl_blob_format_shape((int[]){channels, g->y.output_size, g->x.output_size}, 3).text,
        sl_blob_format_shape((int[]){expected.channels, expected.height, expected.width}, 3).text);
}

static sl_status interleave_planes(const sl_datum *datum, int channels, sl_transform_scratch *scratch,
                                   sl_error *err)
{
    if (!datum->data.size)
        return sl_fail(err, SL_UNSUPPORTED,
                       "float_data can only be cropped, mirrored and scaled; store bytes, or remove the "
                       "other transforms");
    sl_image *interleaved = datum->channels == channels ? &scratch->image : &scratch->temporary;
    SL_TRY(sl_image_reshape(interleaved, datum->channels, datum->height, datum->width, err));
    sl_image_from_planes(interleaved, datum->data.data, false);
    return datum->channels == channels ? SL_OK
                                       : sl_image_convert(interleaved, channels, &scratch->image, err);
}

/* Sets the source of `job`, decoding only the region that its taps read unless the image is to be cached. */
static sl_status decode_source(const sl_transform_item *item, sl_decode_request request, int reduction,
                               sl_transform_scratch *scratch, sl_render_job *job, sl_error *err)
{
    bool should_cache = false;
    const sl_image *cached =
        item->cache ? sl_image_cache_find(item->cache, item->record, reduction, &should_cache) : nullptr;
    if (cached) {
        job->source = cached;
        return SL_OK;
    }
    sl_region region = {job->x->first, job->y->first, SL_MAX(job->x->end - job->x->first, 1),
                        SL_MAX(job->y->end - job->y->first, 1)};
    request.region = should_cache ? nullptr : &region;
    SL_TRY(sl_image_decode(&scratch->decoder, item->datum->data, request, &scratch->image, err));
    if (should_cache) {
        sl_image_cache_insert(item->cache, item->record, reduction, &scratch->image);
    } else {
        job->left = region.left;
        job->top = region.top;
    }
    return SL_OK;
}

static sl_status compute_taps(const sl_geometry *g, int reduction, sl_transform_scratch *scratch,
                              sl_error *err)
{
    SL_TRY(sl_taps_compute(&scratch->x, g, true, reduction, err));
    return sl_taps_compute(&scratch->y, g, false, reduction, err);
}

/* Testing decodes every pixel, as Caffe does. Training may decode a JPEG at reduced scale, but never below
 * the output resolution. */
static sl_status prepare_source(const sl_transform *transform, const sl_transform_item *item,
                                const sl_image_info *info, const sl_geometry *g,
                                sl_transform_scratch *scratch, sl_render_job *job, sl_error *err)
{
    sl_decode_request request = {.channels = transform->output.channels};
    if (item->datum->encoded && transform->geometry_settings.training) {
        request.min_height = (int)fmin(ceil((double)g->y.source * g->y.resized / g->y.window), g->y.source);
        request.min_width = (int)fmin(ceil((double)g->x.source * g->x.resized / g->x.window), g->x.source);
    }
    int reduction = sl_image_compute_reduction(info, request.min_height, request.min_width);
    SL_TRY(compute_taps(g, reduction, scratch, err));
    return item->datum->encoded ? decode_source(item, request, reduction, scratch, job, err)
                                : interleave_planes(item->datum, request.channels, scratch, err);
}

static sl_status render_image(const sl_transform *transform, const sl_render_job *job,
                              sl_transform_scratch *scratch, float *out, sl_error *err)
{
    SL_TRY(SL_RESERVE(scratch->floats, scratch->float_capacity, sl_render_get_scratch_count(job), err));
    transform->render(job, scratch->floats, out);
    return SL_OK;
}

static sl_axis_geometry remove_crop(sl_axis_geometry axis)
{
    axis.crop_start = 0;
    axis.output_size = axis.padded;
    return axis;
}

static sl_axis_geometry keep_only_crop(sl_axis_geometry axis)
{
    return (sl_axis_geometry){axis.padded, 0,           axis.padded,     axis.padded,
                              0,           axis.padded, axis.crop_start, axis.output_size};
}

/* Noise applies to the whole resized image. This renders that from `job`, and sets up `job` to crop the
 * result. */
static sl_status add_noise(const sl_transform *transform, sl_geometry g, sl_random *random,
                           sl_transform_scratch *scratch, sl_render_job *job, sl_error *err)
{
    sl_render_job unnormalized = *job;
    unnormalized.mean = transform->zeros;
    unnormalized.scale = 1;
    size_t count = (size_t)g.y.padded * g.x.padded * transform->output.channels;
    SL_TRY(SL_RESERVE(scratch->canvas, scratch->canvas_capacity, count, err));
    SL_TRY(render_image(transform, &unnormalized, scratch, scratch->canvas, err));
    SL_TRY(sl_image_reshape(&scratch->image, transform->output.channels, g.y.padded, g.x.padded, err));
    sl_pixels_round(scratch->canvas, count, scratch->image.pixels);
    SL_TRY(sl_noise_apply(transform->geometry_settings.transform->noise_param, &scratch->image,
                          &scratch->temporary, random, err));
    job->source = &scratch->image;
    job->left = job->top = 0;
    job->distortion = SL_NO_DISTORTION;
    g.x = keep_only_crop(g.x);
    g.y = keep_only_crop(g.y);
    g.interpolation = CAFFE__RESIZE_PARAMETER__INTERP_MODE__NEAREST;
    return compute_taps(&g, 1, scratch, err);
}

static void subtract_mean_image(const sl_transform *transform, const sl_geometry *g, float *out)
{
    const sl_mean *mean = &transform->mean_image;
    size_t plane = (size_t)mean->height * mean->width;
    float scale = transform->geometry_settings.transform->scale;
    for (int y = 0; y < g->y.output_size; y++) {
        const float *row = mean->values + (size_t)(y + g->y.crop_start) * mean->width + g->x.crop_start;
        for (int x = 0; x < g->x.output_size; x++)
            for (int c = 0; c < mean->channels; c++, out++)
                *out = (*out - row[c * plane + (g->mirror ? g->x.output_size - 1 - x : x)]) * scale;
    }
}

static sl_status resample_image(const sl_transform *transform, sl_transform_item *item,
                                const sl_image_info *info, const sl_geometry *g,
                                const sl_normalization *normalization, sl_transform_scratch *scratch,
                                float *out, sl_error *err)
{
    const Caffe__TransformationParameter *settings = transform->geometry_settings.transform;
    sl_render_job job = {.source = &scratch->image,
                         .x = &scratch->x,
                         .y = &scratch->y,
                         .distortion = sample_distortion(settings->distort_param, &item->random),
                         .fill = transform->fill_values,
                         .padding = transform->pad_values,
                         .mean = normalization->mean_values,
                         .scale = normalization->mean_image ? 1 : normalization->scale};
    sl_geometry first_pass = *g;
    if (settings->noise_param) {
        if (sl_image_check_size(g->y.padded, g->x.padded, err) != SL_OK)
            return sl_fail_with_prefix(err, SL_INVALID, "noise_param needs the whole resized image");
        first_pass.x = remove_crop(g->x);
        first_pass.y = remove_crop(g->y);
        first_pass.mirror = false;
    }
    SL_TRY(prepare_source(transform, item, info, &first_pass, scratch, &job, err));
    if (settings->noise_param)
        SL_TRY(add_noise(transform, *g, &item->random, scratch, &job, err));
    SL_TRY(render_image(transform, &job, scratch, out, err));
    if (normalization->mean_image)
        subtract_mean_image(transform, g, out);
    return SL_OK;
}

static sl_status sample_geometry(const sl_transform *transform, sl_transform_item *item, sl_image_info *info,
                                 sl_geometry *g, sl_error *err)
{
    const sl_datum *datum = item->datum;
    *info = (sl_image_info){.channels = datum->channels, .height = datum->height, .width = datum->width};
    if (datum->encoded)
        SL_TRY(sl_image_probe(datum->data, info, err));
    SL_TRY(sl_geometry_sample(&transform->geometry_settings, info->height, info->width, &item->boxes,
                              &item->random, g, err));
    SL_TRY(check_size(transform, g, info->channels, err));
    item->frame = (sl_frame){info->height, info->width, sl_geometry_project_source(g)};
    return SL_OK;
}

static bool needs_resampling(const sl_transform *transform, const sl_datum *datum)
{
    return datum->encoded || !transform->only_crops || datum->channels != transform->output.channels;
}

static sl_crop get_crop(const sl_geometry *g)
{
    return (sl_crop){g->y.crop_start, g->x.crop_start, g->y.output_size, g->x.output_size, g->mirror};
}

sl_status sl_transform_apply(const sl_transform *transform, sl_transform_item *item,
                             sl_transform_scratch *scratch, float *out, sl_error *err)
{
    sl_image_info info;
    sl_geometry g;
    SL_TRY(sample_geometry(transform, item, &info, &g, err));
    sl_normalization normalization = {transform->mean_image.values, transform->mean_values,
                                      transform->geometry_settings.transform->scale};
    if (needs_resampling(transform, item->datum))
        return resample_image(transform, item, &info, &g, &normalization, scratch, out, err);
    sl_crop window = get_crop(&g);
    sl_pixels_convert(item->datum, &window, &normalization, out);
    return SL_OK;
}

sl_status sl_transform_apply_bytes(const sl_transform *transform, sl_transform_item *item,
                                   sl_transform_scratch *scratch, uint8_t *out, sl_error *err)
{
    sl_image_info info;
    sl_geometry g;
    SL_TRY(sample_geometry(transform, item, &info, &g, err));
    if (needs_resampling(transform, item->datum)) {
        size_t count = (size_t)g.y.output_size * g.x.output_size * transform->output.channels;
        SL_TRY(SL_RESERVE(scratch->unrounded, scratch->unrounded_capacity, count, err));
        sl_normalization identity = {nullptr, transform->zeros, 1};
        SL_TRY(resample_image(transform, item, &info, &g, &identity, scratch, scratch->unrounded, err));
        sl_pixels_round(scratch->unrounded, count, out);
        return SL_OK;
    }
    if (!item->datum->data.size)
        return sl_fail(
            err, SL_UNSUPPORTED,
            "it holds float_data, but the first record holds bytes; for a GPU, store all records alike");
    sl_crop window = get_crop(&g);
    sl_pixels_copy(item->datum, &window, out);
    return SL_OK;
}

sl_rect sl_frame_to_source(const sl_frame *frame, sl_rect box)
{
    sl_rect s = frame->source;
    float a = (box.x1 - s.x1) / (s.x2 - s.x1), b = (box.x2 - s.x1) / (s.x2 - s.x1);
    bool mirrored = s.x1 > s.x2;
    return (sl_rect){mirrored ? b : a, (box.y1 - s.y1) / (s.y2 - s.y1), mirrored ? a : b,
                     (box.y2 - s.y1) / (s.y2 - s.y1)};
}

void sl_transform_scratch_free(sl_transform_scratch *scratch)
{
    sl_image_decoder_free(&scratch->decoder);
    sl_image_free(&scratch->image);
    sl_image_free(&scratch->temporary);
    sl_taps_free(&scratch->x);
    sl_taps_free(&scratch->y);
    free(scratch->floats);
    free(scratch->canvas);
    free(scratch->unrounded);
}
