/* PriorBox. Its result depends only on shapes, so it is computed once, here. */
#include <math.h>

#include "train/layers/registry.h"

enum { MAX_RATIOS = 256 };

typedef Caffe__PriorBoxParameter prior_box_settings;

typedef struct grid {
    int rows, columns;
    float image_h, image_w, step_h, step_w;
    float ratios[MAX_RATIOS]; /* The first is 1. */
    size_t ratio_count;
} grid;

static bool is_positive(float value)
{
    return value > 0 && isfinite(value);
}

static sl_status list_ratios(const sl_layer *layer, const prior_box_settings *settings, grid *g,
                             sl_error *err)
{
    g->ratios[g->ratio_count++] = 1;
    for (size_t i = 0; i < settings->n_aspect_ratio; i++) {
        float ratio = settings->aspect_ratio[i];
        if (!is_positive(ratio) || g->ratio_count + 2 > MAX_RATIOS)
            return sl_layer_fail_invalid(layer, settings, "aspect_ratio", err,
                                         "give at most %d aspect ratios, all positive", MAX_RATIOS / 2 - 1);
        bool duplicate = false;
        for (size_t j = 0; j < g->ratio_count; j++)
            duplicate |= fabsf(ratio - g->ratios[j]) < 1e-6f;
        if (!duplicate)
            g->ratios[g->ratio_count++] = ratio;
        if (!duplicate && settings->flip)
            g->ratios[g->ratio_count++] = 1 / ratio;
    }
    return SL_OK;
}

static sl_status check_sizes(const sl_layer *layer, const prior_box_settings *settings, sl_error *err)
{
    bool valid =
        settings->n_min_size && (!settings->n_max_size || settings->n_max_size == settings->n_min_size);
    for (size_t i = 0; valid && i < settings->n_min_size; i++)
        valid = is_positive(truncf(settings->min_size[i])) &&
                (!settings->n_max_size || is_positive(settings->max_size[i] - settings->min_size[i]));
    if (!valid)
        return sl_layer_fail_invalid(
            layer, settings, "min_size", err,
            "give each min_size in pixels, at least 1, and either no max_size or a larger one for each");
    valid = settings->n_variance <= 1 || settings->n_variance == 4;
    for (size_t i = 0; i < settings->n_variance; i++)
        valid &= is_positive(settings->variance[i]);
    return valid ? SL_OK
                 : sl_layer_fail_invalid(layer, settings, "variance", err,
                                         "give one variance or four, all positive");
}

/* A setting given as one value for both axes, or one for each. Without either, *h and *w are unchanged. */
typedef struct size_setting {
    const char *both_name, *pair_names;
    bool has_both, has_h, has_w;
    float both, h, w;
} size_setting;

static sl_status read_pair(const sl_layer *layer, size_setting settings, float *h, float *w, sl_error *err)
{
    if (settings.has_both || settings.has_h) {
        *h = settings.has_both ? settings.both : settings.h;
        *w = settings.has_both ? settings.both : settings.w;
    }
    if (settings.has_h != settings.has_w || (settings.has_both && settings.has_h) || !is_positive(*h) ||
        !is_positive(*w))
        return sl_layer_fail_invalid(layer, layer->settings.prior_box_param, settings.both_name, err,
                                     "give either %s or both %s, with positive values", settings.both_name,
                                     settings.pair_names);
    return SL_OK;
}

static sl_status read_grid(const sl_layer *layer, const prior_box_settings *s, grid *g, sl_error *err)
{
    const sl_shape *map = &layer->bottoms[0].shape, *image = &layer->bottoms[1].shape;
    if (map->axes != 4 || image->axes != 4)
        return sl_layer_fail_invalid(layer, nullptr, "bottom", err,
                                     "give it a feature map and then the image, each with four axes");
    *g = (grid){.rows = map->sizes[2],
                .columns = map->sizes[3],
                .image_h = (float)image->sizes[2],
                .image_w = (float)image->sizes[3]};
    SL_TRY(read_pair(layer,
                     (size_setting){"img_size", "img_h and img_w", s->has_img_size, s->has_img_h,
                                    s->has_img_w, (float)s->img_size, (float)s->img_h, (float)s->img_w},
                     &g->image_h, &g->image_w, err));
    g->step_h = g->image_h / (float)g->rows;
    g->step_w = g->image_w / (float)g->columns;
    SL_TRY(read_pair(layer,
                     (size_setting){"step", "step_h and step_w", s->has_step, s->has_step_h, s->has_step_w,
                                    s->step, s->step_h, s->step_w},
                     &g->step_h, &g->step_w, err));
    return list_ratios(layer, s, g, err);
}

static float *write_prior(const grid *g, float x, float y, float width, float height, float *out)
{
    for (int side = -1; side <= 1; side += 2) {
        *out++ = (float)((x + side * (width / 2.0)) / g->image_w);
        *out++ = (float)((y + side * (height / 2.0)) / g->image_h);
    }
    return out;
}

/* Sizes are truncated, as in Caffe-SSD: its trained weights depend on that. */
static float *write_cell(const prior_box_settings *settings, const grid *g, float x, float y, float *out)
{
    for (size_t i = 0; i < settings->n_min_size; i++) {
        float size = truncf(settings->min_size[i]);
        out = write_prior(g, x, y, size, size, out);
        if (settings->n_max_size) {
            float geometric_mean = sqrtf(size * truncf(settings->max_size[i]));
            out = write_prior(g, x, y, geometric_mean, geometric_mean, out);
        }
        for (size_t r = 1; r < g->ratio_count; r++)
            out = write_prior(g, x, y, size * sqrtf(g->ratios[r]), size / sqrtf(g->ratios[r]), out);
    }
    return out;
}

sl_status sl_lower_prior_box(sl_layer *layer, sl_error *err)
{
    const prior_box_settings *settings = layer->settings.prior_box_param;
    grid g;
    SL_TRY(check_sizes(layer, settings, err));
    SL_TRY(read_grid(layer, settings, &g, err));
    size_t per_cell = g.ratio_count * settings->n_min_size + settings->n_max_size;
    sl_shape full_shape = {5, {2, g.rows, g.columns, (int)SL_MIN(per_cell, INT32_MAX), 4}};
    SL_TRY(sl_layer_check_size(layer, "its top", &full_shape, err));
    size_t half = sl_shape_count_elements(&full_shape) / 2;
    layer->tops[0] = (sl_view){.shape = {3, {1, 2, (int)half}}};
    float *values;
    SL_TRY(layer->host->add_constant(layer, 2 * half, &layer->tops[0].tensor, &values, err));

    float *next = values;
    for (int row = 0; row < g.rows; row++)
        for (int column = 0; column < g.columns; column++)
            next = write_cell(settings, &g, ((float)column + settings->offset) * g.step_w,
                              ((float)row + settings->offset) * g.step_h, next);
    for (size_t i = 0; i < half; i++) {
        values[i] = settings->clip ? fminf(fmaxf(values[i], 0), 1) : values[i];
        values[half + i] = settings->n_variance ? settings->variance[i % settings->n_variance] : 0.1f;
    }
    return SL_OK;
}
