#include "train/loader/geometry.h"

#include <math.h>

#include "train/loader/sampler.h"

static bool is_emitted(const Caffe__EmitConstraint *constraint, sl_rect box, sl_rect window)
{
    if (!constraint)
        return true;
    if (constraint->emit_type == CAFFE__EMIT_CONSTRAINT__EMIT_TYPE__MIN_OVERLAP)
        return sl_rect_compute_coverage(box, window) > constraint->emit_overlap;
    float x = (box.x1 + box.x2) / 2, y = (box.y1 + box.y2) / 2;
    return x >= window.x1 && x <= window.x2 && y >= window.y1 && y <= window.y2;
}

static float normalize_coordinate(float value, float start, float end)
{
    return fminf(fmaxf((value - start) / (end - start), 0), 1);
}

/* Normalizes the boxes to `window`. */
static void project_boxes(sl_box_list *boxes, sl_rect window, const Caffe__EmitConstraint *constraint)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < boxes->count; i++) {
        sl_record_box box = boxes->items[i];
        bool emitted = is_emitted(constraint, sl_rect_from_box(&box), window);
        box.xmin = normalize_coordinate(box.xmin, window.x1, window.x2);
        box.xmax = normalize_coordinate(box.xmax, window.x1, window.x2);
        box.ymin = normalize_coordinate(box.ymin, window.y1, window.y2);
        box.ymax = normalize_coordinate(box.ymax, window.y1, window.y2);
        if (emitted && sl_rect_compute_area(sl_rect_from_box(&box)) > 0)
            boxes->items[kept_count++] = box;
    }
    boxes->count = kept_count;
}

/* Pixels [start, start + size) of an axis with `total` pixels. */
typedef struct pixel_range {
    int start, size, total;
} pixel_range;

static sl_rect normalize_ranges(pixel_range x, pixel_range y)
{
    return (sl_rect){(float)x.start / (float)x.total, (float)y.start / (float)y.total,
                     (float)(x.start + x.size) / (float)x.total, (float)(y.start + y.size) / (float)y.total};
}

/* Boxes are projected onto the integer pixel window, so they stay on their objects however small the
 * image. */
static void move_window(const sl_geometry_settings *geometry_settings, sl_geometry *g, pixel_range x,
                        pixel_range y, sl_box_list *boxes)
{
    project_boxes(boxes, normalize_ranges(x, y), geometry_settings->transform->emit_constraint);
    g->x.window_start += x.start;
    g->y.window_start += y.start;
    g->x.window = x.size;
    g->y.window = y.size;
}

static pixel_range sample_expansion(int size, float ratio, sl_random *random)
{
    int canvas = SL_MAX((int)((float)size * ratio), size);
    return (pixel_range){-(int)sl_random_next_uniform(random, 0, (float)(canvas - size)), canvas, size};
}

static void apply_expansion(const sl_geometry_settings *geometry_settings, sl_geometry *g, sl_box_list *boxes,
                            sl_random *random)
{
    const Caffe__ExpansionParameter *settings = geometry_settings->transform->expand_param;
    if (!settings || settings->max_expand_ratio < 1.01f ||
        sl_random_next_uniform(random, 0, 1) >= settings->prob)
        return;
    float ratio = sl_random_next_uniform(random, 1, settings->max_expand_ratio);
    pixel_range x = sample_expansion(g->x.window, ratio, random),
                y = sample_expansion(g->y.window, ratio, random);
    move_window(geometry_settings, g, x, y, boxes);
}

static pixel_range convert_to_pixel_range(float from, float to, int total)
{
    int start = SL_MIN((int)(from * (float)total), total - 1),
        size = (int)(to * (float)total - from * (float)total);
    return (pixel_range){start, SL_MAX(SL_MIN(size, total - start), 1), total};
}

static void apply_crop(const sl_geometry_settings *geometry_settings, sl_geometry *g, sl_rect window,
                       sl_box_list *boxes)
{
    move_window(geometry_settings, g, convert_to_pixel_range(window.x1, window.x2, g->x.window),
                convert_to_pixel_range(window.y1, window.y2, g->y.window), boxes);
}

static void resize_axis(sl_axis_geometry *axis, int64_t resized, int padded)
{
    axis->resized = (int)SL_MAX(SL_MIN(resized, INT32_MAX / 2), 1);
    axis->padded = SL_MAX(padded, axis->resized);
    axis->pad_before = (axis->padded - axis->resized) / 2;
}

