#include "train/loader/resample_filter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PI 3.14159265358979

typedef Caffe__ResizeParameter__InterpMode interpolation;

static void compute_cubic_weights(float t, float *weights)
{
    const float a = -0.75f;
    weights[0] = a * t * (1 - t) * (1 - t);
    weights[1] = ((a + 2) * t - (a + 3)) * t * t + 1;
    weights[3] = a * t * t * (1 - t);
    weights[2] = 1 - weights[0] - weights[1] - weights[3];
}

/* sinc(d) sinc(d / 4) up to a common factor: the first sine only changes sign from tap to tap, and the second
 * advances by 45 degrees. */
static void compute_lanczos_weights(float t, float *weights)
{
    float sine = sinf((t + 3) * (float)(PI / 4)), cosine = cosf((t + 3) * (float)(PI / 4));
    for (int i = 0; i < 8; i++) {
        float distance = t + 3 - (float)i, next_sine = (sine - cosine) * 0.70710678f;
        weights[i] = t < 1e-4f       ? (float)(i == 3)
                     : t > 1 - 1e-4f ? (float)(i == 4)
                                     : (i % 2 ? sine : -sine) / (distance * distance);
        cosine = (cosine + sine) * 0.70710678f;
        sine = next_sine;
    }
}

/* For an output pixel that covers [start, start + scale) of the source. Returns how many weights it wrote. */
static int compute_raw_weights(interpolation method, double start, double scale, int *first, float *weights)
{
    double center = start + scale / 2 - 0.5;
    float t = (float)(center - floor(center));
    *first = (int)floor(center);
    switch (method) {
    case CAFFE__RESIZE_PARAMETER__INTERP_MODE__NEAREST:
        *first = (int)floor(start + 1e-9);
        weights[0] = 1;
        return 1;
    case CAFFE__RESIZE_PARAMETER__INTERP_MODE__AREA: {
        int count = 0;
        for (*first = (int)floor(start); count == 0 || *first + count < start + scale - 1e-6; count++)
            weights[count] = (float)(fmin(*first + count + 1, start + scale) - fmax(*first + count, start));
        return count;
    }
    case CAFFE__RESIZE_PARAMETER__INTERP_MODE__CUBIC:
        *first -= 1;
        compute_cubic_weights(t, weights);
        return 4;
    case CAFFE__RESIZE_PARAMETER__INTERP_MODE__LANCZOS4:
        *first -= 3;
        compute_lanczos_weights(t, weights);
        return 8;
    default:
        weights[0] = 1 - t;
        weights[1] = t;
        return t == 0 ? 1 : 2;
    }
}

/* If either axis is upscaled, OpenCV's AREA reads at most two pixels along both. */
static int keep_two_weights(float *weights, int count)
{
    for (int i = 2; i < count; i++)
        weights[1] += weights[i];
    return SL_MIN(count, 2);
}

/* The resized pixel that an output pixel maps to, or -1 for constant padding. */
static int map_to_resized_pixel(const sl_axis_geometry *axis, Caffe__ResizeParameter__PadMode padding,
                                int out)
{
    int index = out + axis->crop_start - axis->pad_before, last = axis->resized - 1;
    if (index >= 0 && index <= last)
        return index;
    if (padding == CAFFE__RESIZE_PARAMETER__PAD_MODE__CONSTANT)
        return -1;
    if (padding == CAFFE__RESIZE_PARAMETER__PAD_MODE__REPEAT_NEAREST || last == 0)
        return index < 0 ? 0 : last;
    return last - abs(abs(index) % (2 * last) - last);
}

typedef struct tap_bounds {
    int window_first, window_last, image_end;
} tap_bounds;

static int clamp(int value, int low, int high)
{
    return value < low ? low : value > high ? high : value;
}

/* Taps beyond the window replicate its edge, as after a real crop. Those beyond the image read the fill. */
static sl_tap_run clip_taps(const float *raw, int first, int count, tap_bounds limits, float *weights)
{
    int low = SL_MAX(clamp(first, limits.window_first, limits.window_last), 0);
    int high =
        SL_MIN(clamp(first + count - 1, limits.window_first, limits.window_last), limits.image_end - 1);
    float total = 0, inside_weight = 0;
    for (int i = 0; i <= high - low; i++)
        weights[i] = 0;
    for (int i = 0; i < count; i++) {
        int pixel = clamp(first + i, limits.window_first, limits.window_last);
        total += raw[i];
        if (pixel >= low && pixel <= high) {
            weights[pixel - low] += raw[i];
            inside_weight += raw[i];
        }
    }
    if (!(inside_weight / total > 1e-3f))
        return (sl_tap_run){0};
    for (int i = 0; i <= high - low; i++)
        weights[i] /= inside_weight;
    return (sl_tap_run){.first = low, .count = high - low + 1, .coverage = fminf(inside_weight / total, 1)};
}

sl_status sl_taps_compute(sl_taps *taps, const sl_geometry *geometry, bool horizontal, int reduction,
                          sl_error *err)
{
    const sl_axis_geometry *axis = horizontal ? &geometry->x : &geometry->y;
    double start = (double)axis->window_start / reduction, size = (double)axis->window / reduction,
           scale = size / axis->resized;
    tap_bounds limits = {(int)floor(start), (int)ceil(start + size) - 1, SL_DIV_UP(axis->source, reduction)};
    bool is_area = geometry->interpolation == CAFFE__RESIZE_PARAMETER__INTERP_MODE__AREA;
    bool upscales = geometry->x.resized > geometry->x.window || geometry->y.resized > geometry->y.window;
    taps->count = axis->output_size;
    taps->max_taps = is_area ? (int)scale + 2 : 8;
    SL_TRY(SL_RESERVE(taps->runs, taps->run_capacity, (size_t)axis->output_size, err));
    SL_TRY(SL_RESERVE(taps->weights, taps->weight_capacity, ((size_t)axis->output_size + 1) * taps->max_taps,
                      err));
    float *raw = taps->weights + (size_t)axis->output_size * taps->max_taps;
    taps->first = limits.image_end;
    taps->end = 0;
    for (int out = 0; out < axis->output_size; out++) {
        int index = map_to_resized_pixel(axis, geometry->padding,
                                         horizontal && geometry->mirror ? axis->output_size - 1 - out : out),
            first;
        sl_tap_run *run = &taps->runs[out];
        *run = (sl_tap_run){.is_padding = true};
        if (index < 0)
            continue;
        int count = compute_raw_weights(geometry->interpolation, start + index * scale, scale, &first, raw);
        if (is_area && upscales)
            count = keep_two_weights(raw, count);
        *run = clip_taps(raw, first, count, limits, taps->weights + (size_t)out * taps->max_taps);
        if (run->count) {
            taps->first = SL_MIN(taps->first, run->first);
            taps->end = SL_MAX(taps->end, run->first + run->count);
        }
    }
    taps->first = SL_MIN(taps->first, taps->end);
    return SL_OK;
}

void sl_taps_free(sl_taps *taps)
{
    free(taps->runs);
    free(taps->weights);
}
