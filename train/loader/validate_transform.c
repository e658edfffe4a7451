#include "train/loader/validate_transform.h"

#include <math.h>

enum { MAX_SIDE = 16384, MAX_EXPANSION = 100, MAX_TRIALS = 100000 };

typedef struct rule {
    bool violated;
    const void *message;
    const char *field, *error_text;
} rule;

static sl_status check_rules(const sl_document *document, const rule *rules, size_t count, sl_error *err)
{
    for (const rule *current = rules; current < rules + count; current++)
        if (current->violated)
            return sl_fail(err, SL_INVALID, "%s: %s",
                           sl_document_get_location(document, current->message, current->field).text,
                           current->error_text);
    return SL_OK;
}

static bool is_ordered(float low, float a, float b, float high)
{
    return low <= a && a <= b && b <= high;
}

static bool is_valid_side(uint32_t size)
{
    return size >= 1 && size <= MAX_SIDE;
}

static bool are_all_finite(const float *values, size_t count)
{
    while (count && isfinite(values[count - 1]))
        count--;
    return count == 0;
}

static bool is_valid_distortion(const Caffe__DistortionParameter *d)
{
    return is_ordered(0, 0, d->brightness_delta, 255) && is_ordered(0, 0, d->hue_delta, 180) &&
           is_ordered(0, d->contrast_lower, d->contrast_upper, 255) &&
           is_ordered(0, d->saturation_lower, d->saturation_upper, 255);
}

static sl_status check_settings(const sl_document *document, const Caffe__TransformationParameter *t,
                                sl_error *err)
{
    const Caffe__ResizeParameter *resize = t->resize_param;
    const Caffe__RandomResizedCropParameter *crop = t->random_resized_crop;
    const rule rules[] = {
        {!isfinite(t->scale), t, "scale", "scale must be a finite number"},
        {!are_all_finite(t->mean_value, t->n_mean_value), t, "mean_value",
         "mean_value must be a finite number"},
        {t->mean_file && t->n_mean_value, t, "mean_file",
         "mean_file and mean_value are both given; remove one"},
        {t->force_color && t->force_gray, t, "force_gray",
         "force_color and force_gray are both set; remove one"},
        {!t->crop_size && !t->crop_h != !t->crop_w, t, t->crop_h ? "crop_h" : "crop_w",
         "give both crop_h and crop_w"},
        {resize && !(is_valid_side(resize->height) && is_valid_side(resize->width)), resize, nullptr,
         "give resize_param a height and a width from 1 to 16384"},
        {resize && (resize->height_scale || resize->width_scale), resize, nullptr,
         "height_scale and width_scale need a net whose input changes size; remove them"},
        {resize && crop, crop, nullptr, "resize_param and random_resized_crop both resize; remove one"},
        {crop && !is_valid_side(crop->size), crop, "size", "give random_resized_crop a size from 1 to 16384"},
        {crop && !(is_ordered(1e-6f, crop->min_area, crop->max_area, 1) &&
                   is_ordered(1e-3f, crop->test_fraction, 1, 1) &&
                   is_ordered(1e-3f, crop->min_aspect_ratio, crop->max_aspect_ratio, 1e3f)),
         crop, nullptr,
         "areas and test_fraction must be above 0 and at most 1, ratios positive, and each min at most its "
         "max"},
        {t->expand_param && !is_ordered(1, 1, t->expand_param->max_expand_ratio, MAX_EXPANSION),
         t->expand_param, "max_expand_ratio", "max_expand_ratio must be from 1 to 100"},
        {t->distort_param && !is_valid_distortion(t->distort_param), t->distort_param, nullptr,
         "give a brightness_delta from 0 to 255, a hue_delta from 0 to 180, and each lower bound from 0 to "
         "its upper"},
        {t->distort_param && t->distort_param->contrast_prob > 0 && t->distort_param->contrast_upper == 0,
         t->distort_param, "contrast_prob",
         "a contrast of 0 makes images black; give contrast_lower and contrast_upper, such as 0.5 and 1.5"},
    };
    return check_rules(document, rules, SL_COUNT(rules), err);
}

static sl_status check_sampler(const sl_document *document, const Caffe__BatchSampler *batch, sl_error *err)
{
    const Caffe__Sampler *s = batch->sampler;
    const rule rules[] = {
        {batch->max_trials > MAX_TRIALS, batch, "max_trials", "max_trials must be at most 100000"},
        {s && !is_ordered(1e-6f, s->min_scale, s->max_scale, 1), s, "min_scale",
         "scales must be above 0 and at most 1, with min_scale first"},
        {s && !is_ordered(1e-6f, s->min_aspect_ratio, s->max_aspect_ratio, 1e6f), s, "min_aspect_ratio",
         "aspect ratios must be positive, with min_aspect_ratio first"},
    };
    return check_rules(document, rules, SL_COUNT(rules), err);
}

sl_status sl_transform_validate(const sl_document *document, const sl_geometry_settings *geometry_settings,
                                sl_error *err)
{
    SL_TRY(check_settings(document, geometry_settings->transform, err));
    for (size_t i = 0; geometry_settings->sampling && i < geometry_settings->sampling->n_batch_sampler; i++)
        SL_TRY(check_sampler(document, geometry_settings->sampling->batch_sampler[i], err));
    return SL_OK;
}