static void apply_resize(const Caffe__ResizeParameter *settings, sl_geometry *g, sl_box_list *boxes,
                         sl_random *random)
{
    if (settings->n_interp_mode)
        g->interpolation = settings->interp_mode[sl_random_next_below(random, settings->n_interp_mode)];
    g->padding = settings->pad_mode;
    int64_t w = settings->width, h = settings->height, window_width = g->x.window,
            window_height = g->y.window;
    bool pads = settings->resize_mode == CAFFE__RESIZE_PARAMETER__RESIZE_MODE__FIT_LARGE_SIZE_AND_PAD;
    bool warps = settings->resize_mode == CAFFE__RESIZE_PARAMETER__RESIZE_MODE__WARP;
    bool fits_width = pads ? window_width * h > w * window_height : window_width * h < w * window_height;
    resize_axis(&g->x, warps || fits_width ? w : window_width * h / window_height, (int)w);
    resize_axis(&g->y, warps || !fits_width ? h : window_height * w / window_width, (int)h);
    if (pads)
        project_boxes(boxes,
                      normalize_ranges((pixel_range){-g->x.pad_before, g->x.padded, g->x.resized},
                                       (pixel_range){-g->y.pad_before, g->y.padded, g->y.resized}),
                      nullptr);
}

static pixel_range crop_axis(sl_axis_geometry *axis, uint32_t size, bool is_random, sl_random *random)
{
    axis->output_size = size ? (int)size : axis->padded;
    int max_offset = axis->padded - axis->output_size;
    axis->crop_start =
        is_random ? (int)sl_random_next_below(random, (uint64_t)max_offset + 1) : max_offset / 2;
    return (pixel_range){axis->crop_start, axis->output_size, axis->padded};
}

static sl_status crop_and_mirror(const sl_geometry_settings *geometry_settings, sl_geometry *g,
                                 sl_box_list *boxes, sl_random *random, sl_error *err)
{
    const Caffe__TransformationParameter *t = geometry_settings->transform;
    uint32_t h = t->crop_size ? t->crop_size : t->crop_h, w = t->crop_size ? t->crop_size : t->crop_w;
    if (h > (uint32_t)g->y.padded || w > (uint32_t)g->x.padded)
        return sl_fail(err, SL_INVALID,
                       "%s is %u, but the image is only %d x %d; lower it, or add a resize_param",
                       t->crop_size                ? "crop_size"
                       : h > (uint32_t)g->y.padded ? "crop_h"
                                                   : "crop_w",
                       h > (uint32_t)g->y.padded ? h : w, g->y.padded, g->x.padded);
    g->mirror = t->mirror && sl_random_next_below(random, 2);
    pixel_range y = crop_axis(&g->y, h, geometry_settings->training, random),
                x = crop_axis(&g->x, w, geometry_settings->training, random);
    project_boxes(boxes, normalize_ranges(x, y), t->emit_constraint);
    for (sl_record_box *box = boxes->items; g->mirror && box < boxes->items + boxes->count; box++) {
        float xmin = 1 - box->xmax;
        box->xmax = 1 - box->xmin;
        box->xmin = xmin;
    }
    if (g->mirror) /* Floats are coarser near 1, so a very thin box may have lost its width. */
        project_boxes(boxes, (sl_rect){0, 0, 1, 1}, nullptr);
    return SL_OK;
}

sl_status sl_geometry_sample(const sl_geometry_settings *geometry_settings, int height, int width,
                             sl_box_list *boxes, sl_random *random, sl_geometry *g, sl_error *err)
{
    const Caffe__TransformationParameter *t = geometry_settings->transform;
    const Caffe__RandomResizedCropParameter *resized_crop = t->random_resized_crop;
    *g = (sl_geometry){.x = {.source = width, .window = width},
                       .y = {.source = height, .window = height},
                       .interpolation = CAFFE__RESIZE_PARAMETER__INTERP_MODE__LINEAR,
                       .padding = CAFFE__RESIZE_PARAMETER__PAD_MODE__CONSTANT};
    apply_expansion(geometry_settings, g, boxes, random);
    if (geometry_settings->sampling)
        apply_crop(geometry_settings, g, sl_sample_window(geometry_settings->sampling, *boxes, random),
                   boxes);
    if (resized_crop)
        apply_crop(geometry_settings, g,
                   sl_sample_resized_crop(resized_crop, geometry_settings->training, g->y.window, g->x.window,
                                          random),
                   boxes);
    resize_axis(&g->x, resized_crop ? (int)resized_crop->size : g->x.window, 0);
    resize_axis(&g->y, resized_crop ? (int)resized_crop->size : g->y.window, 0);
    if (t->resize_param)
        apply_resize(t->resize_param, g, boxes, random);
    return crop_and_mirror(geometry_settings, g, boxes, random, err);
}

static float project_coordinate(const sl_axis_geometry *axis, int source_pixel)
{
    double resized = (double)(source_pixel - axis->window_start) * axis->resized / axis->window;
    return (float)((resized + axis->pad_before - axis->crop_start) / axis->output_size);
}

sl_rect sl_geometry_project_source(const sl_geometry *g)
{
    float left = project_coordinate(&g->x, 0), right = project_coordinate(&g->x, g->x.source);
    return (sl_rect){g->mirror ? 1 - left : left, project_coordinate(&g->y, 0), g->mirror ? 1 - right : right,
                     project_coordinate(&g->y, g->y.source)};
}
