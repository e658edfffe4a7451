#include "train/loader/sampler.h"

#include <math.h>

static const sl_rect full_image = {0, 0, 1, 1};

/* Rounding can take a side just past 1. */
static sl_rect sample_position(float width, float height, sl_random *random)
{
    width = fminf(width, 1);
    height = fminf(height, 1);
    float x = sl_random_next_uniform(random, 0, 1 - width), y = sl_random_next_uniform(random, 0, 1 - height);
    return (sl_rect){x, y, fminf(x + width, 1), fminf(y + height, 1)};
}

static sl_rect center_window(float width, float height)
{
    return (sl_rect){(1 - width) / 2, (1 - height) / 2, (1 + width) / 2, (1 + height) / 2};
}

static sl_rect sample_candidate(const Caffe__Sampler *sampler, sl_random *random)
{
    if (!sampler)
        return full_image;
    float scale = sl_random_next_uniform(random, sampler->min_scale, sampler->max_scale);
    float ratio = sl_random_next_uniform(random, sampler->min_aspect_ratio, sampler->max_aspect_ratio);
    float sqrt_ratio = sqrtf(fminf(fmaxf(ratio, scale * scale), 1 / (scale * scale)));
    return sample_position(scale * sqrt_ratio, scale / sqrt_ratio, random);
}

static bool is_within_bounds(float value, bool has_min, float min, bool has_max, float max)
{
    return (!has_min || value >= min) && (!has_max || value <= max);
}

/* One object must meet every bound. */
static bool satisfies_constraint(sl_rect window, const Caffe__SampleConstraint *c, sl_box_list boxes)
{
    if (!c || !(c->has_min_jaccard_overlap || c->has_max_jaccard_overlap || c->has_min_sample_coverage ||
                c->has_max_sample_coverage || c->has_min_object_coverage || c->has_max_object_coverage))
        return true;
    for (size_t i = 0; i < boxes.count; i++) {
        sl_rect object = sl_rect_from_box(&boxes.items[i]);
        if (is_within_bounds(sl_rect_compute_iou(window, object), c->has_min_jaccard_overlap,
                             c->min_jaccard_overlap, c->has_max_jaccard_overlap, c->max_jaccard_overlap) &&
            is_within_bounds(sl_rect_compute_coverage(window, object), c->has_min_sample_coverage,
                             c->min_sample_coverage, c->has_max_sample_coverage, c->max_sample_coverage) &&
            is_within_bounds(sl_rect_compute_coverage(object, window), c->has_min_object_coverage,
                             c->min_object_coverage, c->has_max_object_coverage, c->max_object_coverage))
            return true;
    }
    return false;
}

sl_rect sl_sample_window(const Caffe__AnnotatedDataParameter *settings, sl_box_list boxes, sl_random *random)
{
    sl_rect chosen = full_image;
    uint64_t accepted = 0;
    for (size_t i = 0; i < settings->n_batch_sampler; i++) {
        const Caffe__BatchSampler *sampler = settings->batch_sampler[i];
        uint32_t remaining = !sampler->use_original_image ? 0
                             : sampler->has_max_sample    ? sampler->max_sample
                                                          : UINT32_MAX;
        for (uint32_t trial = 0; trial < sampler->max_trials && remaining; trial++) {
            sl_rect candidate = sample_candidate(sampler->sampler, random);
            if (!satisfies_constraint(candidate, sampler->sample_constraint, boxes))
                continue;
            remaining--;
            if (sl_random_next_below(random, ++accepted) == 0) /* Reservoir sampling. */
                chosen = candidate;
        }
    }
    return chosen;
}

sl_rect sl_sample_resized_crop(const Caffe__RandomResizedCropParameter *settings, bool training, int height,
                               int width, sl_random *random)
{
    enum { MAX_TRIALS = 10 };
    float image_ratio = (float)width / (float)height;
    if (!training)
        return center_window(settings->test_fraction / fmaxf(image_ratio, 1),
                             settings->test_fraction * fminf(image_ratio, 1));
    for (int trial = 0; trial < MAX_TRIALS; trial++) {
        float area = sl_random_next_uniform(random, settings->min_area, settings->max_area);
        float ratio = expf(sl_random_next_uniform(random, logf(settings->min_aspect_ratio),
                                                  logf(settings->max_aspect_ratio)));
        float crop_width = sqrtf(area * ratio / image_ratio), crop_height = area / crop_width;
        if (crop_width <= 1 && crop_height <= 1)
            return sample_position(crop_width, crop_height, random);
    }
    return center_window(fminf(settings->max_aspect_ratio / image_ratio, 1),
                         fminf(image_ratio / settings->min_aspect_ratio, 1));
}
